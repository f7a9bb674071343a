"""The lowering of each ATen op to the ops of a model. Each module registers a family of them."""

from . import functions, indexing, layers, pointwise, reductions, shapes, windows  # noqa: F401
from .registry import Site, has_lowering, lower_call

__all__ = ["Site", "has_lowering", "lower_call"]
