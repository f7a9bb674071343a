"""`tilesmith onnx` as a user runs it, on models that are written here."""

import json
import math
import re
import subprocess
import sys
import unittest

import harness
import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_support import TestCase, kernel_rows, model_of, random

sys.path.append(str(harness.ROOT / "examples"))
from transformer_block import transformer_block  # noqa: E402


def block_reference(model, x, heads):
    w = {t.name: numpy_helper.to_array(t).astype("float64") for t in model.graph.initializer}

    def linear(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(name, x):
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return unit * w[f"{name}.scale"] + w[f"{name}.bias"]

    q, k, v = (linear(name, x).reshape(*x.shape[:2], heads, -1)
               for name in ("query", "key", "value"))
    powers = np.exp(np.einsum("bihd,bjhd->bhij", q, k) / math.sqrt(q.shape[-1]))
    mixed = np.einsum("bhij,bjhd->bihd", powers / powers.sum(-1, keepdims=True), v)
    middle = norm("middle", linear("attention", mixed.reshape(x.shape)) + x)
    up = linear("up", middle)
    gelu = up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
    return norm("y", linear("down", gelu) + middle).astype("float32")


class OnnxTest(TestCase):
    def test_the_example_plans_through_a_daemon_in_one_call(self):
        daemon = self.daemon()
        path = self.folder() / "block.onnx"
        remote = subprocess.run(
            [sys.executable, "-B", harness.ROOT / "examples/transformer_block.py", path,
             f"--server={daemon.address}", f"--tilesmith={harness.BIN / 'tilesmith'}"],
            capture_output=True, text=True, check=True, timeout=harness.PATIENCE)
        self.assertEqual((daemon.calls("PlanModel", "OK"), daemon.calls("Tile", "OK")), (1, 0))
        (attention,) = [row for row in kernel_rows(remote) if "Softmax" in row]
        self.assertIn("MatMul Mul Softmax MatMul", attention)
        local = self.run_onnx(path, "--dim=batch=8", "--dim=tokens=512")
        self.assertEqual(local.stdout, remote.stdout)

    def test_a_whole_block_replays_right(self):
        model = transformer_block(hidden=24, heads=3, dtype="float32")
        x = random(2, 7, 24)
        y = block_reference(model, x, heads=3)
        self.verify(model, [x], [y])
        self.verify(model, [x], [y], "--max_tile_elements=20", "--max_cores=3",
                    f"--server={self.daemon().address}")

    def test_request_files_give_the_same_plans(self):
        folder = self.folder() / "new" / "requests"
        model = model_of("(float[n, 64] x) => (float[n, 8] y) { r = Relu(x) y = MatMul(r, w) }",
                         w=random(64, 8))
        table = self.run_onnx(model, "--dim=n=999", "--soc=910B4", "--max_cores=2",
                              "--max_tile_elements=64", f"--requests={folder}").stdout
        files = sorted(folder.iterdir())
        self.assertEqual([file.name for file in files], ["kernel_000.json", "kernel_001.json"])
        request = json.loads(files[0].read_text())
        self.assertEqual(request["options"], {"maxCores": "2", "maxTileElements": "64"})
        self.assertEqual(request["kernel"]["graph"]["inputs"][0]["dynamicDims"], ["n"])
        for file, row in zip(files, table.splitlines()[1:]):
            plan = json.loads(harness.run("tilesmith", "tile", "--json", file).stdout)["plan"]
            self.assertRegex(row, f"{plan['variant']} +{plan['blockDim']} .* "
                                  f"{plan['cost']['microseconds']:.2f}$")
        smaller = model_of("(float[4] x) => (float[4] y) { y = Relu(x) }")
        self.run_onnx(smaller, f"--requests={folder}")
        self.assertEqual([file.name for file in folder.iterdir()], ["kernel_000.json"])

    def test_results_are_held_to_the_tolerance(self):
        def check(kind, ours, theirs, code):
            model = model_of(f"({kind}[2] x) => ({kind}[2] y) {{ y = Neg(x) }}")
            dtype = {"float": "float32"}.get(kind, kind)
            return self.verify(model, [-np.array([1, ours], dtype)], [np.array([1, theirs], dtype)],
                               code=code).stdout

        tiny = 2.0 ** -24  # One ulp of a small float16, and less than atol.
        for kind, ours, theirs, code in [
                ("float", 1000, 1000.9, 0), ("float", 1000, 1001.1, 1), ("float", 0, 9e-8, 0),
                ("float", 0, 2e-7, 1), ("float", np.nan, np.nan, 0), ("float", np.nan, 1, 1),
                ("float", 1, np.inf, 1), ("float16", 1, 1 + 2.0 ** -10, 0),
                ("float16", 1, 1 + 2.0 ** -9, 1), ("float16", -tiny, tiny, 1),
                ("float16", 65504, np.inf, 1)]:
            with self.subTest(kind=kind, ours=ours, theirs=theirs):
                check(kind, ours, theirs, code)
        self.assertIn('wrong: 1 of 2 output elements are too far off; of those, the largest error '
                      'is 1, where 0 is allowed: element 1 of "y" is 5000, and the data set has '
                      '5001', check("int32", 5000, 5001, 1))
        self.assertIn("the largest error is 0.5, where 1 is", check("float", 999.5, 1000, 0))

    def test_tolerances_can_be_given(self):
        model = model_of("(float[1] x) => (float[1] y) { y = Neg(x) }")
        x, y = np.array([[-100], [100.0625]], "float32")
        for flags, code in [([], 0), (["--rtol=1e-4"], 1), (["--rtol=0", "--atol=0.07"], 0),
                            (["--rtol=0", "--atol=0.06"], 1)]:
            self.verify(model, [x], [y], *flags, code=code)
        for value in ("-1", "nan", "tight"):
            result = self.verify(model, [x], [y], f"--atol={value}", code=1)
            self.assertIn("0 or more", result.stderr)
        self.assert_refused(model, "--rtol=1", saying="--rtol needs --verify")

    def test_a_float16_mlp_is_right_however_it_was_rounded_but_not_with_a_term_missing(self):
        rng = np.random.default_rng(0)
        x, up, bias, down = ((rng.standard_normal(shape) / scale).astype("float16") for shape, scale
                             in [((8, 128), 1), ((128, 512), 11), (512, 1), ((512, 64), 22)])
        model = model_of("""(float16[8, 128] x) => (float16[8, 64] y) {
            u = MatMul(x, up)  b = Add(u, bias)  r = Relu(b)  y = MatMul(r, down) }""",
                         up=up, bias=bias, down=down)
        hidden = (x.astype("float64") @ up + bias).clip(0)
        y = (hidden @ down).astype("float16")
        self.verify(model, [x], [y])
        self.verify(model, [x], [(x @ up + bias).clip(0) @ down])
        self.verify(model, [x], [y], "--rtol=1e-3", code=1)
        self.verify(model, [x], [(hidden[:, 1:] @ down[1:]).astype("float16")], code=1)
        self.verify(model, [x], [y * np.float16(1.01)], code=1)

    def test_a_sum_that_cancels_is_right_in_any_order(self):
        half = np.random.default_rng(0).standard_normal((16, 2048)).astype("float32")
        x = np.concatenate([half, -half], 1)
        model = model_of("(float[16, 4096] x) => (float[16] y) "
                         "{ y = ReduceSum<keepdims = 0>(x, axes) }", axes=np.array([1]))
        self.verify(model, [x], [x.cumsum(1)[:, -1]])
        self.verify(model, [x], [np.full(16, 0.01, "float32")], code=1)

    def test_an_empty_axis_reduces_to_the_identity(self):
        for kind, dtype, lowest, highest in [("float", "float32", -np.inf, np.inf),
                                             ("float16", "float16", -np.inf, np.inf),
                                             ("int32", "int32", -2 ** 31, 2 ** 31 - 1)]:
            for op, identity in (("ReduceMax", lowest), ("ReduceMin", highest)):
                for rows in (2, 2000):  # A constant, and a kernel.
                    model = model_of(f"({kind}[{rows}, 0] x) => ({kind}[{rows}, 1] y) "
                                     f"{{ y = {op}<axes = [1]>(x) }}")
                    self.verify(model, [np.zeros((rows, 0), dtype)],
                                [np.full((rows, 1), identity, dtype)])

    def test_a_vector_is_a_batch_of_one_channel(self):
        x = random(5)
        weights = {name: np.array([value], "float32") for name, value in zip("sbmv", (3, 1, 2, 4))}
        model = model_of("(float[5] x) => (float[5] y) { y = BatchNormalization(x, s, b, m, v) }",
                         **weights)
        self.verify(model, [x], [(x - 2) / np.float32(4 + 1e-5) ** np.float32(0.5) * 3 + 1])

    def test_a_data_set_for_another_model_is_named(self):
        model = model_of("(float[2, n] x) => (float[2, n] y) { y = Neg(x) }")
        x = random(2, 3)
        for inputs, outputs, flags, words in [
                ([random(3, 3)], [x], [], 'is [3, 3], but the input "x" is [2, 3]'),
                ([x], [x], ["--dim=n=4"], 'is [2, 3], but the input "x" is [2, 4]'),
                ([x.astype("int32")], [x], [], "holds INT32, but the model has FLOAT"),
                ([x], [], [], "output_0.pb: No such file"),
                ([x], [x.T], [], "is float32 [2, 3], but the data set has float32 [3, 2]")]:
            result = self.verify(model, inputs, outputs, *flags, code=1)
            self.assertIn(words, result.stdout + result.stderr)

    def test_nodes_around_those_left_out_are_still_planned(self):
        model = model_of("""(float[1, 4, 9, 9] x, double[1, 4, 7, 7] i) => (float[1, 4, 7, 7] y) {
            c = LpPool<kernel_shape = [3, 3]>(x)  r = Relu(c)  s = Atan(r)  f = Cast<to = 1>(i)
            t = Add(r, s)  y = Mul(t, f) }""")
        result = self.run_onnx(model)
        self.assertEqual(kernel_rows(result), ["Relu", "Add Mul"])
        self.assertRegex(result.stdout, r"us predicted, without the 3 nodes left out\n\n.*\n.*\n"
                                        r"LpPool +c +no kernel computes.*\nAtan +s +no kernel.*\n"
                                        r"Cast +f +.*float64.*\n")

    def test_a_reason_names_the_models_own_tensor(self):
        model = model_of("""(float[4] x) => (double[4] y) {
            wide = Cast<to = 11>(x)  y = Sqrt(wide) }""")
        self.assertRegex(self.run_onnx(model, code=3).stdout, 'Sqrt +y +"wide" is float64')

    def test_what_cannot_be_done_exits_as_unsupported(self):
        x = random(4)
        for body, why in [("y = Atan(x)", "no kernel computes"),
                          ("y = Relu<novel = 1>(x)", 'attribute "novel"'),
                          ("y = Softmax(x, x)", "input 1"),
                          ("t = custom.Relu(x) y = Relu(t)", "custom.Relu")]:
            model = model_of(f"(float[4] x) => (float[4] y) {{ {body} }}")
            self.assertIn(why, self.run_onnx(model, code=3).stdout)
            self.assertRegex(self.verify(model, [x], [x], code=3).stdout, f"unsupported: .*{why}")

    def test_shapes_that_the_model_computes_cost_no_kernel(self):
        model = model_of("""(float[b, t, 8] x) => (float[m, 8] y) {
            s = Shape(x)  b = Gather(s, zero)  t = Gather(s, one)  m = Mul(b, t)
            u = Unsqueeze(m, axes)  shape = Concat<axis = 0>(u, rest)  r = Reshape(x, shape)
            y = Relu(r) }""", zero=np.array(0), one=np.array(1), axes=np.array([0]),
                         rest=np.array([-1]))
        x = random(3, 5, 8)
        self.assertEqual(kernel_rows(self.verify(model, [x], [x.reshape(15, 8).clip(0)])), ["Relu"])

    def test_products_follow_numpy(self):
        for a, b in [((2, 3, 5), (5, 4)), ((5,), (3, 5, 4)), ((2, 1, 3, 5), (4, 5, 2)),
                     ((3, 5), (5,)), ((2, 3, 5), (1, 1, 5, 4)), ((0, 5), (5, 4))]:
            x, w = random(*a), random(*b)
            model = model_of(f"(float{list(a)} x, float{list(b)} w) => (float[] y) "
                             "{ y = MatMul(x, w) }")
            self.assertEqual(kernel_rows(self.verify(model, [x, w], [x @ w])), ["MatMul"])

    def test_the_cube_takes_over_a_transpose(self):
        q, k = random(2, 3, 8), random(2, 5, 8)
        model = model_of("""(float[2, 3, 8] q, float[2, 5, 8] k) => (float[2, 3, 5] y) {
            t = Transpose<perm = [0, 2, 1]>(k)  y = MatMul(q, t) }""")
        self.assertEqual(kernel_rows(self.verify(model, [q, k], [q @ k.swapaxes(1, 2)])),
                         ["MatMul"])
        x, w, c = (random(*shape, dtype="float16") for shape in [(3, 8), (5, 8), (5,)])
        model = model_of("(float16[3, 8] x) => (float16[3, 5] y) { y = Gemm<transB = 1>(x, w, c) }",
                         w=w, c=c)
        self.assertEqual(set(kernel_rows(self.verify(model, [x], [x @ w.T + c]))), {"Gemm"})

    def test_each_opset_has_its_own_meaning(self):
        x = random(2, 3, 5)
        powers = np.exp(x)
        for opset, body, outputs in [
                (11, "y = Softmax(x)", [powers / powers.sum((1, 2), keepdims=True)]),
                (13, "y = Softmax(x)", [powers / powers.sum(2, keepdims=True)]),
                (18, "y = ReduceMax<keepdims = 0>(x, axes)", [x.max(1)]),
                (18, "y, z = Split<axis = 2, num_outputs = 2>(x)", [x[..., :3], x[..., 3:]]),
                (20, "y = Gelu(x)", [x * (1 + np.vectorize(math.erf, "f")(x * 0.5 ** 0.5)) / 2]),
                (23, "y = RMSNormalization(x, x)",
                 [x * x / np.sqrt((x * x).mean(2, keepdims=True) + 1e-5)])]:
            results = ", ".join(f"float[] {name}" for name in "yz"[:len(outputs)])
            model = model_of(f"(float[2, 3, 5] x) => ({results}) {{ {body} }}", opset,
                             axes=np.array([1]))
            self.verify(model, [x], outputs)

    def test_attention_with_a_cache_and_shared_heads(self):
        q, k, v, past = random(2, 3, 32), random(2, 3, 16), -random(2, 3, 16), random(2, 2, 4, 8)
        keys, values = (np.concatenate([past, new.reshape(2, 3, 2, 8).swapaxes(1, 2)], 2)
                        for new in (k, v))
        scores = q.reshape(2, 3, 4, 8).swapaxes(1, 2) @ keys.repeat(2, 1).swapaxes(2, 3)
        powers = np.tril(np.exp(scores / 8), 4)
        y = (powers / powers.sum(-1, keepdims=True) @ values.repeat(2, 1)).swapaxes(1, 2)
        model = model_of("""(float[b, n, 32] q, float[b, n, 16] k, float[b, n, 16] v,
                             float[b, 2, p, 8] past) => (float[] y, float[] keys) {
            y, keys = Attention<is_causal = 1, q_num_heads = 4, kv_num_heads = 2, scale = 0.125>(
                q, k, v, , past, past) }""", 23)
        self.verify(model, [q, k, v, past], [y.reshape(2, 3, 32), keys])

    def test_rotary_embedding_in_both_layouts(self):
        x, cos, sin = random(1, 2, 3, 6), random(9, 2), -random(9, 2)[::-1]
        at = np.array([[8, 0, 4]])
        for interleaved, first, second in [(0, [0, 1], [2, 3]), (1, [0, 2], [1, 3])]:
            y = x.copy()
            y[..., first] = x[..., first] * cos[at] - x[..., second] * sin[at]
            y[..., second] = x[..., first] * sin[at] + x[..., second] * cos[at]
            model = model_of(f"""(float[1, 2, n, 6] x, int64[1, n] at) => (float[] y) {{
                y = RotaryEmbedding<interleaved = {interleaved}, rotary_embedding_dim = 4>(
                    x, cos, sin, at) }}""", 23, cos=cos, sin=sin)
            self.verify(model, [x, at], [y])

    def test_einsum_follows_numpy(self):
        for equation, shapes in [("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
                                 ("...ik, kj", [(2, 3, 4), (4, 5)]), ("ij->j", [(3, 4)]),
                                 ("i,jx->ji", [(3,), (4, 2)]),
                                 ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)])]:
            arrays = dict(zip("xuv", (random(*shape) for shape in shapes)))
            inputs = ", ".join(f"float{list(a.shape)} {name}" for name, a in arrays.items())
            model = model_of(f'({inputs}) => (float[] y) '
                             f'{{ y = Einsum<equation = "{equation}">({", ".join(arrays)}) }}')
            self.verify(model, arrays.values(), [np.einsum(equation, *arrays.values())])

    def test_weights_are_dequantised_in_blocks(self):
        steps, scale = (8 * random(3, 5)).astype("int8"), random(3, 3)
        model = model_of("(int8[3, 5] x) => (float[] y) "
                         "{ y = DequantizeLinear<axis = 1, block_size = 2>(x, s) }", 21, s=scale)
        self.verify(model, [steps], [steps * scale.repeat(2, 1)[:, :5]])

    def test_sizes_may_be_computed_from_symbolic_dims(self):
        table = random(20, 4)
        model = model_of("""(float[n, 4] x) => (float[] y, int64[] z) {
            s = Shape<end = 1>(x)  rows = Slice(table, zeros, s)  y = Add(x, rows)
            n = Squeeze(s, zeros)  end = Add(n, n)  z = Range(n, end, one) }""",
                         table=table, zeros=np.array([0]), one=np.array(1))
        x = random(7, 4)
        result = self.verify(model, [x], [x + table[:7], np.arange(7, 14)], "--json")
        response = json.loads(result.stdout)
        self.assertEqual([kernel["request"]["dims"] for kernel in response["kernels"]],
                         [{"n": "7"}])
        self.assertTrue(any("<= 20" in condition for condition in response["conditions"]))
        self.assertNotIn("needs its size", result.stderr)

    def test_a_dim_that_broadcasts_becomes_a_number(self):
        model = model_of("(float[n, 4] x, float[m, 4] z) => (float[] y) { y = Add(x, z) }")
        x, z = random(3, 4), random(1, 4)
        result = self.verify(model, [x, z], [x + z])
        self.assertEqual(re.findall("dim (.*), since (.*) needs", result.stdout),
                         [('"m"', 'the Add node "y"')])

    def test_everything_can_be_written_out(self):
        folder = self.folder()
        model = model_of("""(float[n, 8] x) => (float[] y) {
            a = Exp(x)  b = Atan(a)  y = Exp(b) }""")
        model.graph.node[1].name = "<script>"
        table = self.run_onnx(model, "--dim=n=5", f"--out={folder}", "--range=n=1:999").stdout
        self.assertEqual(sorted(file.name for file in folder.iterdir()), [
            "kernel_000.asc", "kernel_000.json", "kernel_000_tiling.h", "kernel_001.json",
            "model.json", "plan.json", "report.html", "report.txt"])
        self.assertIn("999", (folder / "kernel_000_tiling.h").read_text())
        page = (folder / "report.html").read_text()
        self.assertEqual((page.count("<h2>Variants"), page.count("<script")), (1, 0))
        self.assertIn("&lt;script&gt;", page)
        self.assertEqual(harness.run("tilesmith", "model", folder / "model.json").stdout, table)
        self.assert_refused(model, "--dim=n=5", "--range=n=1:9", saying="--range needs --out")

    def test_a_long_chain_is_cut_into_kernels(self):
        body = " ".join(f"t{i + 1} = Add(t{i}, t0)" for i in range(100))
        x = random(5)
        model = model_of(f"(float[5] t0) => (float[5] t100) {{ {body} }}")
        self.assertIn(len(kernel_rows(self.verify(model, [x], [101 * x]))), (2, 3))

    def test_weights_may_be_external_or_absent(self):
        x, w = random(2, 8), random(8, 4)
        model = model_of("(float[2, 8] x) => (float[2, 4] y) { y = MatMul(x, w) }", w=w)
        whole = self.run_onnx(model).stdout
        path = self.folder() / "model.onnx"
        onnx.save(model, str(path), save_as_external_data=True, location="w.bin", size_threshold=0)
        self.verify(path, [x], [x @ w])

        outside = self.folder() / "w.bin"
        (path.parent / "w.bin").rename(outside)
        models = [path]
        for location in (str(outside), f"../{outside.parent.name}/w.bin"):
            model.graph.initializer[0].external_data[0].value = location
            models.append(self.save(model))
        model.graph.initializer[0].ClearField("data_location")
        for each in [*models, model]:
            self.assertEqual(self.run_onnx(each).stdout, whole)
            self.assertIn('"w" has no values', self.verify(each, [x], [x @ w], code=3).stdout)

    def test_dims_must_be_given_and_known(self):
        model = model_of("(float[n, ?] x, float[m] z) => (float[] y) { y = Add(x, z) }")
        self.assert_refused(model, "--dim=m=1", saying="add --dim n=N --dim x:1=N")
        self.assert_refused(model, "--dim=N=1", saying='"N" is no dim of the model, which has m, n')
        self.assert_refused(model, "--dim=n=-1", saying="a size is 0 or more")
        sizes = ["--dim=n=2", "--dim=x:1=3"]
        self.assert_refused(model, *sizes, "--dim=m=4",
                            saying='the Add node "y": the shapes [2, 3] and [4] clash')
        self.assert_refused(model, *sizes, f"--dim=m={2 ** 62}", saying="overflows 64 bits")
        self.assert_refused(model, *sizes, "--dim=m=3", "--soc=910Z", saying="NOT_FOUND")
        self.run_onnx(model, *sizes, "--dim=m=3")

    def test_a_faulty_file_gets_one_clear_line(self):
        def faulty(body, **weights):
            return model_of(f"(float[1, 1, 4, 4] x) => (float[] y) {{ {body} }}", **weights)

        good = faulty("y = Add(x, marker)", marker=random(4))
        data = good.SerializeToString()
        good.graph.initializer[0].raw_data = b"abc"
        kernel = random(1, 1, 2, 2)
        for model, words in [
                (b"", "it is empty"), (data[:len(data) // 2], "corrupt, cut short"),
                (b'{"json": 1}', "is not an ONNX model"),
                (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
                (self.folder() / "none.onnx", "No such file"),
                (data.replace(b"marker", b"marke\xff"), "not UTF-8"),
                (good, "has 3 B, but float32 [4] takes 16"),
                (faulty("y = Relu(t) t = Relu(y)"), 'nothing before it gives "t"'),
                (faulty("y = Relu(x) y = Neg(x)"), '"y" is defined twice'),
                (faulty("y = Softmax<axis = 4>(x)"), "has no axis 4"),
                (faulty("y = Gather(x, i)", i=np.array(1)), "the index 1 is outside"),
                (faulty("y = Conv<strides = [0, 0]>(x, w)", w=kernel), "its strides hold 0"),
                (faulty("y = Conv(x, w)", w=kernel[0]), "differ in rank"),
                (faulty("y = MaxUnpool<kernel_shape = [2, 2]>(x, i)", i=np.array(1)), "in rank"),
                (faulty("y = GatherND<batch_dims = -9>(x, i)", i=np.array([0])), "is negative"),
                (faulty("y = STFT(s, i)", s=random(4), i=np.array(1)), "signal has rank 1")]:
            self.assert_refused(model, saying=words)

    def test_names_stay_text(self):
        name = "../\x1b[2J\n" + "é" * 300
        nodes = [helper.make_node("Atan", ["x"], [name], name),
                 helper.make_node("Neg", [name], ["y"])]
        model = model_of("(float[4] x) => (float[4] y) { y = Neg(x) }")
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        folder = self.folder()
        self.assertIn("../\\x1b[2J\\né", self.run_onnx(model, f"--requests={folder}").stdout)
        replayed = harness.run("tilesmith", "verify", folder / "kernel_000.json")
        self.assertEqual(replayed.returncode, 0, replayed.stderr)


if __name__ == "__main__":
    unittest.main()
