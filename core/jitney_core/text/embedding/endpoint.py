"""Embeddings from a server that speaks OpenAI's API."""

import time
from collections.abc import Sequence

import httpx2
import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from jitney_core.errors import shorten
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding.contract import EmbedderUnavailable, unit_rows

_BATCH = 32
_CHARACTERS = 2_000
"""About 500 tokens of English. Many servers refuse a text that is longer than their model reads."""
_TIMEOUT = httpx2.Timeout(30, connect=3)
_BACKOFF_SECONDS = 5
"""How long a server that did not answer is left alone, so that every request does not wait for it."""


class _Row(Struct):
    embedding: list[float]
    index: int | None = None
    """Some servers never send it, and some leave it out when it is 0."""


class _Reply(Struct):
    data: list[_Row]
    model: str = ""


def _in_order(rows: list[_Row]) -> list[_Row]:
    """Rows without an index take the places that no other row names, in the order in which they came."""
    named = {row.index for row in rows}
    free = (place for place in range(len(rows)) if place not in named)
    return sorted(rows, key=lambda row: next(free) if row.index is None else row.index)


class EndpointEmbedder:
    def __init__(self, settings: EmbeddingSettings) -> None:
        key = settings.api_key
        self._client = httpx2.Client(
            base_url=settings.url or "",
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=_TIMEOUT,
        )
        self._model = settings.model
        self._retry_at = 0.0
        try:
            self.identity, probe = self._request(["dimensions"])
        except EmbedderUnavailable:
            self._client.close()
            raise
        self.dimensions = probe.shape[1]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for start in range(0, len(texts), _BATCH):
            identity, rows = self._request(texts[start : start + _BATCH])
            if identity != self.identity:
                raise self._unavailable(f"now serves {identity}, not {self.identity}; restart to embed afresh")
            vectors[start : start + _BATCH] = rows
        return unit_rows(vectors)

    def _request(self, texts: Sequence[str]) -> tuple[str, NDArray[np.float32]]:
        if time.monotonic() < self._retry_at:
            raise self._unavailable("did not answer a moment ago")
        inputs = [text[:_CHARACTERS].encode(errors="replace").decode() or " " for text in texts]
        try:
            response = self._client.post("embeddings", json={"model": self._model, "input": inputs})
        except httpx2.HTTPError as error:
            self._retry_at = time.monotonic() + _BACKOFF_SECONDS
            raise self._unavailable(f"did not answer ({type(error).__name__})") from None
        if not response.is_success:
            raise self._unavailable(f"answered {response.status_code}: {shorten(response.text, 200)}")
        try:
            reply = msgspec.json.decode(response.content, type=_Reply)
            rows = np.array([row.embedding for row in _in_order(reply.data)], np.float32)
        except (msgspec.DecodeError, ValueError) as error:
            raise self._unavailable(f"did not answer with embeddings: {error}") from None
        if len(rows) != len(texts) or not rows.size or not np.isfinite(rows).all():
            raise self._unavailable(f"did not give one usable vector for each of {len(texts)} texts")
        # Some servers ignore the name that they are asked for, and report the model that they run.
        return f"openai:{reply.model or self._model}:{rows.shape[1]}", rows

    def _unavailable(self, cause: str) -> EmbedderUnavailable:
        server = self._client.base_url.netloc.decode()
        return EmbedderUnavailable(f"The embedding server at {server} {cause}. Check the [embedding] settings.")
