"""Views, copies, joins and new tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch

from .._dims import Size
from .._errors import Unsupported
from .._graph import Operand, Value, concat
from .indexing import index_put
from .registry import Site, lowers


@lowers("alias", "clone", "detach", "lift_fresh", "lift_fresh_copy", "_to_copy",
        "prims.convert_element_type")
def _same_values(site: Site, x: Value, *dtype: Any, **settings: Any) -> Value:
    if x.dtype.is_floating_point and site.dtype == torch.uint8:
        return x.to(torch.int32)  # PyTorch wraps a negative value, where a Cast would saturate.
    return x


@lowers("view", "_unsafe_view", "squeeze", "unsqueeze", "prims.squeeze")
def _reshape(site: Site, x: Value, *sizes: Any) -> Value:
    return x.reshape(site.shape)


@lowers("view.dtype")
def _view_dtype(site: Site, x: Value, dtype: torch.dtype) -> Value:
    is_float = x.dtype.is_floating_point or dtype.is_floating_point
    if dtype != x.dtype and (is_float or dtype.itemsize != x.dtype.itemsize):
        raise Unsupported("no kernel reinterprets bits")
    return x


@lowers("expand")
def _expand(site: Site, x: Value, size: Any, implicit: bool = False) -> Value:
    return x.expand(site.shape)


@lowers("prims.broadcast_in_dim")
def _broadcast_in_dim(site: Site, x: Value, shape: Any, axes: Sequence[int]) -> Value:
    sizes = dict(zip(axes, x.shape))
    return x.reshape(tuple(sizes.get(axis, 1) for axis in range(len(shape)))).expand(site.shape)


@lowers("copy")
def _copy(site: Site, x: Value, source: Operand, non_blocking: bool = False) -> Value:
    return site.graph.full(site.shape, source, site.dtype)


@lowers("permute")
def _permute(site: Site, x: Value, dims: Sequence[int]) -> Value:
    return x.permute(dims)


def _clamped(site: Site, place: Size | None, size: Size, default: Size) -> Size:
    if place is None:
        return default
    if site.dims.less(place, 0):
        return 0 if site.dims.less(place + size, 0) else place + size
    # No tensor is as long as the 2^63 - 1 that stands for "to the end".
    is_beyond = (isinstance(place, int) and place > 2**62) or site.dims.less(size, place)
    return size if is_beyond else place


@lowers("slice")
def _slice(site: Site, x: Value, dim: int = 0, start: Size = None, end: Size = None,
           step: Size = 1) -> Value:
    start = _clamped(site, start, x.shape[dim], 0)
    return x.narrow(dim, start, site.shape[dim], site.dims.static(step))


@lowers("select")
def _select(site: Site, x: Value, dim: int, index: Size) -> Value:
    return x.narrow(dim, _clamped(site, index, x.shape[dim], 0), 1).reshape(site.shape)


@lowers("split", "split_with_sizes")
def _split(site: Site, x: Value, sizes: Any, dim: int = 0) -> list[Value]:
    lengths = [result.shape[dim] for result in site.results]
    starts = itertools.accumulate(lengths, initial=0)
    return [x.narrow(dim, start, length) for start, length in zip(starts, lengths)]


@lowers("unbind")
def _unbind(site: Site, x: Value, dim: int = 0) -> list[Value]:
    return [x.narrow(dim, place, 1).reshape(result.shape)
            for place, result in enumerate(site.results)]


def _strided(x: Value, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Value:
    exprs = [x.graph.dims.text(size) for size in (offset, *strides)]
    return x.graph.add("AsStrided", [x], x.dtype, tuple(shape), exprs=exprs,
                       **x.graph.shape_fields(tuple(shape)))


def _dense_strides(x: Value) -> list[Size]:
    return [math.prod(x.shape[axis + 1:]) for axis in range(x.rank)]


@lowers("as_strided")
def _as_strided(site: Site, x: Value, size: Any, stride: Any, storage_offset: Any = None) -> Value:
    memory, owner = site.memory()
    offset = site.results[0].offset - owner.offset
    last = offset + sum((length - 1) * step for length, step in zip(size, stride))
    if site.dims.less(offset, 0) or not site.dims.less(last, math.prod(memory.shape)):
        raise Unsupported("it views memory outside its tensor")
    return _strided(memory, size, stride, offset)


@lowers("unfold")
def _unfold(site: Site, x: Value, dimension: int, size: int, step: int) -> Value:
    if x.rank == 0:
        return x.expand(site.shape)
    strides = _dense_strides(x)
    strides.append(strides[dimension])
    strides[dimension % x.rank] *= step
    return _strided(x, site.shape, strides, 0)


@lowers("diagonal")
def _diagonal(site: Site, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    strides = _dense_strides(x)
    start = offset * strides[dim2] if offset > 0 else -offset * strides[dim1]
    others = [each for axis, each in enumerate(strides)
              if axis not in (dim1 % x.rank, dim2 % x.rank)]
    return _strided(x, site.shape, [*others, strides[dim1] + strides[dim2]], start)


@lowers("flip", "prims.rev")
def _flip(site: Site, x: Value, dims: Sequence[int]) -> Value:
    if x.rank == 0 or not dims:
        return x
    count = len(dims)
    return x.apply("Slice", axes=list(dims), starts=[-1] * count, ends=[-(2**63)] * count,
                   steps=[-1] * count)


@lowers("repeat")
def _repeat(site: Site, x: Value, repeats: Sequence[Size]) -> Value:
    shape = (1,) * (len(repeats) - x.rank) + x.shape
    spaced = x.reshape(tuple(size for each in shape for size in (1, each)))
    return spaced.expand(tuple(itertools.chain(*zip(repeats, shape)))).reshape(site.shape)


@lowers("cat")
def _cat(site: Site, tensors: Sequence[Value], dim: int = 0) -> Value:
    # PyTorch skips a tensor of shape [0], whatever the others' rank.
    return concat([x.to(site.dtype) for x in tensors if x.rank == len(site.shape)], dim)


@lowers("slice_scatter")
def _slice_scatter(site: Site, x: Value, source: Value, dim: int = 0, start: Size = None,
                   end: Size = None, step: Size = 1) -> Value:
    start, length = _clamped(site, start, x.shape[dim], 0), source.shape[dim]
    if step != 1:
        places = site.graph.iota(length) * step + start
        return index_put(site, x, [None] * (dim % x.rank) + [places], source)
    after = x.narrow(dim, start + length, x.shape[dim] - start - length)
    return concat([x.narrow(dim, 0, start), source.to(x.dtype), after], dim)


@lowers("select_scatter")
def _select_scatter(site: Site, x: Value, source: Value, dim: int, index: Size) -> Value:
    return _slice_scatter(site, x, source.unsqueeze(dim % x.rank), dim, index)


@lowers("diagonal_scatter")
def _diagonal_scatter(site: Site, x: Value, source: Value, offset: int = 0, dim1: int = 0,
                      dim2: int = 1) -> Value:
    order = [axis for axis in range(x.rank) if axis not in (dim1 % x.rank, dim2 % x.rank)]
    order += [dim1 % x.rank, dim2 % x.rank]
    along = site.graph.iota(source.shape[-1])
    indices = [None] * (x.rank - 2) + [along + max(-offset, 0), along + max(offset, 0)]
    result = index_put(site, x.permute(order), indices, source)
    return result.permute([order.index(axis) for axis in range(x.rank)])


@lowers("as_strided_scatter")
def _as_strided_scatter(site: Site, x: Value, source: Value, size: Sequence[Size],
                        stride: Sequence[Size], storage_offset: Size = None) -> Value:
    memory, owner = site.memory()
    if memory is not x or owner.offset != 0:
        raise Unsupported("it writes to the memory of a tensor that is a view or is permuted")
    places = site.graph.full((1,), storage_offset or 0, torch.int64)
    for axis, (length, step) in enumerate(zip(size, stride)):
        places += site.graph.iota(length, len(size) - axis - 1) * step
    return index_put(site, x.flatten(), [places], source).reshape(x.shape)


@lowers("constant_pad_nd")
def _constant_pad(site: Site, x: Value, pad: Sequence[Size], value: Operand = 0) -> Value:
    if all(isinstance(each, int) for each in pad):
        pads = [0] * (2 * x.rank - len(pad)) + list(reversed(pad))
        return site.graph.add("Pad", [x, site.graph.operand(value, x.dtype)], x.dtype, site.shape,
                              pads=pads[1::2] + pads[::2])
    # Pad takes only constants, and padding to a multiple of a block is common.
    for axis, before, after in zip(itertools.count(-1, -1), pad[::2], pad[1::2]):
        cuts = [-each if site.dims.less(each, 0) else 0 for each in (before, after)]
        left, right = (site.graph.full(x.resized(axis, each + cut), value, x.dtype)
                       for each, cut in zip((before, after), cuts))
        x = concat([left, x.narrow(axis, cuts[0], x.shape[axis] - sum(cuts)), right], axis)
    return x


@lowers("full", "full_like", "fill")
def _full(site: Site, like: Any, fill_value: Operand, **settings: Any) -> Value:
    return site.graph.full(site.shape, fill_value, site.dtype)


@lowers("scalar_tensor")
def _scalar_tensor(site: Site, value: Operand, **settings: Any) -> Value:
    return site.graph.operand(value, site.dtype)


@lowers("empty", "empty_strided", "empty_permuted", "new_empty_strided")
def _empty(site: Site, *sizes: Any, **settings: Any) -> Value:
    return site.graph.full(site.shape, 0, site.dtype)


@lowers("arange.start_step")
def _arange(site: Site, start: Operand, end: Operand, step: Operand = 1, **settings: Any) -> Value:
    is_whole = not any(isinstance(x, (float, Value)) for x in (start, step))
    dtype = torch.float32 if site.dtype.is_floating_point and not is_whole else torch.int64
    x = site.graph.iota(site.shape[0], dtype=dtype)
    x = x if step == 1 else x * step
    return x if start == 0 else x + start


@lowers("prims.iota")
def _iota(site: Site, length: Size, start: Size, step: Size, **settings: Any) -> Value:
    return _arange(site, start, None, step)
