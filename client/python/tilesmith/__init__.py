"""A client for Tilesmith, the tiling service for Ascend NPUs.

    with tilesmith.Client("127.0.0.1:50051") as client:
        plan = client.tile("Ascend910B2", kernel, dims={"tokens": 4096})["plan"]
"""

from ._client import Client, Tls
from ._errors import TilesmithError
from ._types import Buffer, Cost, Occupancy, OccupancyResponse, Plan, Shortfall, TileResponse

__all__ = [
    "Buffer",
    "Client",
    "Cost",
    "Occupancy",
    "OccupancyResponse",
    "Plan",
    "Shortfall",
    "TileResponse",
    "TilesmithError",
    "Tls",
]
