"""Writes ONNX models, and runs `tilesmith onnx` on them."""

import harness
import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def model_of(graph, opset=17, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}, "custom" : 1]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def random(*shape, dtype="float32"):
    """Eighths, so that sums and products are exact in any order."""
    return (np.random.default_rng(shape).integers(-16, 17, shape) / 8).astype(dtype)


def kernel_rows(result):
    """Each row's ops."""
    header, *rows = result.stdout.split("\n\n")[0].splitlines()
    return [row[header.index("ops"):header.index("variant")].strip() for row in rows]


class TestCase(harness.TestCase):
    def save(self, model):
        path = self.folder() / "model.onnx"
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return path

    def run_onnx(self, model, *flags, code=0):
        path = model if hasattr(model, "parent") else self.save(model)
        result = harness.run("tilesmith", "onnx", path, *flags)
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result

    def verify(self, model, inputs, outputs, *flags, code=0):
        folder = self.folder()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for index, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), str(folder / f"{kind}_{index}.pb"))
        return self.run_onnx(model, f"--verify={folder}", *flags, code=code)

    def assert_refused(self, model, *flags, saying):
        result = self.run_onnx(model, *flags, code=1)
        self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1), result.stderr)
        self.assertIn(saying, result.stderr)
