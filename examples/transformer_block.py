"""Builds one BERT-style transformer block as ONNX, and plans it through a running tilesmithd."""

import argparse
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

BUILT_COMMAND = Path(__file__).resolve().parents[1] / "build/release/bin/tilesmith"


class Builder:
    """Collects nodes and random weights. Each method gives the name of its result."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def op(self, kind: str, output: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, name: str, value: Any, dtype: str | None = None) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value, dtype or self.dtype), name))
        return name

    def weights(self, name: str, *shape: int) -> str:
        return self.constant(name, self._random.normal(0, shape[0] ** -0.5, shape))

    def linear(self, name: str, x: str, inputs: int, outputs: int) -> str:
        weights = self.weights(f"{name}.weight", inputs, outputs)
        product = self.op("MatMul", f"{name}.product", x, weights)
        return self.op("Add", name, product, self.weights(f"{name}.bias", outputs))

    def add_and_norm(self, name: str, x: str, residual: str, hidden: int) -> str:
        total = self.op("Add", f"{name}.sum", x, residual)
        scale, bias = (self.weights(f"{name}.{part}", hidden) for part in ("scale", "bias"))
        return self.op("LayerNormalization", name, total, scale, bias)

    def gelu(self, name: str, x: str) -> str:
        scaled = self.op("Div", f"{name}.scaled", x, self.constant(f"{name}.root2", math.sqrt(2)))
        erf = self.op("Erf", f"{name}.erf", scaled)
        gate = self.op("Add", f"{name}.gate", erf, self.constant(f"{name}.one", 1))
        gated = self.op("Mul", f"{name}.gated", x, gate)
        return self.op("Mul", name, gated, self.constant(f"{name}.half", 0.5))

    def attention(self, x: str, hidden: int, heads: int) -> str:
        by_head = self.constant("by_head", [0, 0, heads, hidden // heads], "int64")

        def project(name: str, perm: list[int]) -> str:
            projected = self.linear(name, x, hidden, hidden)
            split = self.op("Reshape", f"{name}.split", projected, by_head)
            return self.op("Transpose", f"{name}.heads", split, perm=perm)

        query = project("query", [0, 2, 1, 3])
        key = project("key", [0, 2, 3, 1])
        value = project("value", [0, 2, 1, 3])
        scores = self.op("MatMul", "scores", query, key)
        scaled = self.op("Mul", "scaled", scores, self.constant("scale", (hidden // heads) ** -0.5))
        mixed = self.op("MatMul", "mixed", self.op("Softmax", "weights", scaled), value)
        by_token = self.op("Transpose", "by_token", mixed, perm=[0, 2, 1, 3])
        merged = self.op("Reshape", "merged", by_token, self.constant("flat", [0, 0, -1], "int64"))
        return self.linear("attention", merged, hidden, hidden)


def transformer_block(hidden: int = 768, heads: int = 12, dtype: str = "float16") -> Any:
    """A model from x to y, both [batch, tokens, hidden]."""
    block = Builder(dtype)
    middle = block.add_and_norm("middle", block.attention("x", hidden, heads), "x", hidden)
    wide = block.gelu("gelu", block.linear("up", middle, hidden, 4 * hidden))
    block.add_and_norm("y", block.linear("down", wide, 4 * hidden, hidden), middle, hidden)

    element_type = block.constants[-1].data_type
    x, y = (helper.make_tensor_value_info(name, element_type, ["batch", "tokens", hidden])
            for name in "xy")
    graph = helper.make_graph(block.nodes, "transformer_block", [x], [y], block.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="where to write the .onnx file")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--tilesmith", default=BUILT_COMMAND, help="the tilesmith command")
    arguments = parser.parse_args()

    model = transformer_block()
    onnx.checker.check_model(model)
    onnx.save(model, str(arguments.model))
    return subprocess.call([arguments.tilesmith, "onnx", arguments.model, "--dim=batch=8",
                            "--dim=tokens=512", f"--server={arguments.server}"])


if __name__ == "__main__":
    sys.exit(main())
