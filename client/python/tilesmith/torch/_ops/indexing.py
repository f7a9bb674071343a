"""Gathers and scatters.

Kernels have no atomics. So a scatter that sums compares indices with each other, or with each
place, and its work grows with the product of the two.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._dims import Shape, Size
from .._errors import Unsupported
from .._graph import Operand, Value, broadcast, concat
from .registry import Site, lowers

_Indices = Sequence[Value | None]


def _gather(x: Value, axis: int, index: Value) -> Value:
    axis %= x.rank
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1:])
    return x.graph.add("Gather", [x, index], x.dtype, shape, axis=axis)


def _scatter(x: Value, coordinates: Sequence[Value], updates: Value) -> Value:
    """`coordinates` are for the leading axes, and broadcast against each other."""
    shape = broadcast(*(each.shape for each in coordinates))
    indices = concat([each.to(torch.int64).expand(shape).unsqueeze(-1) for each in coordinates], -1)
    updates = updates.to(x.dtype).expand(shape + x.shape[len(coordinates):])
    return x.graph.add("ScatterND", [x, indices, updates], x.dtype, x.shape)


def _with_an_axis(x: Value) -> Value:
    return x if x.rank else x.flatten()


def _corner(x: Value, shape: Shape) -> Value:
    for axis, size in enumerate(shape):
        x = x.narrow(axis, 0, size)
    return x


@lowers("embedding")
def _embedding(site: Site, weight: Value, indices: Value, *for_backward: Any) -> Value:
    return _gather(weight, 0, indices)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    site: Site, weight: Value, indices: Value, offsets: Value, scale_grad_by_freq: bool = False,
    mode: int = 0, sparse: bool = False, per_sample_weights: Value | None = None,
    include_last_offset: bool = False, padding_idx: int = -1
) -> list[Value | None]:
    """Each bag looks at every index. The other results are for the backward pass."""
    bags, count = site.shape[0], indices.shape[0]
    bounds = concat([offsets, site.graph.full((1,), count, offsets.dtype)], 0)
    starts, ends = (bounds.narrow(0, first, bags).reshape((bags, 1, 1)) for first in (0, 1))
    places = site.graph.iota(count, 1, offsets.dtype)
    is_in = ~(places < starts) & (places < ends) & ~indices.unsqueeze(-1).equals(padding_idx)
    rows = _gather(weight, 0, indices).widened()
    rows = rows * per_sample_weights.unsqueeze(-1) if per_sample_weights else rows
    reduce = ("sum", "mean", "amax")[mode]
    total = is_in.choose(rows, _identity(reduce, rows.dtype)).reduce(_COMBINERS[reduce][0], [1])
    sizes = is_in.to(torch.int32).reduce("ReduceSum", [1])
    return [(sizes > 0).choose(total / sizes if reduce == "mean" else total, 0), None, None, None]


@lowers("index_select")
def _index_select(site: Site, x: Value, dim: int, index: Value) -> Value:
    return _gather(_with_an_axis(x), dim, index).reshape(site.shape)


@lowers("take")
def _take(site: Site, x: Value, index: Value) -> Value:
    """PyTorch's decomposition cannot be traced with an index that has no axes."""
    return _gather(x.flatten(), 0, index)


@lowers("gather")
def _gather_elements(site: Site, x: Value, dim: int, index: Value,
                     sparse_grad: bool = False) -> Value:
    if 0 in index.shape:
        return site.graph.full(site.shape, 0, site.dtype)
    x, index = _with_an_axis(x), _with_an_axis(index)
    gathered = site.graph.add("GatherElements", [x, index], x.dtype, index.shape, axis=dim)
    return gathered.reshape(site.shape)


def _side_by_side(x: Value, indices: _Indices) -> tuple[list[int], int, list[Value]]:
    """An order of x's axes in which the indexed ones adjoin, the first's place, and the indices.

    As in NumPy, indexed axes that are apart go to the front.
    """
    given = [index for index in indices if index]
    if any(index.dtype in (torch.bool, torch.uint8) for index in given):
        raise Unsupported("how much a mask selects depends on its values")
    axes = [axis for axis, index in enumerate(indices) if index]
    if axes[-1] - axes[0] < len(axes):
        return list(range(x.rank)), axes[0], given
    return axes + [axis for axis in range(x.rank) if axis not in axes], 0, given


def _linear(indices: Sequence[Value], sizes: Sequence[Size]) -> Value:
    """The place in axes of `sizes`, taken as one."""
    wrapped = [(index < 0).choose(index + size, index).to(torch.int64)
               for index, size in zip(indices, sizes)]
    place = wrapped[0]
    for index, size in zip(wrapped[1:], sizes[1:]):
        place = place * size + index
    return place


def _merged(x: Value, first: int, count: int) -> Value:
    end = first + count
    return x.reshape((*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))


@lowers("index.Tensor", "_unsafe_index.Tensor")
def _index(site: Site, x: Value, indices: _Indices) -> Value:
    order, first, given = _side_by_side(x, indices)
    x = x.permute(order)
    place = given[0] if len(given) == 1 else _linear(given, x.shape[first:])
    return _gather(_merged(x, first, len(given)), first, place)


