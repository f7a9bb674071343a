"""What planning gives a user: the figures, and the files of the option `out`."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._messages import to_json
from ._options import Options
from ._plan import Plan
from ._processes import run_command


@dataclass(frozen=True)
class GraphPlan:
    """One graph that torch.compile captured. tiling_service.proto explains the keys."""

    # The PlanModelRequest, and its answer.
    request: dict[str, Any] = field(repr=False)
    response: dict[str, Any] = field(repr=False)
    # Each node that has no kernel, and why.
    left_out: list[str]
    # Where its files are, with the option `out`.
    folder: Path | None


@dataclass(frozen=True)
class Report:
    # The call's one graph, or none if it computes nothing.
    graphs: list[GraphPlan]

    @property
    def kernels(self) -> list[dict[str, Any]]:
        return [kernel for graph in self.graphs for kernel in graph.response["kernels"]]

    @property
    def left_out(self) -> list[str]:
        return [node for graph in self.graphs for node in graph.left_out]

    @property
    def microseconds(self) -> float:
        """The kernels' predicted time, which omits what is left out."""
        return sum(float(graph.response["microseconds"]) for graph in self.graphs)

    def __str__(self) -> str:
        launches = "1 launch" if len(self.kernels) == 1 else f"{len(self.kernels)} launches"
        total = f"{launches}, predicted to take {self.microseconds:,.1f} us"
        if not self.left_out:
            return total
        return "\n  ".join([f"{total} without these nodes:", *self.left_out])


def _new_folder(out: Path, kind: str) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        try:
            (out / f"{kind}_{number}").mkdir()
            break
        except FileExistsError:
            continue
    return out / f"{kind}_{number}"


def describe(plan: Plan, kind: str, options: Options) -> GraphPlan | None:
    """Also writes the files. None for a graph of views alone."""
    if plan.request is None:
        return None
    folder = None
    if options.out is not None:
        folder = _new_folder(options.out, kind)
        all_ranges = plan.model.dims.ranges()
        ranges = [f"--range={dim}={all_ranges[dim]['min']}:{all_ranges[dim]['max']}"
                  for dim in plan.request["dims"]]
        run_command(options, ["model", "-", f"--out={folder}", *ranges],
                    to_json("PlanModelRequest", plan.request))
    return GraphPlan(plan.request, plan.response, plan.left_out(), folder)
