"""Small text models run by onnxruntime: an embedder with mean pooling, and a cross-encoder."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from jitney_core.text.embedding.contract import unit_rows

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = ("tokenizer.json",)
_HUB_TIMEOUT_SECONDS = 5
_TOKENS = 256
_CHARACTERS = 16 * _TOKENS


class OnnxEmbedder:
    def __init__(self, model: str, prefix: str = "") -> None:
        weights, tokenizer = find_file(model, _WEIGHTS), find_file(model, _TOKENIZER)
        # Named by content, so that moving a model to a folder keeps its vectors, and replacing it in place does not.
        self.identity = f"onnx:{_digest(weights)}:{_digest(tokenizer)}"
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self._session = _open_session(weights)
        self._prefix = prefix
        self.dimensions = len(self._pooled(""))

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One at a time: a quantised model scales by the whole batch, so a text's vector would depend on its neighbours.
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for row, text in enumerate(texts):
            vectors[row] = self._pooled(self._prefix + text)
        return unit_rows(vectors)

    def _pooled(self, text: str) -> NDArray[np.float32]:
        tokens = self._tokenizer.encode(_encodable(text), padding=None, truncation=Truncation(max_length=_TOKENS))
        output = _run(self._session, tokens)
        return output.mean(axis=0) if output.ndim == 2 else output


class CrossEncoder:
    def __init__(self, model: str) -> None:
        self._tokenizer = Tokenizer.from_file(find_file(model, _TOKENIZER)).compile()
        self._session = _open_session(find_file(model, _WEIGHTS))

    def relevance(self, query: str, texts: Sequence[str]) -> list[float]:
        """How well each text answers the query, from 0 to 1."""
        logits = np.array([self._logit(query, text) for text in texts])
        return list(map(float, 1 / (1 + np.exp(-logits.clip(-50, 50)))))

    def _logit(self, query: str, text: str) -> float:
        cut = Truncation(max_length=_TOKENS)
        tokens = self._tokenizer.encode((_encodable(query), _encodable(text)), padding=None, truncation=cut)
        return _run(self._session, tokens).item()


def _encodable(text: str) -> str:
    return text[:_CHARACTERS].encode(errors="replace").decode()


def _run(session: Any, tokens: Any) -> NDArray[np.float32]:
    columns = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
    feed = {node.name: np.array([columns[node.name]], np.int64) for node in session.get_inputs()}
    output: NDArray[np.float32] = session.run(None, feed)[0][0]
    return output


def _open_session(weights: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read at import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # The calling thread does the work. A pool would spin between requests, and gains little on one short text.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def find_file(model: str, names: Sequence[str]) -> Path:
    """The first of the named files that the model has."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        path = next((folder / name for name in names if (folder / name).is_file()), None)
    elif model.startswith((".", "~")) or folder.is_absolute():
        raise FileNotFoundError("there is no such folder")
    else:
        path = _from_hub(model, names)
    if path is None:
        raise FileNotFoundError(f"it has no {names[-1]}")
    return path


def _from_hub(model: str, names: Sequence[str]) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        if isinstance(cached := hub.try_to_load_from_cache(model, name), str):
            return Path(cached)
    for name in names:
        try:
            # A download keeps retrying a hub that is down. This asks once.
            hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=_HUB_TIMEOUT_SECONDS)
        except EntryNotFoundError:
            continue
        return Path(hub.hf_hub_download(model, name))
    return None
