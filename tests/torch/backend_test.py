"""The back end's options, its processes, and what it does with views, sizes and left-out nodes."""

import json
import math
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import harness
import numpy
import tilesmith
import torch
import torch.nn.functional as F
from support import TestCase, compiled
from tilesmith.torch import EmulatorError, LeftOutError, LeftOutWarning, _exprs


def calls_to(method):
    original = getattr(tilesmith.Client, method)
    return mock.patch.object(tilesmith.Client, method, autospec=True, side_effect=original)


class ValuesTest(TestCase):
    def check(self, function, *inputs, dynamic=None):
        torch.testing.assert_close(compiled(function, dynamic)(*inputs), function(*inputs),
                                   check_stride=True, equal_nan=True)

    def test_strided_inputs_give_the_strides_that_eager_does(self):
        def function(a, b, c):
            return a + b * c, (a.T * 2)[1:, ::2]

        for dynamic in (False, True):
            self.check(function, torch.randn(9, 5).T, torch.randn(12, 30)[2:7, 3:21:2],
                       torch.randn(9).expand(5, 9), dynamic=dynamic)

    def test_views_alias_as_in_eager(self):
        def function(x):
            y = x.sin()
            return x[1], y, y.T, x.clone()

        x = torch.randn(3, 4)
        row, y, turned, copy = compiled(function)(x)
        self.assertEqual(row.data_ptr(), x[1].data_ptr())
        self.assertEqual(turned.data_ptr(), y.data_ptr())
        self.assertNotEqual(copy.data_ptr(), x.data_ptr())
        torch.testing.assert_close(copy, x)

    def test_inputs_are_mutated_after_their_old_values_are_read(self):
        def function(cache, places, rows, strided):
            before = cache.sum(1)
            cache[:, places] = rows
            strided.mul_(2)
            return before, cache.sum(1)

        ours = [torch.randn(2, 6, 8), torch.tensor([4, -5]), torch.randn(2, 2, 8),
                torch.randn(3, 4).T]
        theirs = [x.clone() for x in ours]
        torch.testing.assert_close((compiled(function)(*ours), ours), (function(*theirs), theirs))

    def test_functions_keep_their_accuracy_at_the_edges(self):
        sizes = [0, 1e-20, 1e-4, 0.3, 0.499, 0.501, 0.999, 1, 1.001, 7, 88.9, 1e7, 1e30, math.inf]
        x = torch.tensor([*sizes, *(-size for size in sizes[1:]), -0.0, math.nan])

        def function(x):
            names = "expm1 log1p sinh cosh asinh acosh atanh atan asin acos log2 log10 sign trunc"
            return ([getattr(torch, name)(x) for name in names.split()],
                    x.atan2(x[:, None]), x.hypot(x[:, None]))

        torch.testing.assert_close(compiled(function)(x), function(x), rtol=2e-6, atol=1e-37,
                                   equal_nan=True)

    def test_tan_is_accurate_near_its_poles_and_zeros(self):
        x = (torch.arange(-400, 400).double() * math.pi / 4).float()
        torch.testing.assert_close(compiled(lambda x: x.tan())(x), x.double().tan().float(),
                                   rtol=1e-5, atol=0)

    def test_a_scalar_is_not_rounded_to_16_bits(self):
        x = torch.randn(500).bfloat16()
        self.assertTrue(torch.equal(compiled(lambda x: x * 1.003)(x), x * 1.003))

    def test_a_dynamic_sort_is_stable_and_puts_nan_last(self):
        x = torch.tensor([[2, math.nan, 1, 2, -math.inf, math.nan, 1]] * 2)
        self.check(lambda x: (x.sort(stable=True), x.sort(stable=True, descending=True)), x,
                   dynamic=True)

    def test_gradients_of_a_convolutional_block(self):
        def function(x, weight, bias):
            y = F.conv2d(x, weight, bias, stride=2, padding=1, groups=2)
            y = F.batch_norm(y, None, None, training=True)
            y = F.avg_pool2d(F.max_pool2d(y, 2, 1), 3, 2, 1, count_include_pad=False)
            return y.square().sum()

        shapes = (2, 4, 9, 10), (6, 2, 3, 3), (6,)
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        ours, theirs = (torch.autograd.grad(run(*inputs), inputs)
                        for run in (compiled(function), function))
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)

    @torch.no_grad()
    def test_the_inference_paths_of_pytorchs_own_transformer(self):
        x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]])
        future = torch.ones(5, 5, dtype=torch.bool).triu(1)
        before, after = (
            torch.nn.TransformerEncoderLayer(16, 2, 24, activation=activation, batch_first=True,
                                             norm_first=first).eval()
            for activation, first in (("gelu", True), ("relu", False)))
        self.check(lambda x: (before(x, src_key_padding_mask=padding), after(x, future),
                              after.self_attn(x, x, x)), x)

    def test_an_infinite_gradient_stays_in_its_window(self):
        x, gradient = torch.randn(1, 4, 4, requires_grad=True), torch.ones(1, 2, 2)
        gradient[0, 0, 0] = math.inf
        (result,) = torch.autograd.grad(compiled(lambda x: F.avg_pool2d(x, 2))(x), x, gradient)
        self.assertEqual(result[0].tolist(), [[math.inf] * 2 + [0.25] * 2] * 2 + [[0.25] * 4] * 2)

    def test_take_with_an_index_that_has_no_axes(self):
        self.check(torch.take, torch.randn(4, 5).T, torch.tensor(-3))

    @torch.no_grad()
    def test_embedding_bags_may_be_empty_or_hold_only_padding(self):
        def function(*inputs):
            return [torch.nn.functional.embedding_bag(*inputs, mode=mode, padding_idx=2)
                    for mode in ("sum", "mean", "max")]

        self.check(function, torch.tensor([5, 2, 0, 5, 2, 6, 1]), torch.randn(8, 3),
                   torch.tensor([0, 4, 4, 5]), dynamic=True)

    def test_the_950(self):
        a, b = torch.randn(5, 40), torch.randn(40, 24)
        run = compiled(lambda a, b: (a @ b).softmax(1), soc="Ascend950PR_9599")
        torch.testing.assert_close(run(a, b), (a @ b).softmax(1))


