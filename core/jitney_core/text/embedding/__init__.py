"""Text as unit vectors, from an ONNX model or an OpenAI-compatible server. Everything here blocks."""

import threading
import time

from jitney_core.errors import shorten
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding.contract import Embedder, EmbedderUnavailable

__all__ = ["RETRY_SECONDS", "Embedder", "EmbedderUnavailable", "load_embedder"]

RETRY_SECONDS = 60
"""How long a failure to load is remembered, so that a hub that is down does not slow every request."""


_lock = threading.Lock()
_loaded: dict[EmbeddingSettings, Embedder] = {}
_failed: dict[EmbeddingSettings, tuple[float, str]] = {}


def load_embedder(settings: EmbeddingSettings) -> Embedder:
    """The process's one embedder for these settings. Raises `EmbedderUnavailable`."""
    if embedder := _loaded.get(settings):
        return embedder
    with _lock:
        if settings not in _loaded:
            _loaded[settings] = _load(settings)
        return _loaded[settings]


def _load(settings: EmbeddingSettings) -> Embedder:
    retry_at, message = _failed.get(settings, (0.0, ""))
    if time.monotonic() < retry_at:
        raise EmbedderUnavailable(message)
    if settings.url:
        from jitney_core.text.embedding.endpoint import EndpointEmbedder

        return EndpointEmbedder(settings)
    try:
        from jitney_core.text.embedding.onnx import OnnxEmbedder

        return OnnxEmbedder(settings.model)
    except Exception as error:  # The hub, the tokenizer and onnxruntime share no narrower class.
        cause = shorten(" ".join(str(error).split()), 300).rstrip(".") or type(error).__name__
        message = (
            f"The embedding model {settings.model!r} cannot be loaded: {cause}. Set embedding.model to a name on "
            "Hugging Face, or to a folder that holds model.onnx and tokenizer.json."
        )
        _failed[settings] = (time.monotonic() + RETRY_SECONDS, message)
        raise EmbedderUnavailable(message) from error
