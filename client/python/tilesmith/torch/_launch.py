"""One call of a planned graph: its kernels on the emulator, and the rest in PyTorch."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .._client import Values
from ._dims import Binding, substitute
from ._errors import EmulatorError
from ._exprs import evaluate
from ._kernels import Kernel
from ._options import Options
from ._plan import Plan
from ._trace import Layout


def _restrided(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    """The same values, with the strides that the trace expects."""
    if tensor.stride() == layout.strides:
        return tensor
    if all(size == 1 or got == wanted
           for size, got, wanted in zip(layout.shape, tensor.stride(), layout.strides)):
        return tensor.as_strided(layout.shape, layout.strides)
    copy = tensor.new_empty_strided(layout.shape, layout.strides)
    for axis, (size, stride) in enumerate(zip(layout.shape, layout.strides)):
        if stride == 0 and size > 1:
            copy, tensor = copy.narrow(axis, 0, 1), tensor.narrow(axis, 0, 1)
    return copy.copy_(tensor).as_strided(layout.shape, layout.strides)


def _memory_of(view: torch.Tensor) -> bytes:
    """From its first element to its last."""
    if view.numel() == 0:
        return b""
    span = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.stride()))
    return bytes((ctypes.c_char * (span * view.element_size())).from_address(view.data_ptr()))


class Launch:
    def __init__(self, plan: Plan, options: Options, binding: Binding,
                 arguments: Sequence[Any]) -> None:
        self._plan = plan
        self._model = plan.model
        self._trace = plan.model.trace
        self._options = options
        self._binding = binding
        self._dims = plan.model.dims.named(binding)
        self._types = {tensor["name"]: tensor for tensor in plan.response["tensors"]}
        # The model's tensors by name, and the values of the trace's nodes.
        self._tensors: dict[str, torch.Tensor] = {}
        self._values: dict[Node, Any] = dict(zip(self._trace.inputs, arguments))

    def run(self, kernels: Sequence[Kernel]) -> Any:
        """`kernels` has one for each of the plan's."""
        response = self._plan.response
        for place in range(len(kernels) + 1):
            for left_out in response["left_out"]:
                if left_out["before_kernel"] == place:
                    self._run_in_pytorch(left_out)
            if place < len(kernels):
                self._run_kernel(kernels[place], response["kernels"][place])
        for name, (root, order) in self._model.outputs.items():
            axes = [order.index(axis) for axis in range(len(order))]
            self._values[root] = self._as_traced(root, self._tensor(name).permute(axes))
        for name, store in self._model.stores.items():
            stored = self._tensor(self._model.in_place.get(name, name))
            self._values[store] = self._value(store.all_input_nodes[0]).copy_(stored)
        for effect in self._model.effects:
            self._values[effect] = self._value(effect)
        return map_arg(self._trace.nodes[-1].args[0], self._value)

    def _as_traced(self, node: Node, tensor: torch.Tensor) -> torch.Tensor:
        return _restrided(tensor, self._trace.results[node].at(self._binding))

    def _value(self, node: Node) -> Any:
        if node in self._values:
            return self._values[node]
        if self._trace.is_size(node):
            return substitute(self._trace.results[node], self._binding)
        if node.op == "get_attr":
            return self._trace.constant(node)
        arguments, keywords = map_arg((node.args, node.kwargs), self._value)
        function: Any = node.target
        return function(*arguments, **keywords)

    def _shape(self, tensor: Values) -> list[int]:
        exprs = iter(tensor["dynamic_dims"])
        return [size if size >= 0 else evaluate(next(exprs), self._dims)
                for size in tensor["shape"]]

    def _tensor(self, name: str) -> torch.Tensor:
        if name in self._tensors:
            return self._tensors[name]
        node = self._model.inputs.get(name)
        if node is None:
            dtype = getattr(torch, self._types[name]["dtype"])
            tensor = torch.empty(self._shape(self._types[name]), dtype=dtype, device="cpu")
        elif isinstance(self._trace.results[node], Layout):
            tensor = self._as_traced(node, self._value(node))
        else:
            tensor = torch.as_tensor(self._value(node), dtype=self._trace.number_dtype(node))
        self._tensors[name] = tensor
        return tensor

    def _view(self, read: Values) -> torch.Tensor:
        tensor, shape = self._tensor(read["tensor"]), self._shape(read["view"])
        if 0 in shape:
            return tensor.new_empty(shape)
        strides = [evaluate(stride, self._dims) for stride in read["view"]["strides"]]
        strides = strides or [math.prod(shape[axis + 1:]) for axis in range(len(shape))]
        offset = tensor.storage_offset() + evaluate(read["offset"] or "0", self._dims)
        return tensor.as_strided(shape, strides, offset)

    def _run_kernel(self, kernel: Kernel, step: Values) -> None:
        inputs = [_memory_of(self._view(read)) for read in step["reads"]]
        try:
            outputs = kernel.launch(self._options, {**step["request"]["dims"], **self._dims},
                                    inputs)
        except EmulatorError as error:
            ops = dict.fromkeys(f"{each['op']} ({each['name']})" for each in step["origins"])
            raise EmulatorError(f"the kernel for {', '.join(ops)} failed: {error}") from None
        for name, memory in zip(step["writes"], outputs, strict=True):
            tensor = self._tensor(name)
            if len(memory) != tensor.nbytes or not tensor.is_contiguous():
                raise EmulatorError(f"a kernel wrote {len(memory)} B, which do not fill {name}")
            ctypes.memmove(tensor.data_ptr(), memory, len(memory))

    def _run_in_pytorch(self, left_out: Values) -> None:
        node = self._model.owners[left_out["nodes"][0]]
        for read in left_out["reads"]:
            if root := self._model.reads[node].get(read["view"]["name"]):
                self._values[root] = self._as_traced(root, self._view(read).clone())
        result = self._value(node)
        # A view is taken again when it is needed, of the tensor that is then its root.
        if node not in self._trace.derived:
            self._values[node] = result
        results = result if isinstance(result, (list, tuple)) else [result]
        for name, tensor in zip(self._model.writes[node], results):
            if name is not None and name in left_out["writes"]:
                self._tensor(name).copy_(tensor)