class SizesTest(TestCase):
    def test_python_numbers_and_sizes_change_with_no_new_plan(self):
        def function(x, scale, start):
            return x[start:] * scale / x.shape[0] + 1 / math.sqrt(x.shape[0])

        run = compiled(function, dynamic=True)
        with calls_to("plan_model") as plans:
            for arguments in ((torch.randn(9), 0.5, 3), (torch.randn(30), -2.5, 7)):
                torch.testing.assert_close(run(*arguments), function(*arguments))
        self.assertEqual(plans.call_count, 1)

    def test_an_int_may_turn_negative(self):
        run, x = compiled(lambda x, n: x * n, dynamic=True), torch.arange(5)
        for n in (3, -4, -2, 7):
            torch.testing.assert_close(run(x, n), x * n)

    def test_a_size_beyond_the_tiling_function_gets_a_new_one(self):
        run = compiled(lambda x: x.amax(0), dynamic=True)
        with calls_to("plan_model") as plans:
            for length, count in ((5, 1), (1024, 1), (1025, 2), (7, 2)):
                x = torch.randn(length)
                self.assertEqual((run(x), plans.call_count), (x.max(), count))

    def test_a_size_that_must_be_static_is_planned_for_each_value(self):
        run = compiled(lambda x, w: F.conv1d(x, w), dynamic=True)
        for taps in (4, 5):
            x, w = torch.randn(2, 3, 11), torch.randn(6, 3, taps)
            torch.testing.assert_close(run(x, w), F.conv1d(x, w))

    def test_the_daemon_tiles_a_kernel_with_too_many_dims_for_a_tiling_function(self):
        def function(x):
            return x.permute(3, 1, 0, 2, 4).contiguous()

        x = torch.randn(2, 3, 4, 5, 6)
        with calls_to("tile") as tiles:
            torch.testing.assert_close(compiled(function, dynamic=True)(x), function(x))
        self.assertTrue(tiles.called)

    def test_exprs(self):
        for expr, value in {"1 + 2 * n - -3": 18, "-n / 2": -4, "-n % 4": 1, "n - 2 - 1": 4,
                            "min(n, 9, 3) + ceildiv(n, 2) * align(n, 4)": 35,
                            "n < 7 && 1 / 0 || !(n != 7)": 1,
                            "n > 7 ? 1 : n >= 7 ? 2 : 3": 2}.items():
            self.assertEqual(_exprs.evaluate(expr, {"n": 7}), value, expr)


