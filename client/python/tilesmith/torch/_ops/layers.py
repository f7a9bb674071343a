"""Products, attention, normalisations, convolutions and pooling. The daemon expands most."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._dims import Shape, Size
from .._errors import Unsupported
from .._graph import Operand, Value, dtype_name
from .indexing import scatter_reduce
from .registry import Site, lowers


@lowers("mm", "bmm", "_int_mm")
def _matmul(site: Site, a: Value, b: Value, out_dtype: torch.dtype | None = None) -> Value:
    if not a.dtype.is_floating_point and site.dtype == a.dtype:
        # The cube multiplies no integers but int8, and those into int32.
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).reduce("ReduceSum", [-2])
    to = "" if site.dtype == a.dtype else dtype_name(site.dtype)
    return site.graph.add("MatMul", [a, b], site.dtype, site.shape, to=to)


@lowers("addmm")
def _addmm(site: Site, c: Value, a: Value, b: Value, *, beta: Operand = 1,
           alpha: Operand = 1) -> Value:
    if not a.dtype.is_floating_point:
        return _matmul(site, a, b) * alpha + c * beta
    # With a beta of 0, even a NaN in c is ignored.
    inputs = [a, b] if beta == 0 else [a, b, c]
    return site.graph.add("Gemm", inputs, a.dtype, site.shape, alpha=alpha, beta=beta)


@lowers("_grouped_mm", "transformers.grouped_mm_fallback")
def _grouped_matmul(site: Site, x: Value, weights: Value, offs: Value | None = None,
                    bias: None = None, out_dtype: torch.dtype | None = None) -> Value:
    if offs is None or bias is not None or (x.rank, weights.rank) != (2, 3):
        raise Unsupported("only rows in groups, against a matrix for each group, have a lowering")
    return site.graph.add("GroupedMatMul", [x, weights, offs], site.dtype, site.shape,
                          to=dtype_name(site.dtype))


def _as_bool_mask(mask: Value | None) -> Value | None:
    """PyTorch turns a bool mask into an additive one, which is more to read."""
    if mask and mask.op == "Where":
        is_seen, if_seen, if_hidden = mask.inputs
        if if_seen and if_hidden and (if_seen.number, if_hidden.number) == (0, -math.inf):
            return is_seen
    return mask


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(site: Site, q: Value, k: Value, v: Value, dropout_p: float = 0,
               is_causal: bool = False, attn_mask: Value | None = None,
               scale: float | None = None) -> list[Value | None]:
    """Nothing reads the second result, since the backward pass takes the softmax again."""
    inputs = [q, k, v] + ([_as_bool_mask(attn_mask)] if attn_mask else [])
    result = site.graph.add("Attention", inputs, q.dtype, site.shape, is_causal=is_causal,
                            scale=scale)
    return [result, None]


def _softmax(op: str) -> Callable[..., Value]:
    def lower(site: Site, x: Value, dim: int, half_to_float: bool) -> Value:
        return x.to(site.dtype).reshape(x.shape or (1,)).apply(op, axes=[dim]).reshape(x.shape)

    return lower


lowers("_softmax")(_softmax("Softmax"))
lowers("_log_softmax")(_softmax("LogSoftmax"))


def _normalised(site: Site, op: str, x: Value, others: Sequence[Value | None], results: int,
                **attributes: Any) -> list[Value]:
    if any(each and each.dtype != x.dtype for each in others):
        x, others = x.widened(), [each and each.widened() for each in others]
    types = [(x.dtype, x.shape)] + [(torch.float32, each.shape) for each in site.results[1:results]]
    return site.graph.add_many(op, [x, *others], types, **attributes)


@lowers("native_layer_norm")
def _layer_norm(site: Site, x: Value, normalized_shape: Sequence[Size], weight: Value | None,
                bias: Value | None, eps: float) -> list[Value]:
    return _normalised(site, "LayerNormalization", x, [weight, bias], 3,
                       axis=-len(normalized_shape), epsilon=eps)


@lowers("native_group_norm")
def _group_norm(site: Site, x: Value, weight: Value | None, bias: Value | None, batch: Size,
                channels: Size, area: Size, group: int, eps: float) -> list[Value]:
    return _normalised(site, "GroupNormalization", x, [weight, bias], 3, group=group, epsilon=eps)


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(site: Site, x: Value, weight: Value | None, bias: Value | None, mean: Value,
                variance: Value, momentum: float, eps: float) -> list[Value]:
    results = _normalised(site, "BatchNormalization", x, [weight, bias, mean, variance], 1,
                          epsilon=eps)
    # The saved statistics, which are empty on the CPU.
    return results + [site.graph.full(each.shape, 0, each.dtype) for each in site.results[1:]]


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
        if divisor_override is not None:
            raise Unsupported("`divisor_override` has no lowering")
        return _pooled(site, "AveragePool", x, count, kernel_size, stride, padding, 1,
                       ceil_mode=ceil_mode, count_include_pad=count_include_pad)

    return lower


def _max_pool_backward(count: int) -> Callable[..., Value]:
    def lower(site: Site, gradient: Value, x: Value, *window_and_indices: Any) -> Value:
        def by_channel(value: Value) -> Value:
            return value.reshape((*value.shape[:-count], math.prod(value.shape[-count:])))

        zeros = by_channel(site.graph.full(x.shape, 0, x.dtype))
        indices = by_channel(window_and_indices[-1])
        return scatter_reduce(site, zeros, -1, indices, by_channel(gradient)).reshape(x.shape)

    return lower


for _count in (2, 3):
    lowers(f"max_pool{_count}d_with_indices")(_max_pool(_count))
    lowers(f"max_pool{_count}d_with_indices_backward")(_max_pool_backward(_count))
    lowers(f"avg_pool{_count}d")(_average_pool(_count))


@lowers("avg_pool2d_backward")
def _average_pool_backward(site: Site, gradient: Value, x: Value, kernel_size: Any, stride: Any,
                           padding: Any, ceil_mode: bool, count_include_pad: bool,
                           divisor_override: int | None) -> Value:
    """Each axis is a product with a matrix that holds each window's share of each element."""
    gradient = gradient.widened()
    window = _window(site, 2, stride or kernel_size, padding, 1)
    for axis, taps in zip((-2, -1), _per_axis(site, kernel_size, 2)):
        size, pad = x.shape[axis], window["pads"][axis]
        starts = site.graph.iota(gradient.shape[axis], 1) * window["strides"][axis] - pad
        ends, places = (starts + taps).apply("Min", size + pad), site.graph.iota(size)
        shares = (~(places < starts) & (places < ends)).to(torch.float32)
        if divisor_override is None:
            shares /= ends - starts if count_include_pad else shares.reduce("ReduceSum", [1], True)
        gradient = gradient.move_axis(axis, -1)
        gradient = site.graph.add("MatMul", [gradient, shares], gradient.dtype,
                                  gradient.resized(-1, size)).move_axis(-1, axis)
    return gradient if divisor_override is None else gradient / divisor_override
