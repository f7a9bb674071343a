"""What exporters write and ONNX 1.12's operator tests lack, each in a model of a few nodes."""

import json
import unittest

import numpy as np
from onnx import helper
from onnx_support import TestCase, kernel_rows, model_of, random


def ints(*values):
    return np.array(values, "int64")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class IdiomsTest(TestCase):
    def verify_symbolic(self, model, inputs, outputs):
        """Gives the conditions on the dims, which must all have stayed symbolic."""
        result = self.verify(model, inputs, outputs, "--json")
        self.assertNotIn("needs its size", result.stderr)
        return json.loads(result.stdout).get("conditions", [])

    def test_a_known_condition_picks_its_branch(self):
        model = model_of("""(float[n, m] x) => (float[] y) {
            s = Shape<start = 1>(x)  is_one = Equal(s, one)
            t = If(is_one) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                            else_branch = b () => (float[] u) { t = Abs(x)  u = Sqrt(t) }>
            y = Neg(t) }""", one=ints(1))
        x = random(3, 4)
        self.verify(model, [x], [-np.sqrt(abs(x))])
        self.verify(model, [x[:, :1]], [-x[:, 0]])

    def test_a_condition_on_data_is_left_out(self):
        model = model_of("""(float[4] x, bool c) => (float[4] y) {
            r = Relu(x)
            y = If(c) <then_branch = a () => (float[4] t) { t = Neg(r) },
                       else_branch = b () => (float[4] u) { u = Abs(r) }> }""")
        result = self.run_onnx(model)
        self.assertEqual(kernel_rows(result), ["Relu"])
        self.assertRegex(result.stdout, 'If +y +.*"c", which are known only at run time')

    def test_sequences_cost_no_kernel(self):
        model = model_of("""(float[n, 10] x) => (float[] y) {
            parts = SplitToSequence<axis = 1>(x, four)
            a = SequenceAt(parts, zero)  b = SequenceAt(parts, before_last)
            one = SequenceConstruct(a)  both = SequenceInsert(one, b, zero)
            y = ConcatFromSequence<axis = -1, new_axis = 1>(both) }""",
                         four=np.array(4), zero=np.array(0), before_last=np.array(-2))
        x = random(3, 10)
        result = self.verify(model, [x], [np.stack([x[:, 4:8], x[:, :4]], -1)])
        self.assertEqual(kernel_rows(result), ["ConcatFromSequence"])

    def test_a_slice_may_end_past_its_axis_or_count_from_the_end(self):
        table = random(20, 4)
        model = model_of("""(float[n, 4] x) => (float[] y, float[] z) {
            size = Size(x)  far = Reshape(size, one)  y = Slice(x, one, far, one)
            n = Shape<end = 1>(x)  back = Neg(n)  z = Slice(table, back, end) }""",
                         table=table, one=ints(1), end=ints(2**63 - 1))
        x = random(7, 4)
        conditions = self.verify_symbolic(model, [x], [x[:, 1:], table[-7:]])

        def holds(n):
            self.assertNotIn("!", "".join(conditions).replace("!=", ""))
            return all(eval(text.replace("||", " or ").replace("&&", " and "), {"n": n})
                       for text in conditions)

        self.assertEqual([n for n in range(23) if holds(n)], list(range(1, 21)))

    def test_padding_may_be_computed_from_a_dim(self):
        model = model_of("""(float[n, 3] x) => (float[] y) {
            n = Shape<end = 1>(x)  over = Mod(n, four)  gap = Sub(four, over)  p = Mod(gap, four)
            pads = Concat<axis = 0>(zero, p, p, zero)  y = Pad(x, pads, fill) }""",
                         four=ints(4), zero=ints(0), fill=np.array(7, "float32"))
        for n in (5, 8):
            x = random(n, 3)
            padded = np.pad(x, [(0, -n % 4), (-n % 4, 0)], constant_values=7)
            self.verify_symbolic(model, [x], [padded])

    def test_upsampling_by_a_whole_factor_keeps_its_dims(self):
        model = model_of("""(float[n, 2, h, w] x) => (float[] y) {
            y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
                x, none, scales) }""",
                         none=np.zeros(0, "float32"), scales=np.array([1, 1, 2, 3], "float32"))
        x = random(2, 2, 3, 5)
        self.verify_symbolic(model, [x], [x.repeat(2, 2).repeat(3, 3)])

    def test_aligned_corners_of_a_fractional_length_are_left_out(self):
        model = model_of("""(float[2, 5] x) => (float[2, 7] y) {
            y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(
                x, , scales) }""", 18, scales=np.array([1, 1.5], "float32"))
        self.assertIn("runtimes disagree", self.run_onnx(model, code=3).stdout)

    def test_antialiasing_widens_the_filter(self):
        model = model_of("""(float16[n, 8] x) => (float16[] y) {
            y = Resize<mode = "linear", antialias = 1, axes = [1]>(x, , , size) }""", 18,
                         size=ints(4))
        x = random(3, 8, dtype="float16")
        wide = np.pad(x, [(0, 0), (1, 1)], "edge")
        y = sum(weight * wide[:, tap:tap + 8:2] for tap, weight in enumerate([1, 3, 3, 1])) / 8
        self.verify_symbolic(model, [x], [y])

    def test_a_gru_runs_both_ways_from_its_initial_state(self):
        x, first = random(40, 2, 3), random(2, 2, 4)
        w, r, b = random(2, 12, 3) / 4, random(2, 12, 4) / 4, random(2, 24) / 4
        y = np.zeros((40, 2, 2, 4), "float32")
        for way, steps in enumerate([range(40), reversed(range(40))]):
            h = first[way]
            for t in steps:
                given = np.split(x[t] @ w[way].T + b[way, :12], 3, 1)
                own = np.split(h @ r[way].T + b[way, 12:], 3, 1)
                update, reset = sigmoid(given[0] + own[0]), sigmoid(given[1] + own[1])
                y[t, way] = h = (1 - update) * np.tanh(given[2] + reset * own[2]) + update * h
        model = model_of("""(float[40, n, 3] x, float[2, n, 4] first) => (float[] y, float[] last) {
            y, last = GRU<direction = "bidirectional", linear_before_reset = 1, hidden_size = 4>(
                x, w, r, b, , first) }""", w=w, r=r, b=b)
        self.verify_symbolic(model, [x, first], [y, np.stack([y[-1, 0], y[0, 1]])])

    def test_attention_caps_its_scores_and_gives_its_weights(self):
        q, k, v = random(1, 4, 5, 4), random(1, 2, 5, 4), random(1, 2, 5, 6)
        model = model_of("""(float[1, 4, n, 4] q, float[1, 2, n, 4] k, float[1, 2, n, 6] v)
            => (float[] y, float[] p) { y = Identity(q) }""", 23)
        model.graph.node[0].CopyFrom(helper.make_node(
            "Attention", "qkv", ["y", "", "", "p"], softcap=2.0, is_causal=1,
            qk_matmul_output_mode=3))
        powers = np.tril(np.exp(2 * np.tanh(q @ k.repeat(2, 1).swapaxes(2, 3) / 2 / 2)))
        p = powers / powers.sum(-1, keepdims=True)
        self.verify_symbolic(model, [q, k, v], [p @ v.repeat(2, 1), p])

    def test_an_integer_product_takes_zero_points_by_row_and_column(self):
        generator = np.random.default_rng(0)
        a, a_zero = (generator.integers(0, 256, shape).astype("uint8") for shape in [(3, 40), 3])
        b, b_zero = (generator.integers(-128, 128, shape).astype("int8") for shape in [(40, 5), 5])
        model = model_of("(uint8[3, 40] a) => (int32[] y) { y = MatMulInteger(a, b, az, bz) }",
                         b=b, az=a_zero, bz=b_zero)
        y = (a.astype("int32") - a_zero[:, None]) @ (b.astype("int32") - b_zero)
        self.verify(model, [a], [y])

    def test_a_norm_leaves_zeros_as_they_are(self):
        model = model_of("(float[2, 2] x) => (float[] y) { y = LpNormalization(x) }")
        x = np.array([[3, -4], [0, 0]], "float32")
        self.verify(model, [x], [x / 5])


if __name__ == "__main__":
    unittest.main()
