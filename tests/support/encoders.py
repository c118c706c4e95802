"""The default embedder's supplements, built from safetensors, since some mirrors of the hub serve nothing else.

Users download published ONNX files. This builds the same networks from the same weights, and quantises them with the
same types as those files have. It needs no torch.
"""

import json
import math
import os
import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download, snapshot_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from jitney_core.text.embedding.supplements import MULTILINGUAL, SECOND_ENGLISH

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitney" / "models"
_RECIPES = {
    MULTILINGUAL: (MULTILINGUAL.name, "QUInt8"),
    SECOND_ENGLISH: ("intfloat/e5-small-v2", "QInt8"),
}
"""Whose safetensors each is built from, and the type of its weights."""


def supplemented(*supplements):
    """The `[embedding]` table of a crew that has these supplements, or both. They are built once."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    for supplement in supplements or _RECIPES:
        tokenizer, weights = (FOLDER / supplement.name / name for name in ("tokenizer.json", supplement.weights))
        with FileLock(FOLDER / "lock"):
            if not tokenizer.exists():  # It is written last.
                weights.parent.mkdir(parents=True, exist_ok=True)
                source, weight_type = _RECIPES[supplement]
                _export(source, weight_type, weights)
                shutil.copy(hf_hub_download(source, tokenizer.name), tokenizer)
    return {"folder": str(FOLDER)}


def _export(model, weight_type, target):
    from onnxruntime.quantization import QuantType, quantize_dynamic

    folder = Path(snapshot_download(model, allow_patterns=["config.json", "model.safetensors"]))
    network = _Network(json.loads((folder / "config.json").read_bytes()), load_file(folder / "model.safetensors"))
    # Signed weights keep to seven bits, since a processor without VNNI can overflow on eight.
    options = {"weight_type": QuantType[weight_type], "reduce_range": weight_type == "QInt8", "per_channel": True}
    quantize_dynamic(network.build(), target, ["MatMul", "Gather"], **options)


class _Network:
    """A BERT encoder for one text at a time, which therefore needs no attention mask."""

    def __init__(self, config, weights):
        self._config = config
        self._weights = weights
        self._nodes, self._constants = [], []
        self._width, self._heads = config["hidden_size"], config["num_attention_heads"]

    def build(self):
        inputs = ["input_ids", "token_type_ids"]
        length = self._op("Shape", inputs[0], start=1)
        state = self._op("Slice", self._weight("embeddings.position_embeddings.weight"), np.array([0]), length)
        for table, ids in zip(("word", "token_type"), inputs, strict=True):
            state = self._op(
                "Add", self._op("Gather", self._weight(f"embeddings.{table}_embeddings.weight"), ids), state
            )
        state = self._norm(state, "embeddings.LayerNorm")
        for layer in range(self._config["num_hidden_layers"]):
            state = self._layer(state, f"encoder.layer.{layer}")
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in inputs],
            [helper.make_tensor_value_info(state, TensorProto.FLOAT, [1, "tokens", self._width])],
            self._constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)

    def _layer(self, state, name):
        parts = ["self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"]
        query, key, value, output, norm = (f"{name}.attention.{part}" for part in parts)

        def heads(part, order):
            split = self._op("Reshape", self._dense(state, part), np.array([0, 0, self._heads, -1]))
            return self._op("Transpose", split, perm=order)

        scores = self._op("MatMul", heads(query, [0, 2, 1, 3]), heads(key, [0, 2, 3, 1]))
        scores = self._op("Mul", scores, np.array(math.sqrt(self._heads / self._width), np.float32))
        shares = self._op("Softmax", scores)
        mixed = self._op("Transpose", self._op("MatMul", shares, heads(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        mixed = self._dense(self._op("Reshape", mixed, np.array([0, 0, -1])), output)
        state = self._norm(self._op("Add", state, mixed), norm)
        wide = self._op("Gelu", self._dense(state, f"{name}.intermediate.dense"))
        return self._norm(self._op("Add", state, self._dense(wide, f"{name}.output.dense")), f"{name}.output.LayerNorm")

    def _dense(self, state, name):
        product = self._op("MatMul", state, self._weight(f"{name}.weight").T)
        return self._op("Add", product, self._weight(f"{name}.bias"))

    def _norm(self, state, name):
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._op("LayerNormalization", state, scale, shift, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name):
        return self._weights[name].astype(np.float32, copy=False)

    def _op(self, kind, *inputs, **attributes):
        """Add a node, whose inputs are arrays or the names of earlier outputs. Returns the name of its own."""
        output = f"{kind}{len(self._nodes)}"
        names = [given if isinstance(given, str) else f"{output}.{place}" for place, given in enumerate(inputs)]
        for name, given in zip(names, inputs, strict=True):
            if not isinstance(given, str):
                self._constants.append(numpy_helper.from_array(given, name))
        self._nodes.append(helper.make_node(kind, names, [output], name=output, **attributes))
        return output
