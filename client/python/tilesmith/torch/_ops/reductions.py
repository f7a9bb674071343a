"""Reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import Unsupported
from .._graph import Operand, Value
from .indexing import scatter_along
from .pointwise import compared
from .registry import Site, lowers

_Dim = int | Sequence[int] | None
# The most that TopK keeps.
_MAX_K = 2048


def _axes(x: Value, dim: _Dim) -> list[int]:
    """PyTorch lets a scalar have an axis, and takes no axes to mean all."""
    if x.rank == 0:
        return []
    return [dim] if isinstance(dim, int) else list(dim or range(x.rank))


def _reduction(op: str) -> Callable[..., Value]:
    def lower(site: Site, x: Value, dim: _Dim = None, keepdim: bool = False, **dtype: Any) -> Value:
        x = x.to(site.dtype)
        return (x.widened() if x.dtype == torch.bool else x).reduce(op, _axes(x, dim), keepdim)

    return lower


lowers("sum", "prims.sum")(_reduction("ReduceSum"))
lowers("mean")(_reduction("ReduceMean"))
lowers("prod", "prims.prod")(_reduction("ReduceProd"))
lowers("amax", "max")(_reduction("ReduceMax"))
lowers("amin", "min")(_reduction("ReduceMin"))


@lowers("any")
def _any(site: Site, x: Value, dim: _Dim = None, keepdim: bool = False) -> Value:
    axes = [] if isinstance(dim, Sequence) and not dim else _axes(x, dim)
    return x.to(torch.bool).reduce("ReduceAny", axes, keepdim)


def _reversed_order(x: Value) -> Value:
    return -x if x.dtype.is_floating_point else ~x


@lowers("argmax")
def _argmax(site: Site, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None or x.rank == 0:
        x, dim = x.flatten(), 0
    x = x.to(torch.uint8) if x.dtype == torch.bool else x
    return x.reduce("ArgMax", [dim]).reshape(site.shape)


@lowers("argmin")
def _argmin(site: Site, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _argmax(site, _reversed_order(x), dim)


@lowers("max.dim")
def _max_dim(site: Site, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    return [x.reduce("ReduceMax", _axes(x, dim), keepdim), _argmax(site, x, dim)]


@lowers("min.dim")
def _min_dim(site: Site, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    return [x.reduce("ReduceMin", _axes(x, dim), keepdim), _argmin(site, x, dim)]


@lowers("var.correction", "var_mean.correction")
def _var_mean(site: Site, x: Value, dim: _Dim = None, *, correction: Operand = None,
              keepdim: bool = False) -> list[Value]:
    x, axes = x.widened(), _axes(x, dim)
    mean = x.reduce("ReduceMean", axes, keep=True)
    deviation = x - mean
    count = site.graph.operand(math.prod(x.shape[axis] for axis in axes), x.dtype)
    freedom = (count - (1 if correction is None else correction)).apply("Max", 0)
    squares = (deviation * deviation).reduce("ReduceSum", axes, keepdim)
    return [squares / freedom, mean.reshape(site.shape)]


@lowers("cumsum")
def _cumsum(site: Site, x: Value, dim: int, dtype: torch.dtype | None = None) -> Value:
    x = x.to(site.dtype)
    return x.apply("CumSum", axis=dim) if x.rank else x


def _sorted_by_counting(x: Value, descending: bool) -> list[Value]:
    """Along the last axis. An element's place is the number of those that go before it."""
    places = x.graph.iota(x.shape[-1], dtype=torch.int32)
    this, other = x.unsqueeze(-1), x.unsqueeze(-2)
    low, high = (this, other) if descending else (other, this)
    is_before, is_tied = low < high, low.equals(high)
    if x.dtype.is_floating_point:
        low_is_nan, high_is_nan = low.apply("IsNaN"), high.apply("IsNaN")
        is_before |= high_is_nan & ~low_is_nan
        is_tied |= high_is_nan & low_is_nan
    is_before |= is_tied & (places < places.unsqueeze(-1))
    ranks = is_before.to(torch.int32).reduce("ReduceSum", [-1])
    indices = places.to(torch.int64).expand(x.shape)
    return [scatter_along(each, -1, ranks, each) for each in (x, indices)]


@lowers("topk")
def _topk(site: Site, x: Value, k: Operand, dim: int = -1, largest: bool = True,
          sorted: bool = True) -> list[Value]:
    if x.rank == 0:
        return [x, site.graph.operand(0, torch.int64)]
    x = x.to(torch.uint8) if x.dtype == torch.bool else x
    if isinstance(k, int) and k <= _MAX_K:
        results = [(x.dtype, site.shape), (torch.int64, site.shape)]
        return site.graph.add_many("TopK", [x], results, axis=dim, k=k, smallest=not largest)
    return [each.narrow(-1, 0, k).move_axis(-1, dim)
            for each in _sorted_by_counting(x.move_axis(dim, -1), largest)]


@lowers("sort")
def _sort(site: Site, x: Value, dim: int = -1, descending: bool = False,
          stable: bool | None = None) -> list[Value]:
    return _topk(site, x, x.shape[dim] if x.rank else 1, dim, descending)


@lowers("searchsorted")
def _searchsorted(site: Site, bounds: Value, x: Operand, *, out_int32: bool = False,
                  right: bool = False, side: str | None = None, sorter: Any = None) -> Value:
    """It counts the bounds that go before each element, so their order does not matter."""
    bounds, x = compared(site, bounds, x)
    bounds = bounds.unsqueeze(-2) if bounds.rank > 1 else bounds
    is_after = bounds.apply("Greater" if right or side == "right" else "GreaterOrEqual",
                            x.unsqueeze(-1))
    return (~is_after).to(torch.int32).reduce("ReduceSum", [-1])


@lowers("bucketize")
def _bucketize(site: Site, x: Operand, boundaries: Value, **settings: Any) -> Value:
    return _searchsorted(site, boundaries, x, **settings)


@lowers("histc")
def _histc(site: Site, x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    if not isinstance(min, (int, float)) or not isinstance(max, (int, float)) or min == max:
        raise Unsupported("its range is not a constant; give `min` and `max`")
    x = x.flatten().to(torch.float32)
    is_inside = x.apply("GreaterOrEqual", min) & x.apply("LessOrEqual", max)
    places = ((x - min) * bins / (max - min)).apply("Floor").apply("Min", bins - 1)
    is_in_bin = is_inside & places.equals(site.graph.iota(bins, 1, torch.float32))
    return is_in_bin.to(torch.float32).reduce("ReduceSum", [1])
