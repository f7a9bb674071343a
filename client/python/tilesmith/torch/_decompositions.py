"""What PyTorch takes apart before a graph is lowered."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch._decomp import core_aten_decompositions, get_decompositions

from ._ops import has_lowering

# Beside those that lead to core ATen.
_FURTHER = """
    _adaptive_avg_pool2d _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    adaptive_max_pool2d adaptive_max_pool3d addmv as_strided_copy batch_norm_backward
    cumprod dist grid_sampler_2d linalg_vector_norm narrow_copy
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


def _multi_head_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, embed_dim: int, heads: int,
    qkv_weight: torch.Tensor, qkv_bias: torch.Tensor, out_weight: torch.Tensor,
    out_bias: torch.Tensor, mask: torch.Tensor | None = None, need_weights: bool = True,
    average_attn_weights: bool = True, mask_type: int | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """What nn.MultiheadAttention calls for inference. Its mask hides where it is not 0."""
    q, k, v = (F.linear(*each).unflatten(-1, (heads, embed_dim // heads)).transpose(1, 2)
               for each in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3)))
    scores = q @ k.mT / math.sqrt(embed_dim // heads)
    if mask is not None:
        is_padding = mask_type == 1
        scores = scores.masked_fill((mask[:, None, None] if is_padding else mask) != 0, -math.inf)
    weights = scores.softmax(-1)
    result = F.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, query.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: torch.Tensor, embed_dim: int, heads: int, qkv_weight: torch.Tensor, qkv_bias: torch.Tensor,
    out_weight: torch.Tensor, out_bias: torch.Tensor, use_gelu: bool, norm_first: bool, eps: float,
    scale_1: torch.Tensor, shift_1: torch.Tensor, scale_2: torch.Tensor, shift_2: torch.Tensor,
    up_weight: torch.Tensor, up_bias: torch.Tensor, down_weight: torch.Tensor,
    down_bias: torch.Tensor, mask: torch.Tensor | None = None, mask_type: int | None = None
) -> torch.Tensor:
    """What nn.TransformerEncoderLayer calls for inference."""

    def attend(x: torch.Tensor) -> torch.Tensor:
        return _multi_head_attention(x, x, x, embed_dim, heads, qkv_weight, qkv_bias, out_weight,
                                     out_bias, mask, need_weights=False, mask_type=mask_type)[0]

    def feed_forward(x: torch.Tensor) -> torch.Tensor:
        x = F.linear(x, up_weight, up_bias)
        return F.linear(F.gelu(x) if use_gelu else F.relu(x), down_weight, down_bias)

    for block, scale, shift in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        norm = functools.partial(F.layer_norm, normalized_shape=[embed_dim], weight=scale,
                                 bias=shift, eps=eps)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


def _distances(a: torch.Tensor, b: torch.Tensor, p: float, compute_mode: Any) -> torch.Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, dim=-1)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    table = dict(core_aten_decompositions().items())
    table.update(get_decompositions([getattr(aten, name) for name in _FURTHER]))
    table[aten._scaled_dot_product_flash_attention_for_cpu_backward.default] = _attention_backward
    table[aten._native_multi_head_attention.default] = _multi_head_attention
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    table[aten._cdist_forward.default] = _distances
    # In 16 bits, PyTorch's decomposition of this differs from its kernel by several percent.
    sample_grid = table[aten.grid_sampler_2d.default]
    table[aten.grid_sampler_2d.default] = lambda x, *others: (
        sample_grid(x, *others) if x.dtype == torch.float32 else NotImplemented)
    return {op: function for op, function in table.items() if not has_lowering(str(op))}
