"""The models' ONNX exports verify with no node left out, at sizes that they were not traced at."""

import unittest
import warnings

import harness
import models
import onnx
import torch
import transformers


def mixtral():
    module, inputs = models.mixtral()
    module.model.set_experts_implementation("batched_mm")  # The default cannot be exported.
    return module, inputs


def mamba():
    config = transformers.MambaConfig(**{**models.TEXT, "num_hidden_layers": 1}, state_size=4,
                                      use_cache=False)
    # Tracing unrolls its scan, so the length stays.
    return (models.Call(transformers.MambaForCausalLM(config), models.logits),
            lambda batch, length: models.tokens(batch, 5))


class ExportTest(harness.TestCase):
    def check(self, make):
        torch.manual_seed(0)
        module, inputs = make()
        traced, given = inputs(2, 7), inputs(3, 9)
        dims = {f"input_{i}": {axis: "length" if axis else "batch"
                               for axis in range(x.dim()) if x.shape[axis] != y.shape[axis]}
                for i, (x, y) in enumerate(zip(traced, given))}
        folder = self.folder()
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # conda-forge's onnxscript is too old for this PyTorch's other exporter.
            torch.onnx.export(module.eval(), traced, folder / "model.onnx", dynamo=False,
                              opset_version=18, input_names=list(dims), dynamic_axes=dims)
            tensors = {"output_0": module(*given), **dict(zip(dims, given))}
        for name, tensor in tensors.items():
            onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy()), folder / f"{name}.pb")
        result = harness.run("tilesmith", "onnx", folder / "model.onnx", f"--verify={folder}")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertNotIn("needs its size", result.stdout)

    def test_exports_verify(self):
        for make in (models.llama, mixtral, models.bert, models.vit, models.whisper_encoder,
                     models.resnet18, mamba):
            with self.subTest(make.__name__):
                self.check(make)


if __name__ == "__main__":
    unittest.main()
