"""The two ways in: torch.compile's back end, and `plan`."""

import functools
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from ._decompositions import decompositions
from ._errors import LeftOutError
from ._kernels import Kernel, compile_missing, generate
from ._launch import Launch
from ._meta import MetaAsCpu, gradients_as_on_cpu, inner_attention_as_on_cpu
from ._options import Options, read_options
from ._plan import Plan, make_plan
from ._report import Report, describe
from ._trace import Trace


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


torch._dynamo.register_backend(_compile, name="tilesmith")


class _Captured(Exception):
    """Ends the call where its graph would start, so that it changes no cache and no gradient."""

    def __init__(self, module: GraphModule, kind: str, *arguments: Any) -> None:
        self.module, self.kind, self.arguments = module, kind, arguments


def _capture(module: GraphModule, examples: Sequence[Any]) -> Any:
    def stop(graph: GraphModule, kind: str, *arguments: Any) -> None:
        raise _Captured(graph, kind, *arguments)

    with inner_attention_as_on_cpu():
        return _through_aten(module, examples,
                             lambda graph, kind: functools.partial(stop, graph, kind))


def _call(model: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    if not torch.compiler.is_compiling():
        raise LeftOutError("plan needs torch.compile, which is turned off")
    # Dynamo refuses to return a loss that is still tied to a finished backward pass.
    return [each.detach() if isinstance(each, torch.Tensor) else each
            for each in tree_leaves(model(*arguments, **keywords))]


def plan(model: Callable[..., Any], /, *arguments: Any, options: Mapping[str, Any] | None = None,
         **keywords: Any) -> Report:
    """Plans the kernels of `model(*arguments, **keywords)`, which is traced and not run.

    With meta tensors, a model needs no weights. `options` are the back end's. To plan a backward
    pass, pass a function that calls `backward`. Raises LeftOutError unless the call is one graph.
    """
    settings = read_options(options)
    # Dynamo keeps what it has compiled or given up on with the code object, so take a new one.
    call = types.FunctionType(_call.__code__.replace(), globals())
    try:
        with (torch._dynamo.config.patch(trace_autograd_ops=True), gradients_as_on_cpu(),
              MetaAsCpu()):
            torch.compile(call, backend=_capture, dynamic=False, fullgraph=True)(
                model, arguments, keywords)
    except (torch._dynamo.exc.Unsupported, torch._dynamo.exc.UserError) as error:
        raise LeftOutError(
            "plan needs a call that torch.compile captures as one graph. Remove the graph break, "
            f"or plan the parts on each side of it. PyTorch says:\n{error}") from error
    except _Captured as captured:
        trace = Trace(captured.module)
        planned = make_plan(trace, trace.bind(captured.arguments), settings)
        graph = describe(planned, captured.kind, settings)
        if settings.strict:
            planned.report_left_out(settings)
        return Report([graph] if graph else [])
    return Report([])  # The call computes nothing.
