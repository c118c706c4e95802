"""Gives the indexed memories one embedder's vectors: from the store, or else newly made and stored."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import TYPE_CHECKING, Protocol, TypeVar

from jitney_memory.long_term.archive import PAGE, Archive
from jitney_memory.ranking.passages import is_long
from jitney_memory.retrieval.embeddings import Embeddings

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex
    from jitney_memory.search.space import Space

Outcome = TypeVar("Outcome")

_BATCH = 32
_CHARACTERS_WAITED_FOR = 100_000
"""How much text a recall embeds before it searches."""


class RunsOnIndex(Protocol):
    def __call__(self, job: Callable[[MemoryIndex], Outcome]) -> Awaitable[Outcome]: ...


class Backlog:
    def __init__(
        self, archive: Archive, embeddings: Embeddings, run: RunsOnIndex, space_of: Callable[[MemoryIndex], Space]
    ) -> None:
        self._archive = archive
        self._embeddings = embeddings
        self._run = run
        self._space_of = space_of
        self._fetching = asyncio.Lock()
        self._embedding = asyncio.Lock()
        self.unembedded: set[int] = set()
        """Rows that were written under another embedder, while it was down, or without passages."""

    async def prepare_recall(self) -> None:
        """A long backlog is left to the background."""
        await self.fetch()
        if 0 < len(self.unembedded) <= _BATCH:
            rows = list(self.unembedded)
            records = await self._run(lambda index: index.held(rows))
            if sum(len(record.text) for record in records) <= _CHARACTERS_WAITED_FOR:
                await self.embed_batch()

    async def fetch(self) -> None:
        async with self._fetching:
            is_wanted = await self._run(lambda index: bool(self._space_of(index).unfetched))
            if not is_wanted or not (embedder := await self._embeddings.identity()):
                return  # Asking for the identity would load the embedder.
            unfetched = await self._run(lambda index: sorted(self._space_of(index).unfetched))
            for start in range(0, len(unfetched), PAGE):
                rows = unfetched[start : start + PAGE]
                found = await self._stored(embedder, rows)
                self.unembedded.update(row for row in rows if row not in found)
                await self._add(rows, found)

    async def embed_batch(self) -> bool:
        """False while the embedder is down."""
        if not (embedder := await self._embeddings.identity()):
            return False
        async with self._embedding:
            if not (rows := list(islice(self.unembedded, _BATCH))):
                return True
            found = await self._stored(embedder, rows)  # Another replica may have made them by now.
            if records := await self._run(lambda index: index.held(row for row in rows if row not in found)):
                texts = [record.text for record in records]
                if not (vectors := await self._embeddings.embed(texts, with_passages=True)):
                    return False
                made = list(zip(records, vectors, strict=True))
                await self._archive.save_vectors({record.id: vector for record, vector in made})
                found.update((record.row, vector.data) for record, vector in made)
            await self._add(rows, found)
            self.unembedded.difference_update(rows)
            return True

    async def _stored(self, embedder: str, rows: list[int]) -> dict[int, bytes]:
        """A long text that was stored with one vector, for its start, counts as having none."""
        found = await self._archive.vectors(embedder, rows)
        single = [row for row, data in found.items() if self._embeddings.vectors_in(data) == 1]
        partial = await self._run(lambda index: {it.row for it in index.held(single) if is_long(it.text)})
        return {row: data for row, data in found.items() if row not in partial}

    async def _add(self, sought: list[int], found: dict[int, bytes]) -> None:
        parts = {row: _split(data, self._embeddings.vectors_in(data)) for row, data in found.items()}

        def add(index: MemoryIndex) -> None:
            self._space_of(index).add(index.held(parts), parts)
            self._space_of(index).unfetched.difference_update(sought)

        await self._run(add)


def _split(data: bytes, count: int) -> list[bytes]:
    size = len(data) // count
    return [data[start : start + size] for start in range(0, len(data), size)]
