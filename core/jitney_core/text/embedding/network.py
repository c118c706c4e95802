"""A BERT encoder as an ONNX graph with 8-bit weights, built from its makers' safetensors without torch.

The graph reads one text at a time, and so needs no attention mask. A change to what it computes calls for a new
`supplements.VERSION`.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_RUNTIME = "com.microsoft"
"""The domain of onnxruntime's own operators."""
_ROWS_AT_ONCE = 4_096
"""A multilingual vocabulary takes 400 MB as floats, so it is never read whole."""


def build(config: Path, weights: Path) -> bytes:
    """The graph gives a vector for each token."""
    with safe_open(weights, "numpy") as tensors:
        return _Network(json.loads(config.read_bytes()), tensors).serialised()


class _Network:
    def __init__(self, config: dict[str, Any], tensors: Any) -> None:
        self._config = config
        self._tensors = tensors
        self._width, self._heads = config["hidden_size"], config["num_attention_heads"]
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)]
        self._model = helper.make_model(helper.make_graph([], "bert", [], []), opset_imports=opsets, ir_version=9)
        self._graph = self._model.graph

    def serialised(self) -> bytes:
        length = self._op("Shape", "input_ids", start=1)
        state = self._op("Slice", self._weight("embeddings.position_embeddings.weight"), np.array([0]), length)
        for table, ids in (("word", "input_ids"), ("token_type", "token_type_ids")):
            self._graph.input.append(helper.make_tensor_value_info(ids, TensorProto.INT64, [1, "tokens"]))
            state = self._op("Add", self._look_up(ids, f"embeddings.{table}_embeddings"), state)
        state = self._norm(state, "embeddings.LayerNorm")
        for layer in range(self._config["num_hidden_layers"]):
            state = self._layer(state, f"encoder.layer.{layer}")
        self._graph.output.append(helper.make_tensor_value_info(state, TensorProto.FLOAT, [1, "tokens", self._width]))
        serialised: bytes = self._model.SerializeToString()
        return serialised

    def _layer(self, state: str, name: str) -> str:
        def heads(part: str, order: list[int]) -> str:
            projected = self._dense(state, f"{name}.attention.self.{part}")
            return self._op("Transpose", self._op("Reshape", projected, np.array([0, 0, self._heads, -1])), perm=order)

        scores = self._op("MatMul", heads("query", [0, 2, 1, 3]), heads("key", [0, 2, 3, 1]))
        scores = self._op("Mul", scores, np.array(math.sqrt(self._heads / self._width), np.float32))
        mixed = self._op("MatMul", self._op("Softmax", scores), heads("value", [0, 2, 1, 3]))
        mixed = self._op("Reshape", self._op("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))
        attended = self._add_to(state, mixed, f"{name}.attention.output")
        wide = self._op("Gelu", self._dense(attended, f"{name}.intermediate.dense"))
        return self._add_to(attended, wide, f"{name}.output")

    def _add_to(self, state: str, update: str, name: str) -> str:
        return self._norm(self._op("Add", state, self._dense(update, f"{name}.dense")), f"{name}.LayerNorm")

    def _look_up(self, ids: str, name: str) -> str:
        rows, scales = self._quantised(f"{name}.weight", 127)
        found = self._op("Cast", self._op("Gather", rows, ids), to=TensorProto.FLOAT)
        return self._op("Mul", found, self._op("Gather", scales[:, None], ids))

    def _dense(self, state: str, name: str) -> str:
        # These keep to seven bits, since a processor without VNNI can overflow when it multiplies by eight.
        rows, scales = self._quantised(f"{name}.weight", 63)
        zeros, bias = np.zeros(len(rows), np.int8), self._weight(f"{name}.bias")
        return self._op("DynamicQuantizeMatMul", state, rows.T, scales, zeros, bias, domain=_RUNTIME)

    def _norm(self, state: str, name: str) -> str:
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._op("LayerNormalization", state, scale, shift, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._tensors.get_tensor(name), np.float32)

    def _quantised(self, name: str, most: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        """A matrix as whole numbers from `-most` to `most`, and for each row the factor that restores it."""
        matrix = self._tensors.get_slice(name)
        count, width = matrix.get_shape()
        rows, scales = np.empty((count, width), np.int8), np.empty(count, np.float32)
        for start in range(0, count, _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, count))
            floats = np.asarray(matrix[part], np.float32)
            scales[part] = np.abs(floats).max(axis=1).clip(min=1e-12) / most
            rows[part] = np.rint(floats / scales[part, None])
        return rows, scales

    def _op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add a node, whose inputs are arrays or the names of earlier outputs. Returns the name of its own."""
        output = f"{kind}{len(self._graph.node)}"
        names = [given if isinstance(given, str) else f"{output}.{place}" for place, given in enumerate(inputs)]
        for name, given in zip(names, inputs, strict=True):
            if not isinstance(given, str):
                self._graph.initializer.append(numpy_helper.from_array(given, name))
        self._graph.node.append(helper.make_node(kind, names, [output], name=output, **attributes))
        return output
