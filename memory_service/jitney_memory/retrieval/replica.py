"""This process's copy of the indexes, kept up to date with the store.

A recall first reads the feed to its end, so it sees every write that any replica has acknowledged. The indexes belong
to one thread, and run their jobs in order; a job may be repeated, so a cancelled request leaves nothing half done.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

import structlog

from jitney_core.process import clock
from jitney_core.services.memory import Recall, Recalled
from jitney_core.settings import Settings
from jitney_memory.long_term.archive import Archive, Changes
from jitney_memory.long_term.records import Head, Reach, Record
from jitney_memory.retrieval.backlog import Backlog
from jitney_memory.retrieval.embeddings import Embeddings

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex
    from jitney_memory.search.recall import RecallSearch

Outcome = TypeVar("Outcome")

log = structlog.get_logger()

_PROGRESS_SECONDS = 10


class Replica:
    def __init__(self, archive: Archive, embeddings: Embeddings, multilingual: Embeddings, settings: Settings) -> None:
        self._archive = archive
        self._embeddings = embeddings
        self._multilingual = multilingual
        self._main_backlog = Backlog(archive, embeddings, self._run, lambda index: index.main)
        self._multilingual_backlog = Backlog(archive, multilingual, self._run, lambda index: index.multilingual)
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="memory-index")
        self._index: MemoryIndex | None = None
        self._following = asyncio.Lock()
        self._head = Head()
        self.in_use = asyncio.Event()

    async def recall(self, reach: Reach, request: Recall) -> Recalled:
        if not await self._catch_up():
            return Recalled([])
        now = datetime.fromtimestamp(clock.now(), UTC)

        def search(index: MemoryIndex) -> RecallSearch:  # One for each job, since the index may change in between.
            from jitney_memory.search.recall import RecallSearch

            return RecallSearch(index, reach, request, now)

        wordings, crosses_languages = await self._run(lambda index: search(index).prepare())
        vectors = [vector.data for vector in await self._embeddings.embed(wordings)]
        await self._main_backlog.prepare_recall()
        multilingual = [it.data for it in await self._multilingual.embed(wordings)] if crosses_languages else []
        if multilingual:
            await self._run(lambda index: search(index).expect_multilingual())
            await self._multilingual_backlog.prepare_recall()
        return await self._run(lambda index: search(index).run(vectors, multilingual))

    async def inspect(self, job: Callable[[MemoryIndex], Outcome]) -> Outcome | None:
        """Run a job on indexes that are up to date. None if nothing was ever remembered."""
        return await self._run(job) if await self._catch_up() else None

    async def purge(self) -> None:
        """Take what has been forgotten out of the indexes now, a shared keyword index included."""
        if await self._catch_up():
            await self._run(lambda index: index.commit_keywords())

    async def follow(self) -> None:
        """Catch up, so that even an idle replica drops what was forgotten, and then embed any backlog."""
        await self.purge()
        if not self._index:
            return
        loop = asyncio.get_running_loop()
        report_at = loop.time() + _PROGRESS_SECONDS
        for backlog in (self._main_backlog, self._multilingual_backlog):
            await backlog.fetch()
            while backlog.unembedded and await backlog.embed_batch():
                if loop.time() >= report_at:
                    log.info("embedding memories", left=len(backlog.unembedded), of=len(self._index.records))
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

    async def _apply(self, origin: str, changes: Changes) -> None:
        await self._run(lambda index: index.apply(origin, changes))
        self._head = Head(origin, changes.position)

    async def _run(self, job: Callable[[MemoryIndex], Outcome]) -> Outcome:
        def in_thread() -> Outcome:
            if self._index is None:
                from jitney_memory.search.index import MemoryIndex

                self._index = MemoryIndex(self._settings)
            return job(self._index)

        return await asyncio.get_running_loop().run_in_executor(self._thread, in_thread)
