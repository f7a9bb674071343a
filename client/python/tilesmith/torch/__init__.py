"""A torch.compile back end. Importing this module registers it.

    model = torch.compile(model, backend="tilesmith", options={"strict": True})

It runs the generated Ascend C kernels on Tilesmith's emulator, on CPU tensors. That is a check of
the kernels, and is far slower than PyTorch. Nothing runs on an NPU.

A graph passes through these modules in turn:

    _backend   has AOTAutograd turn it into functional ATen, with _decompositions
    _trace     notes each node's dtype, shape and strides
    _lower     writes it as a model for PlanModel, with the lowerings in _ops
    _plan      has the daemon cut the model into kernels
    _kernels   generates, compiles and caches each kernel
    _launch    runs the kernels and the left-out nodes in order
"""

from ._backend import plan
from ._errors import EmulatorError, LeftOutError, LeftOutWarning
from ._report import GraphPlan, Report

__all__ = ["EmulatorError", "GraphPlan", "LeftOutError", "LeftOutWarning", "Report", "plan"]
