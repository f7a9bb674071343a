"""Lowers a trace and has the daemon plan it."""

import warnings
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from .._errors import TilesmithError
from ._dims import Binding, Dims, MustBeStatic
from ._errors import LeftOutError, LeftOutWarning
from ._exprs import evaluate
from ._lower import Model
from ._options import Options
from ._processes import connect
from ._trace import Trace

_NOTHING: dict[str, Any] = {"kernels": [], "left_out": [], "tensors": [], "conditions": [],
                            "microseconds": 0.0, "unfused_microseconds": 0.0}


@dataclass(frozen=True)
class Plan:
    model: Model
    # A PlanModelRequest, or None for a graph of views alone; and its answer.
    request: dict[str, Any] | None
    response: dict[str, Any]

    def admits(self, binding: Binding) -> bool:
        dims = self.model.dims.named(binding)
        return self.model.dims.admits(binding) and all(
            evaluate(condition, dims) for condition in self.response["conditions"])

    def left_out(self) -> list[str]:
        return [f"{each['origin']['op']} ({each['origin']['name']}): {each['why']['problem']}"
                for each in self.response["left_out"]]

    def report_left_out(self, options: Options) -> None:
        if not self.response["left_out"]:
            return
        nodes = "".join(f"\n  {line}" for line in self.left_out())
        if options.strict:
            raise LeftOutError(f"Tilesmith has no kernel for these nodes; without `strict`, "
                               f"PyTorch would run them:{nodes}")
        warnings.warn(f"Tilesmith has no kernel for these nodes, so PyTorch runs them:{nodes}",
                      LeftOutWarning, stacklevel=2)


def make_plan(trace: Trace, binding: Binding, options: Options) -> Plan:
    """PyTorch can run only whole nodes. So if the daemon refuses a part of one, it is asked again,
    with that node as an External."""
    dims = Dims(trace.bounds, binding)
    refused: dict[Node, str] = {}
    while True:
        try:
            model = Model(trace, dims, refused)
        except MustBeStatic:
            continue
        if (graph := model.graph()) is None:
            return Plan(model, None, _NOTHING)
        sizes = dims.named(binding)
        try:
            with connect(options) as client:
                response = client.plan_model(options.soc, graph, sizes)
            problems = [(each["nodes"][0], each["why"]["problem"]) for each in response["left_out"]]
        except TilesmithError as error:
            if error.node is None or model.owners[error.node] in model.writes:
                raise
            problems = [(error.node, error.problem)]
        news = {model.owners[node]: problem for node, problem in problems
                if model.owners[node] not in model.writes}
        if not news:
            request = {"platform": {"soc": options.soc}, "graph": graph, "dims": sizes}
            return Plan(model, request, response)
        if news.keys() <= refused.keys():
            raise RuntimeError(f"Tilesmith cannot plan the graph: {'; '.join(news.values())}")
        refused.update(news)
