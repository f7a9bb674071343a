"""A lowering takes a Site, and then the op's own arguments with a Value for each tensor.

It returns a Value, or a list of them for an op with several results, or raises Unsupported. Its
caller casts each result to the dtype that PyTorch gives it.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .._dims import Dims, Shape
from .._errors import Unsupported
from .._graph import Graph, Value
from .._trace import Layout

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])
_LOWERINGS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Site:
    """The node that is being lowered."""

    graph: Graph
    results: Sequence[Layout]
    # The places of the results that something reads.
    used: set[int]
    # For a view: the tensor that owns its memory, with its axes in memory's order, and its layout.
    memory: Callable[[], tuple[Value, Layout]]

    @property
    def dims(self) -> Dims:
        return self.graph.dims

    @property
    def dtype(self) -> torch.dtype:
        return self.results[0].dtype

    @property
    def shape(self) -> Shape:
        return self.results[0].shape


def lowers(*names: str) -> Callable[[_Lowering], _Lowering]:
    """A name is an op's, for all its overloads, or one overload's. "aten." may be left out."""

    def register(lowering: _Lowering) -> _Lowering:
        for name in names:
            _LOWERINGS[name if name.startswith(("prims.", "transformers.")) else f"aten.{name}"] = (
                lowering
            )
        return lowering

    return register


def _find(name: str) -> Callable[..., Any] | None:
    return _LOWERINGS.get(name) or _LOWERINGS.get(".".join(name.split(".")[:2]))


def has_lowering(name: str) -> bool:
    return _find(name) is not None


def lower_call(name: str, site: Site, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    lowering = _find(name)
    if lowering is None:
        raise Unsupported("it has no lowering")
    try:
        inspect.signature(lowering).bind(site, *arguments, **keywords)
    except TypeError:
        raise Unsupported("this overload has no lowering") from None
    return lowering(site, *arguments, **keywords)
