"""Builds a model's graph. A Value knows its dtype and shape, and its methods add nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch

from ._dims import Dims, Shape, Size
from ._errors import Unsupported

# A Value, a Python number or a Size.
Operand: TypeAlias = Any

_PREDICATES = {"Equal", "NotEqual", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in zip(*padded))


def wide(dtype: torch.dtype) -> torch.dtype:
    """What PyTorch computes in, to round once at the end."""
    if dtype.is_floating_point:
        return torch.float32
    return torch.int32 if dtype.itemsize < 4 else dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Graph:
    def __init__(self, dims: Dims) -> None:
        self.dims = dims
        self.inputs: list[dict[str, Any]] = []
        self.nodes: list[dict[str, Any]] = []
        # What the next nodes are made from, and what their results are named after.
        self.origin: dict[str, str] = {}
        self.stem = ""

    def shape_fields(self, shape: Shape) -> dict[str, Any]:
        texts = [self.dims.text(size) for size in shape]
        return {"shape": [int(text) if text.isdigit() else -1 for text in texts],
                "dynamic_dims": [text for text in texts if not text.isdigit()]}

    def tensor(self, dtype: torch.dtype, shape: Shape) -> dict[str, Any]:
        return {"dtype": dtype_name(dtype), **self.shape_fields(shape)}

    def input(self, name: str, dtype: torch.dtype, shape: Shape, strides: Shape = ()) -> "Value":
        tensor: dict[str, Any] = {"name": name, **self.tensor(dtype, shape)}
        if any(shape[axis] != 1 and stride != math.prod(shape[axis + 1:])
               for axis, stride in enumerate(strides)):
            tensor["strides"] = [self.dims.text(stride) for stride in strides]
        self.inputs.append(tensor)
        return Value(self, name, dtype, shape)

    def is_dense(self, input: "Value") -> bool:
        return any(each["name"] == input.name and "strides" not in each for each in self.inputs)

    def add_many(
        self, op: str, inputs: Sequence["Value | None"],
        results: Sequence[tuple[torch.dtype, Shape]], /, **attributes: Any
    ) -> list["Value"]:
        for name, value in attributes.items():
            if isinstance(value, Value):
                raise Unsupported(f"its {name} is known only when it runs")
        names = [f"{self.stem}.{len(self.nodes)}" + "'" * place for place in range(len(results))]
        outputs: dict[str, Any] = {"output": names[0]} if len(names) == 1 else {"outputs": names}
        self.nodes.append({
            "op": op,
            "inputs": [each.name if each else "" for each in inputs],
            **outputs,
            **attributes,
            "origin": self.origin,
        })
        return [Value(self, name, dtype, tuple(shape), op, tuple(inputs))
                for name, (dtype, shape) in zip(names, results)]

    def add(
        self, op: str, inputs: Sequence["Value | None"], dtype: torch.dtype, shape: Shape, /,
        **attributes: Any
    ) -> "Value":
        return self.add_many(op, inputs, [(dtype, shape)], **attributes)[0]

    def operand(self, x: Operand, dtype: torch.dtype) -> "Value":
        if isinstance(x, Value):
            return x.to(dtype)
        if isinstance(x, complex):
            raise Unsupported("it reads a complex number")
        if not isinstance(x, (int, float)):
            if self.dims.less(x, 0):
                return (-self.operand(-x, torch.int64)).to(dtype)
            return self.add("Size", [], torch.int64, (), exprs=[self.dims.text(x)]).to(dtype)
        if isinstance(x, float) and not dtype.is_floating_point and not math.isfinite(x):
            raise Unsupported(f"{dtype} cannot hold {x}")
        # PyTorch's own conversion, which rounds a float and wraps an integer.
        exact = torch.float64 if isinstance(x, float) else torch.int64
        number = torch.tensor(x, dtype=exact, device="cpu").to(dtype).item()
        fields = {"value": number} if dtype.is_floating_point else {"int_value": int(number)}
        constant = self.add("Constant", [], dtype, (), to=dtype_name(dtype), **fields)
        constant.number = number
        return constant

    def full(self, shape: Shape, x: Operand, dtype: torch.dtype) -> "Value":
        return self.operand(x, dtype).expand(shape)

    def iota(self, size: Size, trailing: int = 0, dtype: torch.dtype = torch.int64) -> "Value":
        """Counts along an axis that has `trailing` axes of size 1 after it."""
        shape = (size,) + (1,) * trailing
        return self.add("Iota", [], dtype, shape, axis=0, to=dtype_name(dtype),
                        **self.shape_fields(shape))


@dataclass(eq=False)
class Value:
    """In arithmetic, the other operands take the dtype of this one. Any axis may be negative."""

    graph: Graph = field(repr=False)
    name: str
    dtype: torch.dtype
    shape: Shape
    # The node that gives it, unless it is an input.
    op: str = ""
    inputs: tuple["Value | None", ...] = field(default=(), repr=False)
    # A Constant's value.
    number: float | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def _move(self, op: str, shape: Shape, /, **attributes: Any) -> "Value":
        return self.graph.add(op, [self], self.dtype, shape, **attributes)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        if self.number is not None:
            return self.graph.operand(self.number, dtype)
        return self.graph.add("Cast", [self], dtype, self.shape, to=dtype_name(dtype))

    def widened(self) -> "Value":
        return self.to(wide(self.dtype))

    def apply(self, op: str, *others: Operand, **attributes: Any) -> "Value":
        operands = [self, *(self.graph.operand(other, self.dtype) for other in others)]
        dtype = torch.bool if op in _PREDICATES else self.dtype
        shape = broadcast(*(each.shape for each in operands))
        return self.graph.add(op, operands, dtype, shape, **attributes)

    def choose(self, if_true: Operand, if_false: Operand) -> "Value":
        dtype = (if_true if isinstance(if_true, Value) else if_false).dtype
        operands = [self, self.graph.operand(if_true, dtype), self.graph.operand(if_false, dtype)]
        return self.graph.add("Where", operands, dtype, broadcast(*(x.shape for x in operands)))

    def reduce(self, op: str, axes: Sequence[int], keep: bool = False) -> "Value":
        """Over no axes it changes nothing."""
        if not axes:
            return self
        axes = sorted({axis % self.rank for axis in axes})
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(self.shape)
                      if keep or axis not in axes)
        dtype = torch.int64 if op == "ArgMax" else self.dtype
        return self.graph.add(op, [self], dtype, shape, axes=axes, keep_dims=keep)

    def reshape(self, shape: Shape) -> "Value":
        if shape == self.shape:
            return self
        return self._move("Reshape", shape, **self.graph.shape_fields(shape))

    def flatten(self) -> "Value":
        return self.reshape((math.prod(self.shape),))

    def unsqueeze(self, axis: int) -> "Value":
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def expand(self, shape: Shape) -> "Value":
        if shape == self.shape:
            return self
        return self._move("Expand", shape, **self.graph.shape_fields(shape))

    def permute(self, axes: Sequence[int]) -> "Value":
        axes = [axis % self.rank for axis in axes]
        if axes == sorted(axes):
            return self
        return self._move("Transpose", tuple(self.shape[axis] for axis in axes), perm=axes)

    def move_axis(self, source: int, target: int) -> "Value":
        axes = list(range(self.rank))
        axes.insert(target % self.rank, axes.pop(source))
        return self.permute(axes)

    def resized(self, axis: int, size: Size) -> Shape:
        """The shape, with one size replaced."""
        axis %= self.rank
        return (*self.shape[:axis], size, *self.shape[axis + 1:])

    def narrow(self, axis: int, start: Size, length: Size, step: int = 1) -> "Value":
        if start == 0 and length == self.shape[axis]:
            return self
        exprs = [self.graph.dims.text(start), self.graph.dims.text(length)]
        return self._move("Narrow", self.resized(axis, length), axis=axis, exprs=exprs,
                          steps=[step] if step > 1 else [])

    def __add__(self, other: Operand) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("Div", other)

    def __rsub__(self, other: Operand) -> "Value":
        return self.graph.operand(other, self.dtype) - self

    def __rtruediv__(self, other: Operand) -> "Value":
        return self.graph.operand(other, self.dtype) / self

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("Less", other)

    def __gt__(self, other: Operand) -> "Value":
        return self.apply("Greater", other)

    def equals(self, other: Operand) -> "Value":
        return self.apply("Equal", other)

    def __and__(self, other: Operand) -> "Value":
        return self.apply("And" if self.dtype == torch.bool else "BitwiseAnd", other)

    def __or__(self, other: Operand) -> "Value":
        return self.apply("Or" if self.dtype == torch.bool else "BitwiseOr", other)

    def __xor__(self, other: Operand) -> "Value":
        return self.apply("NotEqual" if self.dtype == torch.bool else "BitwiseXor", other)

    def __invert__(self) -> "Value":
        return self.apply("Not") if self.dtype == torch.bool else self ^ -1


def concat(parts: Sequence[Value], axis: int) -> Value:
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    shape = first.resized(axis, sum(part.shape[axis] for part in parts))
    return first.graph.add("Concat", parts, first.dtype, shape, axis=axis)
