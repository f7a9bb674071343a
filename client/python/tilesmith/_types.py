"""The shapes of the commonest answers. The protos say what each key means."""

from typing import Any, TypedDict


class Buffer(TypedDict):
    name: str
    offset: int | None
    bytes: int | None
    copies: int | None
    expression: str
    use: str
    padding_bytes: int


class Occupancy(TypedDict):
    scope: str
    used_bytes: int | None
    capacity_bytes: int | None
    expression: str
    buffers: list[Buffer]


class Cost(TypedDict):
    cycles: int
    microseconds: float
    lower_bound_cycles: int
    bottleneck: str
    pipes: list[dict[str, Any]]


class Plan(TypedDict):
    tiling_key: int
    variant: str
    fingerprint: str
    block_dim: int
    workspace_bytes: int
    tiling_data: bytes
    fields: dict[str, int]
    occupancy: list[Occupancy]
    cost: Cost
    optimal: bool
    grids: list[dict[str, Any]]


class TileResponse(TypedDict):
    plan: Plan
    alternatives: list[Plan]
    verdicts: list[dict[str, Any]]


class OccupancyResponse(TypedDict):
    occupancy: list[Occupancy]
    fits: bool | None


class Shortfall(TypedDict):
    scope: str
    needed_bytes: int
    available_bytes: int | None
    largest_buffers: list[Buffer]
    nearest_fit: dict[str, int]