class LeftOutTest(TestCase):
    @staticmethod
    def function(x):
        return torch.lgamma((x + 2).T).sin() + (x.double() * 3).float().T

    def test_strict_names_each_node(self):
        with self.assertRaisesRegex(LeftOutError, r"(?s)aten\.lgamma.*no lowering.*float64"):
            compiled(self.function)(torch.rand(3, 4))

    def test_pytorch_runs_them_between_the_kernels(self):
        x = torch.rand(3, 4)
        with self.assertWarnsRegex(LeftOutWarning, r"aten\.lgamma"):
            result = compiled(self.function, strict=False)(x)
        torch.testing.assert_close(result, self.function(x))

    def test_a_node_that_only_the_daemon_refuses(self):
        x = torch.arange(6)
        with self.assertWarnsRegex(LeftOutWarning, r"aten\.pow.*int64"):
            result = compiled(lambda x: (x + 1) ** x - 1, strict=False)(x)
        torch.testing.assert_close(result, (x + 1) ** x - 1)

    def test_shapes_that_depend_on_values(self):
        def function(x):
            return x[x.cos() > 0].exp().sum() + x

        run = compiled(function, strict=False)
        with self.assertWarnsRegex(LeftOutWarning, "depends on"):
            for x in (torch.randn(9) * 3, torch.randn(9) * 3):
                torch.testing.assert_close(run(x), function(x))

    def test_random_numbers_are_drawn_in_order(self):
        def function(x):
            return torch.rand_like(x.exp()) - 2 * torch.rand(4)

        results = []
        with self.assertWarns(LeftOutWarning):
            for run in (compiled(function, strict=False), function):
                torch.manual_seed(1)
                results.append(run(torch.ones(4)))
        torch.testing.assert_close(*results)


class FailuresTest(TestCase):
    def test_bad_options(self):
        for options, message in (({"chip": "x"}, "no option 'chip'; it has soc"),
                                 ({"strict": "no"}, "give True or False"),
                                 ({"tls": tilesmith.Tls()}, "needs a 'server'"),
                                 ({"soc": "Ascend9"}, "Ascend9")):
            with self.subTest(options), self.assertRaisesRegex(Exception, message):
                compiled(lambda x: x + 1, **options)(torch.ones(2))

    def test_a_fault_names_the_op_and_the_line(self):
        generate = tilesmith.Client.generate_kernel

        def without_flags(*arguments):
            answer = generate(*arguments)
            for file in answer["files"]:
                file["content"] = re.sub(r"(Set|Wait)Flag<HardEvent::MTE2_V>", "", file["content"])
            return answer

        with mock.patch.object(tilesmith.Client, "generate_kernel", without_flags), \
                self.assertRaisesRegex(EmulatorError, r"aten\.erf.*\.asc:\d+: race"):
            compiled(lambda x: x.erf())(torch.ones(123))

    def test_meta_tensors_are_only_planned(self):
        with self.assertRaisesRegex(RuntimeError, "use tilesmith.torch.plan"):
            compiled(lambda x: x + 1)(torch.ones(2, device="meta"))


class FilesTest(TestCase):
    def test_out_has_every_kernel_and_the_report(self):
        out, x = self.folder(), torch.randn(5, 16, requires_grad=True)
        compiled(lambda x: (x @ x.T).softmax(0), dynamic=True, out=out)(x).sum().backward()
        self.assertEqual(sorted(each.name for each in out.iterdir()), ["backward_0", "forward_0"])
        for folder in out.iterdir():
            kernels = json.loads((folder / "plan.json").read_text())["kernels"]
            count = len({kernel.get("sameAs", 0) for kernel in kernels})
            self.assertEqual([len(list(folder.glob(each))) for each in ("*.asc", "*.h", "*.html")],
                             [count, count, 1])