def _added_at(x: Value, axis: int, places: Value, updates: Value) -> Value:
    """Equal places get equal totals, so it does not matter which of them is stored last."""
    is_same = places.unsqueeze(-1).equals(places)
    is_same = is_same.reshape(is_same.shape + (1,) * (x.rank - axis - 1))
    sums = is_same.choose(updates.widened().unsqueeze(axis), 0).reduce("ReduceSum", [axis + 1])
    leading = [x.graph.iota(x.shape[each], axis - each) for each in range(axis)]
    return _scatter(x, [*leading, places], _gather(x, axis, places).widened() + sums)


@lowers("index_put", "_unsafe_index_put")
def index_put(site: Site, x: Value, indices: _Indices, values: Value,
              accumulate: bool = False) -> Value:
    mask = indices[-1]
    if mask and mask.dtype == torch.bool and not any(indices[:-1]) and set(values.shape) <= {1}:
        mask = mask.reshape(mask.shape + (1,) * (x.rank - len(indices) + 1 - mask.rank))
        value = values.reshape(()).to(x.dtype)
        return mask.choose((x.widened() + value).to(x.dtype) if accumulate else value, x)
    order, first, given = _side_by_side(x, indices)
    x = x.permute(order)
    picked = broadcast(*(index.shape for index in given))
    shape = (*x.shape[:first], *picked, *x.shape[first + len(given):])
    values = values.reshape(values.shape[max(values.rank - len(shape), 0):]).expand(shape)
    if accumulate:
        places = _linear(given, x.shape[first:]).flatten()
        updates = _merged(values, first, len(picked))
        result = _added_at(_merged(x, first, len(given)), first, places, updates).reshape(x.shape)
    else:
        leading = [site.graph.iota(x.shape[axis], first - axis - 1 + len(picked))
                   for axis in range(first)]
        result = _scatter(x, leading + given, values)
    return result.permute([order.index(axis) for axis in range(x.rank)])


def scatter_along(x: Value, axis: int, index: Value, updates: Value) -> Value:
    coordinates = [x.graph.iota(size, x.rank - each - 1) for each, size in enumerate(index.shape)]
    coordinates[axis] = index
    return _scatter(x, coordinates, updates)


def _updates(site: Site, source: Operand, index: Value) -> Value:
    source = site.graph.operand(source, site.dtype)
    return _corner(source, index.shape) if source.rank else source.expand(index.shape)


@lowers("scatter.src", "scatter.value")
def _scatter_elements(site: Site, x: Value, dim: int, index: Value, source: Operand) -> Value:
    if 0 in index.shape:
        return x
    index = _with_an_axis(index)
    updates = _updates(site, source, index)
    return scatter_along(_with_an_axis(x), dim, index, updates).reshape(site.shape)


def _identity(reduce: str, dtype: torch.dtype) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype.is_floating_point:
        return -math.inf if reduce == "amax" else math.inf
    return int(torch.iinfo(dtype).min if reduce == "amax" else torch.iinfo(dtype).max)


_COMBINERS = {"sum": ("ReduceSum", "Add"), "mean": ("ReduceSum", "Add"),
              "prod": ("ReduceProd", "Mul"), "amax": ("ReduceMax", "Max"),
              "amin": ("ReduceMin", "Min")}


@lowers("scatter_add", "scatter_reduce.two")
def scatter_reduce(site: Site, x: Value, dim: int, index: Value, source: Operand,
                   reduce: str = "sum", include_self: bool = True) -> Value:
    if 0 in index.shape:
        return x
    if reduce == "mean" and not x.dtype.is_floating_point:
        raise Unsupported("it takes a mean of integers")
    shape = x.shape
    x, index = _with_an_axis(x).widened(), _with_an_axis(index)
    dim %= x.rank
    updates = _updates(site, source, index).widened()
    # Each place along the axis, against each index along it.
    places = site.graph.iota(x.shape[dim], x.rank - dim, index.dtype)
    is_hit = index.unsqueeze(dim).equals(places)
    reduction, combine = _COMBINERS[reduce]
    terms = is_hit.choose(updates.unsqueeze(dim), _identity(reduce, x.dtype))
    total = terms.reduce(reduction, [dim + 1])
    counts = is_hit.to(torch.int32).reduce("ReduceSum", [dim + 1])
    old = _corner(x, total.shape)
    total = old.apply(combine, total) if include_self else total
    total = total / (counts + int(include_self)) if reduce == "mean" else total
    total = total if include_self else (counts > 0).choose(total, old)
    # The index may be shorter than x on the other axes, whose rest stays as it is.
    for axis, size in enumerate(total.shape):
        rest = x.narrow(axis, size, x.shape[axis] - size)
        total = concat([total, _corner(rest, total.resized(axis, rest.shape[axis]))], axis)
    return total.reshape(shape)


@lowers("scatter.reduce", "scatter.value_reduce")
def _scatter_with(site: Site, x: Value, dim: int, index: Value, source: Operand,
                  reduce: str) -> Value:
    return scatter_reduce(site, x, dim, index, source, "sum" if reduce == "add" else "prod")


@lowers("masked_scatter")
def _masked_scatter(site: Site, x: Value, mask: Value, source: Value) -> Value:
    if 0 in source.shape:
        return x.expand(site.shape)
    mask = mask.expand(site.shape)
    places = mask.flatten().to(torch.int32).apply("CumSum", axis=0) - 1
    return mask.choose(_gather(source.flatten(), 0, places.apply("Max", 0)).reshape(site.shape), x)
