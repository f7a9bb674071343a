"""Writes a traced graph as one model for PlanModel.

A node with no lowering becomes an External node, which keeps its place among the kernels and which
PyTorch runs. Results that are views stay out of the model: it gives the tensor that owns their
memory, and Python takes the views of that, so that strides and aliases are as PyTorch expects.
"""

import operator
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ._dims import Dims, substitute
from ._errors import Unsupported
from ._graph import Graph, Value
from ._ops import Site, lower_call
from ._trace import Layout, Opaque, Trace, mutates, op_name

_CHECKS = ("aten._assert_scalar", "aten._assert_tensor_metadata", "aten.sym_constrain_range")


def _place_of(node: Node) -> str:
    """The node's name, after the path of the module that it came from."""
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    path = list(modules.values())[-1][0].partition(".")[2] if modules else ""
    return f"{path[-100:]}/{node.name}" if path else str(node.name)


def _item_of(getitem: Node) -> tuple[Node, int]:
    return cast(tuple[Node, int], getitem.args)


def _leaves(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


class Model:
    """The graph for PlanModel, and how its names map back to the trace's nodes."""

    def __init__(self, trace: Trace, dims: Dims, refused: Mapping[Node, str]) -> None:
        """`refused` has the reason for each node whose lowering the daemon would not take."""
        self.trace = trace
        self.dims = dims
        self._graph = Graph(dims)
        self._values: dict[Node, Any] = {}

        # The trace's node for each of the model's nodes, and for each of its inputs by name.
        self.owners: list[Node] = []
        self.inputs: dict[str, Node] = {}
        # For each External: the roots of its arguments, by the names that it reads. And the names
        # of its results, with None for one that is opaque.
        self.reads: dict[Node, dict[str, Node]] = {}
        self.writes: dict[Node, list[str | None]] = {}
        # By name: each output's root, and its axes in the order that they have in memory.
        self.outputs: dict[str, tuple[Node, list[int]]] = {}
        # By name: the copy_ that stores each other output in an input.
        self.stores: dict[str, Node] = {}
        self.in_place: dict[str, str] = {}
        # Checks and mutations that Python runs after the kernels.
        self.effects: list[Node] = []

        read = self._read_by_kernels()
        for node in trace.nodes[:-1]:
            if op_name(node).startswith(_CHECKS) or mutates(node):
                self._add_effect(node)
            elif node.op == "call_function" and node in read and node not in trace.numbers:
                self._add_call(node, refused.get(node))
        for root in trace.roots([*trace.nodes[-1].all_input_nodes, *self.effects]):
            self._add_output(root)

    def graph(self) -> dict[str, Any] | None:
        """None if there is nothing to compute."""
        nodes = self._graph.nodes
        if not nodes:
            return None
        # A graph needs an output, even if all that it gives is opaque.
        outputs = [*self.outputs, *self.stores] or [
            node.get("output") or node["outputs"][0] for node in nodes if node["op"] == "External"
        ]
        return {"inputs": self._graph.inputs, "nodes": nodes, "outputs": outputs,
                "in_place": self.in_place}

    def _read_by_kernels(self) -> set[Node]:
        read: set[Node] = set()
        for node in reversed(self.trace.nodes[:-1]):
            if node not in self.trace.derived or any(user in read for user in node.users):
                read.add(node)
        return read

    def _result(self, node: Node) -> Any:
        def fixed(result: Any) -> Any:
            if isinstance(result, list):
                return [fixed(each) for each in result]
            if isinstance(result, Layout):
                return result.at(self.dims.fixed)
            return substitute(result, self.dims.fixed)

        return fixed(self.trace.results[node])

    def _begin(self, node: Node) -> None:
        self._graph.origin = {"op": op_name(node), "name": _place_of(node)}
        self._graph.stem = node.name

    def _end(self, node: Node) -> None:
        self.owners += [node] * (len(self._graph.nodes) - len(self.owners))

    def _argument(self, node: Node) -> Any:
        result = self._result(node)
        if self.trace.is_size(node):
            return result
        if isinstance(result, Opaque) and node not in self.trace.numbers:
            raise Unsupported(f"it reads {result.what}")
        if node.op == "get_attr" and isinstance(result, Layout) and not result.shape:
            if not (constant := self.trace.constant(node)).is_meta:
                return self._graph.operand(constant.item(), result.dtype)
        if node not in self._values:
            self._values[node] = self._add_input(node, result)
        return self._values[node]

    def _add_input(self, node: Node, result: Any) -> Value:
        self.inputs[node.name] = node
        if isinstance(result, Layout):
            return self._graph.input(node.name, result.dtype, result.shape, result.strides)
        return self._graph.input(node.name, self.trace.number_dtype(node), ())

    def _add_call(self, node: Node, refusal: str | None) -> None:
        results = self._result(node)
        if node.target is operator.getitem:
            source, place = _item_of(node)
            if isinstance(self._values.get(source), list):
                self._values[node] = self._values[source][place]
            return
        if node in self.trace.derived and isinstance(results, Opaque):
            return
        self._begin(node)
        try:
            if refusal:
                raise Unsupported(refusal)
            self._values[node] = self._lower(node, results)
        except Unsupported as reason:
            del self._graph.nodes[len(self.owners):]
            self._values[node] = self._add_external(node, results, str(reason))
        self._end(node)

    def _lower(self, node: Node, results: Any) -> Any:
        layouts = _leaves(results)
        used = {0}
        if isinstance(results, list):
            used = {_item_of(user)[1] for user in node.users if user.target is operator.getitem}
        for result in layouts:
            if isinstance(result, Opaque):
                raise Unsupported(f"it gives {result.what}")
        site = Site(self._graph, layouts, used, lambda: self._memory_of(node))
        arguments, keywords = map_arg((node.args, node.kwargs), self._argument)
        lowered = _leaves(lower_call(op_name(node), site, arguments, keywords))
        values: list[Value | None] = [None] * len(layouts)
        for place in used:
            if layouts[place] is not None:
                values[place] = self._conform(lowered[place], layouts[place])
        return values if isinstance(results, list) else values[0]

    def _conform(self, value: Value | None, layout: Layout) -> Value:
        if value is None:
            raise Unsupported("only its first result has a lowering")
        got, wanted = (list(map(self.dims.present, x)) for x in (value.shape, layout.shape))
        if got != wanted:
            raise Unsupported(f"its lowering gives the shape {got}, and PyTorch's is {wanted}")
        return value.to(layout.dtype).reshape(layout.shape)

    def _memory_order(self, layout: Layout) -> list[int]:
        """Axes of size 1 keep their places, since their strides mean nothing."""
        long = [axis for axis, size in enumerate(layout.shape) if size != 1]
        moved = iter(sorted(long, key=lambda axis: -self.dims.present(layout.strides[axis])))
        return [next(moved) if axis in long else axis for axis in range(len(layout.shape))]

    def _memory_of(self, view: Node) -> tuple[Value, Layout]:
        (root,) = self.trace.roots(view.all_input_nodes[:1])
        value, layout = self._argument(root), self._result(root)
        order = self._memory_order(layout)
        pitch = 1
        for axis in reversed(order):
            if layout.shape[axis] != 1 and layout.strides[axis] != pitch:
                raise Unsupported("it views the memory of a tensor that has gaps or overlaps")
            pitch *= layout.shape[axis]
        return value.permute(order), layout

    def _add_external(self, node: Node, results: Any, reason: str) -> Any:
        inputs = []
        self.reads[node] = {}
        for root in self.trace.roots(node.all_input_nodes):
            # What is opaque never enters the model, but its place in the order must.
            if root in self._values or isinstance(self.trace.results[root], Layout):
                value = self._values.get(root) or self._argument(root)
                inputs += [each for each in _leaves(value) if each]
                if self._is_computed(root):
                    self.reads[node][value.name] = root
        layouts = _leaves(results) or [None]
        types = [(x.dtype, x.shape) if isinstance(x, Layout) else (torch.bool, ()) for x in layouts]
        values = self._graph.add_many("External", inputs, types, reason=reason,
                                      results=[self._graph.tensor(*each) for each in types])
        self.writes[node] = [value.name if isinstance(layout, Layout) else None
                             for value, layout in zip(values, layouts)]
        return values if isinstance(results, list) else values[0]

    def _is_computed(self, root: Node) -> bool:
        """Whether it comes from kernels, and not from the caller or from PyTorch."""
        source = root
        while source.target is operator.getitem:
            source = _item_of(source)[0]
        return (source.op == "call_function" and source not in self.writes
                and isinstance(self.trace.results[root], Layout))

    def _add_copy(self, node: Node, value: Value) -> str:
        name = self._graph.add("Identity", [value], value.dtype, value.shape).name
        self._end(node)
        return name

    def _add_output(self, root: Node) -> None:
        if self._is_computed(root):
            self._begin(_item_of(root)[0] if root.target is operator.getitem else root)
            order = self._memory_order(self._result(root))
            self.outputs[self._add_copy(root, self._values[root].permute(order))] = (root, order)

    def _add_effect(self, node: Node) -> None:
        inputs = node.all_input_nodes
        is_store = op_name(node) == "aten.copy_" and inputs[0].op == "placeholder"
        if not is_store or not all(isinstance(self._result(each), Layout) for each in inputs):
            if op_name(node) != "aten._assert_tensor_metadata":
                self.effects.append(node)
            return
        self._begin(node)
        target, source = cast(list[Value], map_arg(node.args[:2], self._argument))
        self._values[node] = source.to(target.dtype).expand(target.shape)
        name = self._add_copy(node, self._values[node])
        self.stores[name] = node
        if self._graph.is_dense(target):
            self.in_place[name] = target.name
