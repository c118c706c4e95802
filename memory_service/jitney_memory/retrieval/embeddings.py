"""The embedder as the service uses it: off the event loop, and optional."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import structlog

from jitney_core.process.background import stop_tasks
from jitney_core.services.memory_facade import OPTIONAL_TIMEOUT_SECONDS
from jitney_core.text.embedding import Embedder, EmbedderUnavailable
from jitney_core.values.functions import in_thread
from jitney_memory.long_term.records import Vector
from jitney_memory.ranking.passages import passages_of

log = structlog.get_logger()

_LOAD_WAIT_SECONDS = OPTIONAL_TIMEOUT_SECONDS * 2 / 3
"""How long requests wait for the first load, which may be a download. An agent must get its hits before it gives up."""
_RETRY_SECONDS = 2
_NUMBER_BYTES = 2


class Embeddings:
    def __init__(self, load: Callable[[], Embedder | None]) -> None:
        """`load` blocks. It is called again for as long as it gives None or raises `EmbedderUnavailable`."""
        self._load_embedder = load
        self._embedder: Embedder | None = None
        self._loading: asyncio.Task[None] | None = None
        self._waited = asyncio.Event()
        self._warned = False

    def start(self) -> None:
        if self._loading is None:
            self._loading = asyncio.create_task(self._load())

    async def identity(self) -> str | None:
        """None until the embedder has loaded, and the same ever after."""
        self.start()
        await self._waited.wait()
        return self._embedder.identity if self._embedder else None

    def vectors_in(self, data: bytes) -> int:
        assert self._embedder, "Stored vectors are read only for an embedder that has loaded."
        return len(data) // (_NUMBER_BYTES * self._embedder.dimensions)

    async def embed(self, texts: Sequence[str], *, with_passages: bool = False) -> list[Vector]:
        """A `Vector` for each text, or none at all while the embedder is down."""
        await self.identity()
        if not (embedder := self._embedder):
            return []
        try:
            vectors = await asyncio.to_thread(_embed, embedder, texts, with_passages)
        except EmbedderUnavailable as error:
            self._warn(error)
            return []
        self._warned = False
        return vectors

    async def close(self) -> None:
        if self._loading:
            await stop_tasks(self._loading)

    async def _load(self) -> None:
        timer = asyncio.get_running_loop().call_later(_LOAD_WAIT_SECONDS, self._waited.set)
        try:
            while True:
                try:
                    self._embedder = await in_thread(self._load_embedder, "load-embedder")
                    if self._embedder:
                        return
                except EmbedderUnavailable as error:
                    self._warn(error)
                self._waited.set()
                await asyncio.sleep(_RETRY_SECONDS)
        finally:
            timer.cancel()
            self._waited.set()

    def _warn(self, error: EmbedderUnavailable) -> None:
        if not self._warned:
            log.warning("memory is recalled by keywords alone", reason=str(error))
        self._warned = True


def _embed(embedder: Embedder, texts: Sequence[str], with_passages: bool) -> list[Vector]:
    groups = [[text, *(passages_of(text) if with_passages else [])] for text in texts]
    rows = embedder.embed([part for group in groups for part in group]).astype("<f2")
    spans = pairwise(accumulate(map(len, groups), initial=0))
    return [Vector(embedder.identity, rows[start:end].tobytes()) for start, end in spans]
