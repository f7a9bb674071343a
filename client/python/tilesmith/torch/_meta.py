"""Makes a model on the meta device trace as it would on the CPU."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._decomp import global_decomposition_table
from torch.overrides import TorchFunctionMode

_SDPA = torch.nn.functional.scaled_dot_product_attention


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor,
               attn_mask: torch.Tensor | None = None, dropout_p: float = 0, is_causal: bool = False,
               scale: float | None = None, enable_gqa: bool = False) -> Any:
    """PyTorch would spell it out in float32."""
    is_fused = (
        query.is_meta and dropout_p == 0 and query.dim() == 4 and key.shape == value.shape
        and key.dim() == 4 and (query.shape[0], query.shape[3]) == (key.shape[0], key.shape[3])
        and not (attn_mask is not None and attn_mask.requires_grad)
    )
    if not is_fused:
        return _SDPA(query, key, value, attn_mask, dropout_p, is_causal, scale=scale,
                     enable_gqa=enable_gqa)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(query.dtype)
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, is_causal=is_causal, attn_mask=attn_mask, scale=scale)[0]


def _tensor(data: Any, *, device: Any = None, **settings: Any) -> Any:
    """Dynamo cannot trace a torch.tensor that is made on the meta device."""
    if device is None or torch.device(device).type != "meta" or isinstance(data, torch.Tensor):
        return torch.tensor(data, device=device, **settings)
    return torch.tensor(data, device="cpu", **settings).to(device)


def _dispatch(mode: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    if function is torch.Tensor.backward:  # Dynamo traces it only when it is called as a method.
        return args[0].backward(*args[1:], **(kwargs or {}))
    chosen = _attention if function is _SDPA else _tensor if function is torch.tensor else function
    return chosen(*args, **(kwargs or {}))


class MetaAsCpu(TorchFunctionMode):
    """For the calls that Dynamo sees."""

    __torch_function__ = _dispatch


def inner_attention_as_on_cpu() -> AbstractContextManager[Any]:
    """For AOTAutograd, which also traces PyTorch's own multi_head_attention_forward."""
    return mock.patch.object(torch.nn.functional, "scaled_dot_product_attention", _attention)


@contextmanager
def gradients_as_on_cpu() -> Iterator[None]:
    """A composite op, such as nll_loss, gets its gradient from the ops that it calls.

    If it also has a meta kernel in Python, PyTorch traces that instead, and the backward pass
    silently ends there.
    """
    composite = DispatchKey.CompositeImplicitAutograd
    with ExitStack() as stack:
        for op in {op for table in global_decomposition_table.values() for op in table}:
            if (isinstance(op, torch._ops.OpOverload) and DispatchKey.Meta in op.py_kernels
                    and op.has_kernel_for_dispatch_key(composite)
                    and not op.has_kernel_for_dispatch_key(DispatchKey.Autograd)):
                kernel = {DispatchKey.AutogradMeta: op.py_kernels.get(composite, composite)}
                stack.enter_context(mock.patch.dict(op.py_kernels, kernel))
                op._dispatch_cache.clear()
                stack.callback(op._dispatch_cache.clear)
        yield
