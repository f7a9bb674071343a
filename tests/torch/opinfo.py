"""Runs PyTorch's own OpInfo samples through the back end, and compares with eager PyTorch.

An operator is `right` if kernels gave every sample's result, a `view` if it needed no kernel, and
`left out` if the back end named a node that it has no kernel for. It is `not traced` if PyTorch's
own aot_eager back end does not give eager's result either, as for a random operator. Anything else
is `wrong`, and makes the exit code 1.

Some of eager's 16-bit kernels round or overflow after each step, so a 16-bit result is also right
if it is eager's in float32.
"""

import argparse
import collections
import logging
import random
import sys
import types
import unittest
import warnings
from unittest import mock

import tilesmith.torch
import torch
from support import compiled
from tilesmith.torch._kernels import Kernel
from torch.utils import _pytree as pytree

# PyTorch's test library needs only this of a package that is not always there.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
from torch.testing._internal import common_methods_invocations as library  # noqa: E402

# Dynamo cannot trace the library's wrapper that seeds a call, and outcome_of does that instead.
library.wrapper_set_seed = lambda op, *arguments, **keywords: op(*arguments, **keywords)

# Their results are whatever the memory held.
UNSPECIFIED = ("empty", "new_empty")
# Any order is right among equal values, so only the values are compared.
UNSTABLE = ("topk",)
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
MAX_ELEMENTS = 20_000
SEVERITY = ("not traced", "view", "right", "left out", "wrong")


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def outcome_of(op, function, sample, backward):
    """The results, and then the gradients."""
    torch.manual_seed(0)
    results = function(sample.input, *sample.args, **sample.kwargs)
    results = results[0] if op.name in UNSTABLE else results
    outputs = [x for x in tensors_in(results) if x.requires_grad]
    inputs = [x for x in tensors_in((sample.input, sample.args, sample.kwargs)) if x.requires_grad]
    if not (backward and outputs and inputs):
        return results, ()
    weights = [torch.randn(x.shape).to(x.dtype) for x in outputs]
    return results, torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def in_float32(x):
    is_narrow = isinstance(x, torch.Tensor) and x.dtype in (torch.float16, torch.bfloat16)
    return x.float() if is_narrow else x


def like(x, other):
    return x.to(other.dtype) if isinstance(other, torch.Tensor) else x


def assert_same(outcome, expected, tolerance):
    for got, wanted in zip(pytree.tree_leaves(outcome), pytree.tree_leaves(expected), strict=True):
        is_exact = isinstance(wanted, torch.Tensor) and not wanted.is_floating_point()
        allowed = 0 if is_exact else tolerance
        torch.testing.assert_close(got, wanted, rtol=allowed, atol=allowed, equal_nan=True)


def judge(op, sample, dtype, flags):
    def function(*arguments, **keywords):
        return op.op(*arguments, **keywords)

    def compare(candidate):
        torch._dynamo.reset()
        tolerance = TOLERANCES.get(dtype, TOLERANCES[torch.float32])
        outcome = outcome_of(op, candidate, sample, flags.backward)
        try:
            assert_same(outcome, expected, tolerance)
        except AssertionError:
            wide = outcome_of(op, function, sample.transform(in_float32), flags.backward)
            assert_same(outcome, pytree.tree_map(like, wide, expected), tolerance)

    try:
        expected = outcome_of(op, function, sample, flags.backward)
    except Exception as error:
        return "not traced", repr(error)
    with mock.patch.object(Kernel, "launch", autospec=True, side_effect=Kernel.launch) as launch:
        try:
            compare(compiled(function, dynamic=flags.dynamic, soc=flags.soc))
            return "right" if launch.called else "view", ""
        except tilesmith.torch.LeftOutError as error:
            return "left out", str(error).splitlines()[1].strip()
        except Exception as error:
            failure = error
    try:
        compare(torch.compile(function, backend="aot_eager", dynamic=flags.dynamic, fullgraph=True))
    except Exception as error:
        return "not traced", repr(error)
    return "wrong", f"{failure!r} on {sample.summary()}"


def judge_operator(op, dtype, flags):
    """Its worst verdict on a seeded choice of its samples."""
    torch.manual_seed(flags.seed)
    samples = [
        sample for sample in op.sample_inputs("cpu", dtype, requires_grad=flags.backward)
        if all(x.numel() <= MAX_ELEMENTS for x in tensors_in((sample.input, sample.args)))
    ]
    random.Random(f"{flags.seed} {op.full_name}").shuffle(samples)
    # Scalars and empty tensors are many, and an operator must not pass on those alone.
    large = [each for each in samples if any(x.numel() > 1 for x in tensors_in(each.input))]
    samples.sort(key=lambda sample: not large or sample is not large[0])
    verdicts = [judge(op, sample, dtype, flags) for sample in samples[:flags.samples]]
    return max(verdicts, key=lambda verdict: SEVERITY.index(verdict[0]),
               default=("not traced", "it has no sample"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="operators; all by default")
    parser.add_argument("--operators", type=int, help="try only a seeded choice of this many")
    parser.add_argument("--samples", type=int, default=3, help="the most for each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dtypes", nargs="+", default=["float32"],
                        help="each operator takes a seeded one of these, of those that it has")
    parser.add_argument("--soc", default="Ascend910B2")
    parser.add_argument("--dynamic", action="store_true", help="make every size symbolic")
    parser.add_argument("--backward", action="store_true", help="compare gradients too")
    parser.add_argument("--least_right", type=int, default=0, help="fail if fewer are right")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)

    ops = [op for op in library.op_db if not op.name.startswith(UNSPECIFIED)
           and (op.full_name in flags.names or not flags.names)
           and (op.supports_autograd or not flags.backward)]
    if flags.operators:
        ops = random.Random(flags.seed).sample(ops, flags.operators)
    counts = collections.Counter()
    for op in ops:
        dtypes = [getattr(torch, name) for name in flags.dtypes]
        if dtypes := [dtype for dtype in dtypes if op.supports_dtype(dtype, "cpu")]:
            dtype = random.Random(f"{flags.seed} {op.full_name}").choice(dtypes)
            verdict, why = judge_operator(op, dtype, flags)
            counts[verdict] += 1
            why = why if verdict == "wrong" else why[:120]
            print(f"{verdict:10} {op.full_name} {dtype} {why}".rstrip(), flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in SEVERITY))
    return 1 if counts["wrong"] or counts["right"] < flags.least_right else 0


if __name__ == "__main__":
    sys.exit(main())
