"""The models that supplement the default embedder. Each is loaded when first needed, and none is required."""

import logging
import os
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from jitney_core.errors import shorten
from jitney_core.process import clock
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding.contract import Embedder

log = structlog.get_logger()

_ASK_AGAIN_SECONDS = 3_600


class Supplement(NamedTuple):
    name: str
    weights: str
    """The ONNX file, among those that are published under that name."""
    loss: str
    """What to log if it cannot be had."""
    level: int = logging.INFO
    prefix: str = ""
    """What the model was trained to find before each text."""


MULTILINGUAL = Supplement(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "onnx/model_quint8_avx2.onnx",
    "languages other than English are matched mostly by their words",
    logging.WARNING,
)
SECOND_ENGLISH = Supplement(
    "Xenova/e5-small-v2", "onnx/model_quantized.onnx", "routing with one model, not two", prefix="query: "
)
"""Its makers' own file is not quantised, and with that a route takes nearly 20 ms."""

_locks: defaultdict[Supplement, threading.Lock] = defaultdict(threading.Lock)
_loaded: dict[tuple[Supplement, str | None], Embedder | None] = {}


def load_supplement(settings: EmbeddingSettings, supplement: Supplement) -> Embedder | None:
    """The process's one copy, or None until it restarts. It blocks, perhaps for a download."""
    if not settings.is_supplemented:
        return None
    key = supplement, settings.folder
    with _locks[supplement]:
        if key not in _loaded:
            try:
                in_folder = settings.folder and Path(settings.folder, supplement.name).expanduser().absolute()
                _loaded[key] = _open(supplement, str(in_folder)) if in_folder else _from_hub(supplement)
            except Exception as error:  # The hub, the tokenizer and onnxruntime share no narrower class.
                reason = shorten(" ".join(str(error).split()), 300)
                log.log(supplement.level, supplement.loss, model=supplement.name, reason=reason)
                _loaded[key] = None
        return _loaded[key]


def _open(supplement: Supplement, place: str) -> Embedder:
    from jitney_core.text.embedding.onnx import OnnxEmbedder

    return OnnxEmbedder(place, [supplement.weights], supplement.prefix)


def _from_hub(supplement: Supplement) -> Embedder:
    """A failure is noted on disk, so that on a machine without the hub not every new process waits for it."""
    from huggingface_hub import try_to_load_from_cache

    note = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jitney", "unavailable", supplement.name)
    is_recent = note.is_file() and clock.now() - note.stat().st_mtime < _ASK_AGAIN_SECONDS
    if is_recent and not isinstance(try_to_load_from_cache(supplement.name, supplement.weights), str):
        raise FileNotFoundError(f"Its download failed within the last hour. Delete {note} to try again sooner.")
    try:
        return _open(supplement, supplement.name)
    except Exception:
        with suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()
        raise