class PlanTest(TestCase):
    def test_pytorchs_own_attention_is_fused_on_the_meta_device(self):
        with torch.device("meta"), torch.no_grad():
            layer, x = torch.nn.MultiheadAttention(256, 2).half(), torch.empty(512, 4, 256).half()
            report = tilesmith.torch.plan(layer, x, x, x, need_weights=False)
        nodes = report.graphs[0].request["graph"]["nodes"]
        self.assertIn("Attention", [node["op"] for node in nodes])

    def test_a_plan_covers_the_backward_pass_and_names_what_it_omits(self):
        def step(layer, x):
            layer(x).lgamma().sum().backward()

        with torch.device("meta"):
            layer, x = torch.nn.Linear(8192, 28672), torch.empty(4096, 8192)
        report = tilesmith.torch.plan(step, layer, x)
        self.assertRegex(str(report), r"(?s)us without these nodes:.*aten\.lgamma.*aten\.digamma")

    def test_a_training_step_plans_alike_each_time(self):
        def step(layer, x):
            loss = layer(x).square().sum()
            loss.backward()
            return {"loss": loss}

        with torch.device("meta"):
            layer, x = torch.nn.Linear(64, 32), torch.empty(16, 64, requires_grad=True)
        first, second = (tilesmith.torch.plan(step, layer, x) for _ in range(2))
        ops = [node["op"] for node in first.graphs[0].request["graph"]["nodes"]]
        self.assertEqual((ops.count("Gemm"), ops.count("MatMul")), (1, 2))
        self.assertEqual(first, second)
        self.assertIsNone(layer.weight.grad)

    def test_a_backward_pass_on_the_meta_device_is_the_cpus(self):
        def step(layer, x, labels):
            F.cross_entropy(F.selu(layer(x)), labels).backward()

        def products(device):
            with torch.device(device):
                inputs = torch.nn.Linear(64, 32), torch.ones(16, 64), torch.ones(16).long()
            (graph,) = tilesmith.torch.plan(step, *inputs).graphs
            return [node["op"] for node in graph.request["graph"]["nodes"]].count("MatMul")

        self.assertEqual((products("cpu"), products("meta")), (1, 1))

    def test_what_is_not_one_graph_is_refused_and_spoils_no_later_plan(self):
        with torch.device("meta"):
            linear, lstm, x = torch.nn.Linear(8, 8), torch.nn.LSTM(8, 8), torch.empty(4, 8)

        def loop(x):
            for _ in range(2):
                torch._dynamo.graph_break()
                x = x.mT @ x if x.dtype == torch.float32 else x
            return x

        before = tilesmith.torch.plan(linear, x)
        self.assertRegex(str(before), "^1 launch, ")
        for model in (loop, lstm, lambda x: linear(lstm(x)[0]), lambda x: x if x.sum() else -x):
            with self.assertRaisesRegex(LeftOutError, "as one graph"):
                tilesmith.torch.plan(model, x)
            self.assertEqual(tilesmith.torch.plan(linear, x), before)

    def test_a_plan_does_not_depend_on_what_dynamo_gave_up_on(self):
        def function(x, breaks):
            for _ in range(2):
                x = x.sin()
                if breaks:
                    torch._dynamo.graph_break()
            return x

        torch.compile(function, backend="eager")(torch.ones(3), True)
        self.assertEqual(len(tilesmith.torch.plan(function, torch.ones(3), False).kernels), 1)
        with torch.compiler.set_stance("force_eager"), \
                self.assertRaisesRegex(LeftOutError, "turned off"):
            tilesmith.torch.plan(function, torch.ones(3), False)

    def test_attributes_in_a_loop_keep_their_values(self):
        def function(x):
            for _ in range(2):
                if x.mT.shape == (8, 4) and x.dtype == torch.float32 and x.shape == (4, 8):
                    x = x @ x.T @ x
            return x

        report = tilesmith.torch.plan(function, torch.empty(4, 8, device="meta"))
        ops = [node["op"] for node in report.graphs[0].request["graph"]["nodes"]]
        self.assertEqual(ops.count("MatMul"), 4)


def is_listening(port):
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


SCRIPT = """
import os, sys, torch, tilesmith.torch
run = torch.compile(lambda x: x.exp(), backend="tilesmith", options={"strict": True})
torch.testing.assert_close(run(torch.ones(3)), torch.ones(3).exp())
print(tilesmith.torch._processes._own().daemon.address, flush=True)
if sys.argv[1] == "abruptly":
    os._exit(0)
"""


class ProcessesTest(TestCase):
    def test_a_given_server_is_used(self):
        daemon, x = self.daemon(), torch.randn(7)
        run = compiled(lambda x: x.tanh(), server=daemon.address, out=self.folder())
        torch.testing.assert_close(run(x), x.tanh())
        self.assertGreater(daemon.calls("GenerateKernel", "OK"), 0)

    def test_the_client_takes_dtypes(self):
        client = self.client(self.daemon())

        def plan(dtype, to):
            return client.tile("Ascend910B2", {"graph": {
                "inputs": [{"name": "x", "dtype": dtype, "shape": torch.Size([9, 700])}],
                "nodes": [{"op": "Cast", "inputs": ["x"], "output": "y", "to": to}],
                "outputs": ["y"]}})

        self.assertEqual(plan(torch.bfloat16, numpy.int8), plan("bfloat16", "int8"))
        self.assertEqual(plan(numpy.dtype("float16"), torch.bool), plan("float16", "bool"))
        self.assertIn("complex64", self.refusal(plan, torch.complex64, "bool").message)

    def test_the_private_daemon_stops_and_the_cache_outlives_it(self):
        folder = self.folder()
        compiler = folder / "compiler"
        compiler.write_text('#!/bin/sh\necho >>"$0.calls"\nexec c++ "$@"\n')
        compiler.chmod(0o700)
        environment = {**os.environ, "XDG_CACHE_HOME": str(folder), "CXX": str(compiler)}
        for ending in ("normally", "abruptly"):
            address = subprocess.check_output([sys.executable, "-c", SCRIPT, ending], text=True,
                                              env=environment, timeout=harness.PATIENCE).strip()
            self.assertRegex(address, r"^127\.0\.0\.1:\d+$")
            harness.wait_until(lambda: not is_listening(int(address.split(":")[1])))
        self.assertEqual(Path(f"{compiler}.calls").read_text(), "\n")


if __name__ == "__main__":
    unittest.main()
