"""What the store, and the part of the bus that no supervisor has read yet, hold about tasks."""

import asyncio
from contextlib import suppress

import msgspec

from jitney.client.direct.backlog import unread_answers, unread_task
from jitney.client.transport import TaskFilter, Ticket
from jitney_core.bus import Bus
from jitney_core.errors import TaskNotFound, Unreachable
from jitney_core.process import clock
from jitney_core.store import Store
from jitney_core.tasks.repository.reading import read_journals, read_summaries
from jitney_core.tasks.repository.tables import partition_tables, split_time_key, task_tables, time_key
from jitney_core.tasks.requests import Request, retry_id
from jitney_core.tasks.reviews import OpenReview
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.wire import AgentMessage, Event

_LONGEST_PAGE = 1_000
_BUS_PATIENCE_SECONDS = 2

_decode_reviews = msgspec.json.Decoder(list[OpenReview]).decode


class Records:
    def __init__(self, bus: Bus, store: Store, retention_seconds: float) -> None:
        self._bus = bus
        self._store = store
        self._retention_seconds = retention_seconds
        self._tables = [partition_tables(partition) for partition in range(bus.partitions)]
        self._searches = asyncio.Semaphore(4)  # Each has a reader of its own.

    async def summary(self, task_id: str) -> Summary | None:
        """None until the task is admitted, even if a signal has come ahead of it."""
        [summary] = await read_summaries(self._store, self._bus.partitions, [task_id])
        return summary if summary and summary.state else None

    async def journal(self, task_id: str) -> list[Event]:
        [events] = await read_journals(self._store, self._bus.partitions, [task_id])
        return events

    async def find(self, task_id: str) -> Summary | AgentMessage:
        """An admitted task's summary, or the message of one that is still unread."""
        found = await self.summary(task_id)
        if not found:
            async with self._searches:
                unread = await unread_task(self._bus, self._store, task_id)
            # It may have been admitted, and the offsets moved past it, since the first look.
            if not (found := await self.summary(task_id)) and unread:
                return unread
        if not found:
            raise TaskNotFound(f"There is no task {task_id!r}: it was never submitted here, or it has expired.")
        return found

    async def check_exists(self, ticket: Ticket) -> None:
        """So that a mistyped or expired id is not awaited for ever. One that was just submitted needs no search."""
        if clock.now() - ticket.submitted_at > self._retention_seconds:
            await self.find(ticket.task_id)

    async def next_retry(self, failed: Summary) -> tuple[str, Request]:
        """The id and request that go on from a task, or from the last of its retries to have failed in turn."""
        while True:
            id, request = retry_id(failed.id), Request(retry_of=failed.id, tenant=failed.tenant)
            retry = await self.summary(id)
            if not retry or retry.fingerprint != request.fingerprint():
                return id, request
            if retry.ended_at is None or retry.state is TaskState.SUCCEEDED:
                return id, request  # Submitted again, it is the same task.
            failed = retry

    async def page(self, wanted: TaskFilter, limit: int, after: str | None) -> list[Summary]:
        cursor = None
        if after is not None:
            last = await self.summary(after)
            if not (last and last.admitted_at):
                raise TaskNotFound(f"There is no admitted task {after!r} to list from.")
            cursor = time_key(last.admitted_at, last.id)
        found: list[Summary] = []
        size = min(limit, _LONGEST_PAGE)
        while len(found) < limit and (keys := await self._arrivals(cursor, size)):
            if wanted == TaskFilter():  # Every task passes, so no more need be read than will fit.
                keys = keys[: limit - len(found)]
            ids = [split_time_key(key)[1] for key in keys]
            summaries = await read_summaries(self._store, self._bus.partitions, ids)
            found += [summary for summary in summaries if summary and wanted.passes(summary)]
            cursor, size = keys[-1], min(4 * size, _LONGEST_PAGE)
        return found[:limit]

    async def reviews(self, task_id: str | None) -> list[OpenReview]:
        if task_id is None:
            tables = await self._store.rows([tables.reviews for tables in self._tables])
            rows: list[bytes | None] = [row for table in tables for row in table.values()]
        else:
            rows = await self._store.get([(task_tables(task_id, self._bus.partitions).reviews, task_id)])
        reviews = [review for row in rows if row for review in _decode_reviews(row)]
        with suppress(TimeoutError, Unreachable):  # The store's word will do while the bus is away.
            async with asyncio.timeout(_BUS_PATIENCE_SECONDS):
                answered = await unread_answers(self._bus, self._store, {review.task_id for review in reviews})
                return [review for review in reviews if review.id not in answered]
        return reviews

    async def _arrivals(self, before: str | None, size: int) -> list[str]:
        """The next keys of all partitions together, newest first."""
        pages = await asyncio.gather(
            *(self._store.scan(tables.arrivals, after=before, limit=size, reverse=True) for tables in self._tables)
        )
        # Past the end of a full page, its partition may hold keys that have not been seen.
        horizon = max((page[-1][0] for page in pages if len(page) == size), default="")
        return sorted((key for page in pages for key, _ in page if key >= horizon), reverse=True)
