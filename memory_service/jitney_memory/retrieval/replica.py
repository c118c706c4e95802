"""This process's copy of the indexes, kept up to date with the store.

A recall first reads the feed to its end, so it sees every write that any replica has acknowledged. The indexes belong
to one thread, and run their jobs in order; a job may be repeated, so a cancelled request leaves nothing half done.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import structlog

from jitney_core.process import clock
from jitney_core.services.memory import Recall, Recalled
from jitney_core.settings import Settings
from jitney_memory.long_term.archive import PAGE, Archive, Changes
from jitney_memory.long_term.records import Head, Reach, Record
from jitney_memory.ranking.passages import is_long
from jitney_memory.retrieval.embeddings import Embeddings

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex
    from jitney_memory.search.recall import RecallSearch

Outcome = TypeVar("Outcome")

log = structlog.get_logger()

_EMBEDDING_BATCH = 32
_CHARACTERS_WAITED_FOR = 100_000
"""How much text a recall embeds before it searches."""
_PROGRESS_SECONDS = 10


class Replica:
    def __init__(self, archive: Archive, embeddings: Embeddings, settings: Settings) -> None:
        self._archive = archive
        self._embeddings = embeddings
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="memory-index")
        self._index: MemoryIndex | None = None
        self._following = asyncio.Lock()
        self._embedding = asyncio.Lock()
        self._head = Head()
        self._unfetched: set[int] = set()
        """Rows whose vectors have not been looked for in the store."""
        self._unembedded: set[int] = set()
        """Those that lack some: they were written under another embedder, while it was down, or without passages."""
        self.in_use = asyncio.Event()

    async def recall(self, reach: Reach, request: Recall) -> Recalled:
        if not await self._catch_up():
            return Recalled([])
        now = datetime.fromtimestamp(clock.now(), UTC)

        def search(index: MemoryIndex) -> RecallSearch:  # One for each job, since the index may change in between.
            from jitney_memory.search.recall import RecallSearch

            return RecallSearch(index, reach, request, now)

        vectors = await self._embeddings.embed(await self._run(lambda index: search(index).wordings()))
        await self._fetch_vectors()
        if await self._is_backlog_short():  # A longer one is left to `follow`.
            await self._embed_batch()
        return await self._run(lambda index: search(index).run([vector.data for vector in vectors]))

    async def purge(self) -> None:
        """Take what has been forgotten out of the indexes now, a shared keyword index included."""
        if await self._catch_up():
            await self._run(lambda index: index.commit_keywords())

    async def follow(self) -> None:
        """Catch up, so that even an idle replica drops what was forgotten, and then embed any backlog."""
        await self.purge()
        if not self._index:
            return
        await self._fetch_vectors()
        loop = asyncio.get_running_loop()
        report_at = loop.time() + _PROGRESS_SECONDS
        while self._unembedded and await self._embed_batch():
            if loop.time() >= report_at:
                log.info("embedding memories", left=len(self._unembedded), of=len(self._index.records))
                report_at = loop.time() + _PROGRESS_SECONDS
            await self._catch_up()
        await self._merge_lessons()

    async def close(self) -> None:
        if self._index:
            await self._run(lambda index: index.keywords.close())
        self._thread.shutdown(wait=False)

    async def _catch_up(self) -> bool:
        """Read the feed to its end. False if nothing was ever remembered, in which case nothing heavy is loaded."""
        async with self._following:
            head = await self._archive.head()
            if self._head.position and (head.origin != self._head.origin or head.position < self._head.position):
                log.warning("the store has lost memories; indexing those that remain")
                self._head = Head()
                await self._run(lambda index: index.clear())
            while self._head.position < head.position and (changes := await self._archive.changes(self._head.position)):
                self.in_use.set()
                self._embeddings.start()  # It loads while the feed is read.
                await self._apply(head.origin, changes)
            return head.position > 0

    async def _merge_lessons(self) -> None:
        def find(index: MemoryIndex) -> list[tuple[Record, Record]]:
            from jitney_memory.search.lessons import repeated_lessons

            return repeated_lessons(index)

        if pairs := await self._run(find):
            await self._archive.merge(pairs)

    async def _fetch_vectors(self) -> None:
        if not (embedder := await self._embeddings.identity()):
            return
        async with self._following:
            unfetched = sorted(self._unfetched)
            for start in range(0, len(unfetched), PAGE):
                rows = unfetched[start : start + PAGE]
                found = await self._stored_vectors(embedder, rows)
                await self._add_vectors(found)
                self._unembedded.update(row for row in rows if row not in found)
                self._unfetched.difference_update(rows)

    async def _embed_batch(self) -> bool:
        if not (embedder := await self._embeddings.identity()):
            return False
        async with self._embedding:
            if not (rows := list(islice(self._unembedded, _EMBEDDING_BATCH))):
                return True
            found = await self._stored_vectors(embedder, rows)  # Another replica may have made them by now.
            if records := await self._run(lambda index: index.held(row for row in rows if row not in found)):
                texts = [record.text for record in records]
                if not (vectors := await self._embeddings.embed(texts, with_passages=True)):
                    return False
                made = list(zip(records, vectors, strict=True))
                await self._archive.save_vectors({record.id: vector for record, vector in made})
                found.update((record.row, vector.data) for record, vector in made)
            await self._add_vectors(found)
            self._unembedded.difference_update(rows)
            return True

    async def _is_backlog_short(self) -> bool:
        if not 0 < len(self._unembedded) <= _EMBEDDING_BATCH:
            return False
        rows = list(self._unembedded)
        records = await self._run(lambda index: index.held(rows))
        return sum(len(record.text) for record in records) <= _CHARACTERS_WAITED_FOR

    async def _stored_vectors(self, embedder: str, rows: list[int]) -> dict[int, bytes]:
        """A long text that was stored with one vector, for its start, counts as having none."""
        found = await self._archive.vectors(embedder, rows)
        single = [row for row, data in found.items() if self._embeddings.vectors_in(data) == 1]
        partial = await self._run(lambda index: {it.row for it in index.held(single) if is_long(it.text)})
        return {row: data for row, data in found.items() if row not in partial}

    async def _apply(self, origin: str, changes: Changes) -> None:
        self._unfetched.update(await self._run(lambda index: index.apply(origin, changes)))
        self._head = Head(origin, changes.position)

    async def _add_vectors(self, vectors: dict[int, bytes]) -> None:
        parts = {row: _split(data, self._embeddings.vectors_in(data)) for row, data in vectors.items()}
        await self._run(lambda index: index.add_vectors(parts))

    async def _run(self, job: Callable[[MemoryIndex], Outcome]) -> Outcome:
        def in_thread() -> Outcome:
            if self._index is None:
                from jitney_memory.search.index import MemoryIndex

                self._index = MemoryIndex(self._settings)
            return job(self._index)

        return await asyncio.get_running_loop().run_in_executor(self._thread, in_thread)


def _split(data: bytes, count: int) -> list[bytes]:
    size = len(data) // count
    return [data[start : start + size] for start in range(0, len(data), size)]
