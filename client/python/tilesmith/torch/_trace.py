"""What PyTorch's tracing says about each node of a graph, copied while it is still at hand."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node

from ._dims import Binding, Shape, Size, substitute, substitute_all

DTYPES = (
    torch.bool, torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32, torch.uint32,
    torch.int64, torch.uint64, torch.float16, torch.bfloat16, torch.float32,
)
_NUMBER_DTYPES: dict[type, torch.dtype] = {torch.SymInt: torch.int64, torch.SymBool: torch.bool}


@dataclass(frozen=True)
class Layout:
    """A tensor that kernels can read and write."""

    dtype: torch.dtype
    shape: Shape
    strides: Shape
    offset: Size

    def at(self, binding: Binding) -> "Layout":
        return Layout(self.dtype, substitute_all(self.shape, binding),
                      substitute_all(self.strides, binding), substitute(self.offset, binding))


@dataclass(frozen=True)
class Opaque:
    """A value that only PyTorch can hold. `what` completes "it reads" or "it gives"."""

    what: str


def _size(value: Any) -> Size:
    return substitute(value.node.expr, {}) if isinstance(value, torch.SymInt) else value


def _sizes_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return [*value.shape, *value.stride(), value.storage_offset()]
    return [value] if isinstance(value, (int, torch.SymInt)) else []


def op_name(node: Node) -> str:
    """Such as "aten.add.Tensor", or "aten.relu" for a default overload."""
    if isinstance(node.target, torch._ops.OpOverload):
        return str(node.target).removesuffix(".default")
    return str(getattr(node.target, "__name__", node.target))


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class Trace:
    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.nodes: list[Node] = list(module.graph.nodes)
        self.inputs = [node for node in self.nodes if node.op == "placeholder"]
        # PyTorch's ValueRanges for each symbol that the inputs determine.
        self.bounds: dict[Any, Any] = {}
        # For each symbol: an input, a place in its _sizes_in, and the formula that is there.
        self._sources: list[tuple[Any, int, int, Any]] = []
        self._find_symbols()
        # A Layout, a Size, an Opaque, None, or a list of these.
        self.results = {node: self._describe(self._example(node)) for node in self.nodes[:-1]}
        self.is_meta = any(getattr(self._example(node), "is_meta", False) for node in self.nodes)
        # The Python numbers. With dynamic shapes, PyTorch holds floats in 0-d float64 tensors.
        self.numbers: dict[Node, type] = {}
        # Views and numbers, which Python works out from their inputs at no cost.
        self.derived: set[Node] = set()
        for node in self.nodes[:-1]:
            if self._is_number(node):
                self.numbers[node] = type(self._example(node))
            if node.op == "call_function" and (node in self.numbers or self._is_derived(node)):
                self.derived.add(node)

    def constant(self, node: Node) -> Any:
        return operator.attrgetter(str(node.target))(self.module)

    def bind(self, arguments: Sequence[Any]) -> Binding:
        binding: dict[Any, int] = {}
        for symbol, position, place, formula in self._sources:
            size = _sizes_in(arguments[position])[place]
            if formula != symbol:
                size = max(sympy.solve(substitute(formula, binding) - size, symbol))
            binding[symbol] = int(size)
        return binding

    def is_size(self, node: Node) -> bool:
        return isinstance(self.results[node], (int, sympy.Expr))

    def number_dtype(self, node: Node) -> torch.dtype:
        """What a kernel is given one of `numbers` as."""
        return _NUMBER_DTYPES.get(self.numbers[node], torch.float32)

    def roots(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes that own the memory of `nodes`, or from which they are derived."""
        roots: dict[Node, None] = {}
        for node in nodes:
            if self.is_size(node):
                continue
            is_root = node not in self.derived and not mutates(node)
            roots.update(dict.fromkeys([node] if is_root else self.roots(node.all_input_nodes)))
        return list(roots)

    def _example(self, node: Node) -> Any:
        return self.constant(node) if node.op == "get_attr" else node.meta.get("val")

    def _find_symbols(self) -> None:
        sizes = [
            (position, place, size.node)
            for position, node in enumerate(self.inputs)
            for place, size in enumerate(_sizes_in(self._example(node)))
            if isinstance(size, torch.SymInt)
        ]
        # Plain symbols go first, so that a formula is solved only for what no input gives.
        for position, place, size in sorted(sizes, key=lambda each: not each[2].expr.is_Symbol):
            unknown = size.expr.free_symbols - self.bounds.keys()
            if len(unknown) == 1 and size.expr.is_polynomial(*unknown):
                (symbol,) = unknown
                self.bounds[symbol] = size.shape_env.var_to_range[symbol]
                self._sources.append((symbol, position, place, size.expr))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._describe(item) for item in value]
        if value is None:
            return None
        sizes = [_size(size) for size in _sizes_in(value)]
        if any(sympy.sympify(size).free_symbols - self.bounds.keys() for size in sizes):
            return Opaque("a size or a number that depends on a tensor's values")
        if not isinstance(value, torch.Tensor):
            return sizes[0] if sizes else Opaque("a value that is no tensor")
        if value.dtype not in DTYPES:
            return Opaque(f"{value.dtype}, which no kernel takes")
        if value.layout != torch.strided or value.is_neg():
            return Opaque("a tensor that is sparse or lazily negated")
        if value.device.type not in ("cpu", "meta"):
            return Opaque(f"a tensor on {value.device}, and the emulator takes only the CPU's")
        rank = value.dim()
        return Layout(value.dtype, tuple(sizes[:rank]), tuple(sizes[rank:-1]), sizes[-1])

    def _is_number(self, node: Node) -> bool:
        value, inputs = self._example(node), node.all_input_nodes
        if self.is_size(node):
            return True
        if any(each not in self.numbers for each in inputs) or mutates(node):
            return False
        if not isinstance(value, torch.Tensor):
            return isinstance(value, (float, torch.SymFloat, torch.SymInt, torch.SymBool))
        if value.dim() > 0 or torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            return False
        return value.dtype == torch.float64 or bool(inputs)

    def _is_derived(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self.derived
        if isinstance(node.target, torch._ops.OpOverload):
            return bool(node.target.is_view) or op_name(node).startswith("aten.sym_")
        return not isinstance(node.target, torch._ops.HigherOrderOperator)
