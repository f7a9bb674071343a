"""Convolutions and pooling, and their gradients. The daemon expands the windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._dims import Shape, Size
from .._graph import Operand, Value
from .indexing import scatter_reduce
from .registry import Site, lowers


def _per_axis(site: Site, values: Size | Sequence[Size], count: int) -> list[int]:
    numbers = [site.dims.static(x) for x in (values if isinstance(values, Sequence) else [values])]
    return numbers * count if len(numbers) == 1 else numbers


def _window(site: Site, count: int, stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    return {"strides": _per_axis(site, stride, count), "pads": _per_axis(site, padding, count) * 2,
            "dilations": _per_axis(site, dilation, count)}


def _convolve(x: Value, weight: Value, bias: Value | None, group: int,
              window: dict[str, Any]) -> Value:
    dims = x.graph.dims
    taps = [dims.static(size) for size in weight.shape][2:]
    lengths = [(size + 2 * pad - dilation * (tap - 1) - 1) // stride + 1
               for size, tap, stride, pad, dilation
               in zip(x.shape[2:], taps, window["strides"], window["pads"], window["dilations"])]
    return x.graph.add("Conv", [x, weight, bias], x.dtype, (x.shape[0], weight.shape[0], *lengths),
                       group=group, **window)


def _convolve_transposed(x: Value, weight: Value, bias: Value | None, group: int,
                         window: dict[str, Any], shape: Shape) -> Value:
    dims = x.graph.dims
    taps = [dims.static(size) for size in weight.shape][2:]
    before = window["pads"][:len(taps)]
    after = [dims.static((size - 1) * stride + dilation * (tap - 1) + 1 - pad - wanted)
             for size, wanted, tap, stride, pad, dilation
             in zip(x.shape[2:], shape[2:], taps, window["strides"], before, window["dilations"])]
    return x.graph.add("ConvTranspose", [x, weight, bias], x.dtype, shape, group=group,
                       **{**window, "pads": before + after})


@lowers("convolution")
def _convolution(site: Site, x: Value, weight: Value, bias: Value | None, stride: Any, padding: Any,
                 dilation: Any, transposed: bool, output_padding: Any, groups: Size) -> Value:
    window, group = _window(site, x.rank - 2, stride, padding, dilation), site.dims.static(groups)
    if transposed:
        return _convolve_transposed(x, weight, bias, group, window, site.shape)
    return _convolve(x, weight, bias, group, window)


def _cropped(x: Value, shape: Shape) -> Value:
    for axis in range(2, x.rank):
        x = x.narrow(axis, 0, shape[axis])
    return x


def _weight_gradient(x: Value, gradient: Value, group: int, window: dict[str, Any]) -> Value:
    """A convolution whose channels are the batch, and whose weights are the result's gradient."""
    batch, channels, *lengths = x.shape
    x = x.reshape((batch, group, channels // group, *lengths))
    x = x.permute([2, 1, 0, *range(3, x.rank)])
    x = x.reshape((channels // group, group * batch, *lengths))
    swapped = {**window, "strides": window["dilations"], "dilations": window["strides"]}
    return _convolve(x, gradient.move_axis(0, 1), None, group, swapped).move_axis(0, 1)


@lowers("convolution_backward")
def _convolution_backward(
    site: Site, gradient: Value, x: Value, weight: Value, bias_sizes: Any, stride: Any,
    padding: Any, dilation: Any, transposed: bool, output_padding: Any, groups: Size, mask: Any
) -> list[Value | None]:
    window, group = _window(site, x.rank - 2, stride, padding, dilation), site.dims.static(groups)
    of_x = of_weight = None
    if 0 in site.used and transposed:
        of_x = _cropped(_convolve(gradient, weight, None, group, window), x.shape)
    elif 0 in site.used:
        of_x = _convolve_transposed(gradient, weight, None, group, window, x.shape)
    if 1 in site.used:
        long, short = (gradient, x) if transposed else (x, gradient)
        of_weight = _cropped(_weight_gradient(long, short, group, window), weight.shape)
    return [of_x, of_weight, gradient.reduce("ReduceSum", [0, *range(2, x.rank)])]


def _pooled(site: Site, op: str, x: Value, count: int, kernel_size: Any, stride: Any, padding: Any,
            dilation: Any, **attributes: Any) -> list[Value]:
    """PyTorch's x may lack the batch axis."""
    lead = (1,) * (count + 2 - x.rank)
    types = [(each.dtype, lead + each.shape) for each in site.results[:max(site.used) + 1]]
    results = site.graph.add_many(
        op, [x.reshape(lead + x.shape)], types, kernel_shape=_per_axis(site, kernel_size, count),
        **_window(site, count, stride or kernel_size, padding, dilation), **attributes)
    return [each.reshape(site.shape) for each in results]


def _max_pool(count: int) -> Callable[..., list[Value]]:
    def lower(site: Site, x: Value, kernel_size: Any, stride: Any = (), padding: Any = 0,
              dilation: Any = 1, ceil_mode: bool = False) -> list[Value]:
        return _pooled(site, "MaxPool", x, count, kernel_size, stride, padding, dilation,
                       ceil_mode=ceil_mode)

    return lower


def _average_pool(count: int) -> Callable[..., list[Value]]:
    def lower(site: Site, x: Value, kernel_size: Any, stride: Any = (), padding: Any = 0,
              ceil_mode: bool = False, count_include_pad: bool = True,
              divisor_override: int | None = None) -> list[Value]:
        if divisor_override is None:
            return _pooled(site, "AveragePool", x, count, kernel_size, stride, padding, 1,
                           ceil_mode=ceil_mode, count_include_pad=count_include_pad)
        window = _window(site, count, stride or kernel_size, padding, 1)
        for axis, taps in enumerate(_per_axis(site, kernel_size, count), -count):
            starts = _starts(site, window, axis, site.shape[axis])
            x = _summed(x, axis, _covers(starts, starts + taps, x.shape[axis]).permute([1, 0]), 1)
        return [x / divisor_override]

    return lower


def _max_pool_backward(count: int) -> Callable[..., Value]:
    def lower(site: Site, gradient: Value, x: Value, *window_and_indices: Any) -> Value:
        def by_channel(value: Value) -> Value:
            return value.reshape((*value.shape[:-count], math.prod(value.shape[-count:])))

        zeros = by_channel(site.graph.full(x.shape, 0, x.dtype))
        indices = by_channel(window_and_indices[-1])
        return scatter_reduce(site, zeros, -1, indices, by_channel(gradient)).reshape(x.shape)

    return lower


def _starts(site: Site, window: dict[str, Any], axis: int, windows: Size) -> Value:
    return site.graph.iota(windows, 1) * window["strides"][axis] - window["pads"][axis]


def _covers(starts: Value, ends: Value, size: Size) -> Value:
    """For each window, given as a column, and each place: whether the one holds the other."""
    places = starts.graph.iota(size)
    return ~(places < starts) & (places < ends)


def _summed(x: Value, axis: int, takes: Value, divisors: Operand) -> Value:
    """Along `axis`, place j is the sum of x[i] / divisors[i, j] where takes[i, j].

    A product with a matrix of shares would spread one infinity over the whole axis, as NaN.
    """
    shares = x.widened().move_axis(axis, -1).unsqueeze(-1) / divisors
    return takes.choose(shares, 0).reduce("ReduceSum", [-2]).move_axis(-1, axis)


def _average_pool_backward(count: int) -> Callable[..., Value]:
    def lower(site: Site, gradient: Value, x: Value, kernel_size: Any, stride: Any, padding: Any,
              ceil_mode: bool, count_include_pad: bool, divisor_override: int | None) -> Value:
        window = _window(site, count, stride or kernel_size, padding, 1)
        for axis, taps in enumerate(_per_axis(site, kernel_size, count), -count):
            size, pad = x.shape[axis], window["pads"][axis]
            starts = _starts(site, window, axis, gradient.shape[axis])
            ends = (starts + taps).apply("Min", size + pad if count_include_pad else size)
            lengths = ends - (starts if count_include_pad else starts.apply("Max", 0))
            gradient = _summed(gradient, axis, _covers(starts, ends, size),
                               1 if divisor_override else lengths)
        return gradient / divisor_override if divisor_override else gradient

    return lower


def _adaptive_windows(site: Site, size: Size, windows: Size) -> tuple[Value, Value]:
    """What each window covers, and its length."""
    each = site.graph.iota(windows, 1)
    starts, ends = each * size / windows, ((each + 1) * size + (windows - 1)) / windows
    return _covers(starts, ends, size), (ends - starts).to(torch.float32)


@lowers("_adaptive_avg_pool3d")
def _adaptive_average_pool(site: Site, x: Value, output_size: Any) -> Value:
    """PyTorch decomposes the 2-D one, mostly into plain pooling."""
    for axis in (-1, -2, -3):
        covers, lengths = _adaptive_windows(site, x.shape[axis], site.shape[axis])
        x = _summed(x, axis, covers.permute([1, 0]), lengths.flatten())
    return x


def _adaptive_average_pool_backward(count: int) -> Callable[..., Value]:
    def lower(site: Site, gradient: Value, x: Value) -> Value:
        for axis in range(-count, 0):
            windows = _adaptive_windows(site, x.shape[axis], gradient.shape[axis])
            gradient = _summed(gradient, axis, *windows)
        return gradient

    return lower


for _count in (2, 3):
    lowers(f"max_pool{_count}d_with_indices")(_max_pool(_count))
    lowers(f"max_pool{_count}d_with_indices_backward")(_max_pool_backward(_count))
    lowers(f"avg_pool{_count}d")(_average_pool(_count))
    lowers(f"avg_pool{_count}d_backward")(_average_pool_backward(_count))
    lowers(f"_adaptive_avg_pool{_count}d_backward")(_adaptive_average_pool_backward(_count))
