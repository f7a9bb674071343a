"""What PyTorch takes apart before a graph is lowered."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ._ops import has_lowering

# Beside those that lead to core ATen.
_FURTHER = """
    _adaptive_avg_pool2d _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    adaptive_max_pool2d adaptive_max_pool3d addmv as_strided_copy batch_norm_backward bucketize
    cumprod diagonal_scatter dist fmax fmin grid_sampler_2d linalg_vector_norm narrow_copy
    native_batch_norm permute_copy tril_indices triu_indices unbind_copy view_copy
""".split()


def _attention_backward(
    gradient: torch.Tensor, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor,
    out: torch.Tensor, logsumexp: torch.Tensor, dropout_p: float, is_causal: bool, *,
    attn_mask: torch.Tensor | None = None, scale: float | None = None
) -> tuple[torch.Tensor, ...]:
    """It takes the softmax again, since the Attention op gives no `logsumexp`."""
    dtype = torch.promote_types(query.dtype, torch.float32)
    kv_heads = key.shape[1]

    def grouped(x: torch.Tensor) -> torch.Tensor:
        """As [B, Hkv, H / Hkv, S, D]."""
        return x.to(dtype).unflatten(1, (kv_heads, x.shape[1] // kv_heads))

    q, k, v, g = map(grouped, (query, key, value, gradient))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = (q @ k.mT).flatten(1, 2) * scale
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        is_seen = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
        scores = scores.masked_fill(~is_seen, -math.inf)
    weights = grouped(torch.ops.aten._safe_softmax(scores, -1))
    of_weights = g @ v.mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True)) * scale
    results = ((of_scores @ k).flatten(1, 2), (of_scores.mT @ q).sum(2), (weights.mT @ g).sum(2))
    # Later views count on the strides that PyTorch's own kernel gives.
    return tuple(x.to(query.dtype).transpose(1, 2).contiguous().transpose(1, 2) for x in results)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    table = dict(core_aten_decompositions().items())
    table.update(get_decompositions([getattr(aten, name) for name in _FURTHER]))
    table[aten._scaled_dot_product_flash_attention_for_cpu_backward.default] = _attention_backward
    return {op: function for op, function in table.items() if not has_lowering(str(op))}
