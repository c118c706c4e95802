"""The models that supplement the default embedder. Each is loaded when first needed, and none is required.

Each is built once from its makers' safetensors, which every mirror of the hub serves, while few serve ONNX files.
"""

import logging
import math
import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import structlog

from jitney_core.errors import shorten
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding.contract import Embedder

log = structlog.get_logger()

VERSION = 1
"""Raise it with any change to what `network` builds, so that models that were built before are passed over."""

_WAIT_SECONDS = 180.0
"""How long requests wait for the first load, which may be a download, before they go on without it."""
_RETRY_SECONDS = 600.0


class Supplement(NamedTuple):
    name: str
    loss: str
    """What to log if it cannot be had."""
    level: int = logging.INFO
    prefix: str = ""
    """What the model was trained to find before each text."""


MULTILINGUAL = Supplement(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "languages other than English are matched mostly by their words",
    logging.WARNING,
)
SECOND_ENGLISH = Supplement("intfloat/e5-small-v2", "routing with one model, not two", prefix="query: ")


class _Loader:
    """Loads one supplement in a thread of its own, so that a slow download holds up neither requests nor an exit."""

    def __init__(self, supplement: Supplement, folder: str | None) -> None:
        self._supplement, self._folder = supplement, folder
        self._embedder: Embedder | None = None
        self._tried = threading.Event()
        self._wait_until = time.monotonic() + _WAIT_SECONDS
        self._try_at = -math.inf
        self._starting = threading.Lock()

    def embedder(self) -> Embedder | None:
        with self._starting:
            if time.monotonic() >= self._try_at:
                self._try_at = math.inf
                threading.Thread(target=self._load, name="load-supplement", daemon=True).start()
        self._tried.wait(max(0, self._wait_until - time.monotonic()))
        return self._embedder

    def _load(self) -> None:
        supplement = self._supplement
        try:
            from jitney_core.text.embedding.onnx import OnnxEmbedder

            self._embedder = OnnxEmbedder(str(_built(supplement.name, self._folder)), supplement.prefix)
        except Exception as error:  # The hub, the tokenizer and onnxruntime share no narrower class.
            reason = shorten(" ".join(str(error).split()), 300)
            log.log(supplement.level, supplement.loss, model=supplement.name, reason=reason)
            self._try_at = time.monotonic() + _RETRY_SECONDS
        self._tried.set()


_loaders: dict[tuple[Supplement, str | None], _Loader] = {}


def load_supplement(settings: EmbeddingSettings, supplement: Supplement) -> Embedder | None:
    """The process's one copy, or None for now. Only the first load is waited for, so it is cheap to ask again."""
    if not settings.is_supplemented:
        return None
    key = supplement, settings.folder
    return (_loaders.get(key) or _loaders.setdefault(key, _Loader(*key))).embedder()


def _built(name: str, folder: str | None) -> Path:
    """The folder of the model's ONNX file and tokenizer. It appears whole or not at all."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    from jitney_core.text.embedding.onnx import find_file

    place = Path(folder or Path(HF_ASSETS_CACHE, "jitney"), name, f"v{VERSION}").expanduser().absolute()
    if place.is_dir():
        return place
    config, tokenizer = find_file(name, ["config.json"]), find_file(name, ["tokenizer.json"])
    place.parent.mkdir(parents=True, exist_ok=True)
    log.info("downloading and building a model, which is done once", model=name, folder=str(place))
    weights = find_file(name, ["model.safetensors"])

    from jitney_core.text.embedding.network import build

    with tempfile.TemporaryDirectory(dir=place.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        (draft / "model.onnx").write_bytes(build(config, weights))
        shutil.copyfile(tokenizer, draft / "tokenizer.json")
        try:
            draft.rename(place)
        except OSError:
            if not place.is_dir():  # Otherwise another process has just built the same.
                raise
    return place
