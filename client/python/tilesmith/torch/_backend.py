"""The two ways in: torch.compile's back end, and `plan`."""

import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

from ._decompositions import decompositions
from ._kernels import Kernel, compile_missing, generate
from ._launch import Launch
from ._meta import MetaAsCpu, inner_attention_as_on_cpu
from ._options import Options, read_options
from ._plan import Plan, make_plan
from ._report import GraphPlan, Report, describe
from ._trace import Trace

# During `plan`: its options, and the graphs so far.
_planning: contextvars.ContextVar[tuple[Options, list[GraphPlan]]] = contextvars.ContextVar("plan")


class _Runner:
    """Runs one graph. It is planned at its first call, when the sizes are known."""

    def __init__(self, module: GraphModule, kind: str, options: Options) -> None:
        self._trace = Trace(module)
        self._kind = kind
        self._options = options
        self._ready: list[tuple[Plan, list[Kernel]]] = []
        self._lock = threading.Lock()

    def run(self, *arguments: Any) -> Any:
        if self._trace.is_meta:
            raise RuntimeError("meta tensors have no values to run on; use tilesmith.torch.plan")
        binding = self._trace.bind(arguments)
        with self._lock:
            ready = next((each for each in self._ready if each[0].admits(binding)), None)
            plan, kernels = ready or self._prepare(make_plan(self._trace, binding, self._options))
            compile_missing(self._options, kernels)
        with torch.no_grad():
            return Launch(plan, self._options, binding, arguments).run(kernels)

    def _prepare(self, plan: Plan) -> tuple[Plan, list[Kernel]]:
        describe(plan, self._kind, self._options)
        plan.report_left_out(self._options)
        requests = [kernel["request"] for kernel in plan.response["kernels"]]
        self._ready.append((plan, generate(self._options, requests, plan.model.dims.ranges())))
        return self._ready[-1]


def _planner(module: GraphModule, kind: str) -> Callable[..., Any]:
    trace = Trace(module)

    def plan_and_run(*arguments: Any) -> Any:
        # A backward pass may come after `plan` has returned.
        if planning := _planning.get(None):
            options, graphs = planning
            planned = make_plan(trace, trace.bind(arguments), options)
            graphs.extend(filter(None, [describe(planned, kind, options)]))
            if options.strict:
                planned.report_left_out(options)
        return module(*arguments)

    return plan_and_run


def _through_aten(module: GraphModule, examples: Sequence[Any],
                  make: Callable[[GraphModule, str], Callable[..., Any]]) -> Any:
    def compiler(kind: str, graph: GraphModule, examples: Sequence[Any]) -> Any:
        return make_boxed_func(make(graph, kind))

    return aot_autograd(
        fw_compiler=functools.partial(compiler, "forward"),
        bw_compiler=functools.partial(compiler, "backward"),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, examples)


def _compile(module: GraphModule, examples: Sequence[Any], *,
             options: Mapping[str, Any] | None = None, mode: str | None = None) -> Any:
    """`mode` chooses how Inductor tunes, and means nothing here."""
    settings = read_options(options)
    return _through_aten(module, examples, lambda graph, kind: _Runner(graph, kind, settings).run)


def _compile_for_plan(module: GraphModule, examples: Sequence[Any]) -> Any:
    with inner_attention_as_on_cpu():
        return _through_aten(module, examples, _planner)


torch._dynamo.register_backend(_compile, name="tilesmith")


def plan(model: Callable[..., Any], /, *arguments: Any, options: Mapping[str, Any] | None = None,
         **keywords: Any) -> Report:
    """Plans the kernels of `model(*arguments, **keywords)`, and runs none.

    PyTorch does make that call, so give it meta tensors: a model then needs no weights. `options`
    are the back end's. To plan a backward pass, pass a function that calls `backward`.
    """
    graphs: list[GraphPlan] = []
    token = _planning.set((read_options(options), graphs))
    try:
        # Past these limits Dynamo would run a frame itself, and the report would lack it.
        limits = {"recompile_limit": sys.maxsize, "accumulated_recompile_limit": sys.maxsize}
        with torch._dynamo.config.patch(limits), MetaAsCpu():
            torch.compile(model, backend=_compile_for_plan, dynamic=False)(*arguments, **keywords)
    finally:
        _planning.reset(token)
    return Report(graphs)
