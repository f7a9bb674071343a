"""Products, attention, softmax and normalisations."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._dims import Size
from .._errors import Unsupported
from .._graph import Operand, Value, dtype_name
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
    source = mask.inputs[0] if mask and mask.op == "Cast" else mask
    if source and source.op == "Where":
        is_seen, if_seen, if_hidden = source.inputs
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
