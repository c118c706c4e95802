"""What the store, and the part of the bus that no supervisor has read yet, hold about tasks."""

import asyncio
from contextlib import suppress

import msgspec

from jitney.client.transport import TaskFilter, Ticket
from jitney_core import clock
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.errors import TaskNotFound, Unreachable
from jitney_core.journal.ownership import OUTBOX, read_offsets, unsent
from jitney_core.journal.reading import read_journals, read_summaries
from jitney_core.journal.summary import Summary, TaskState
from jitney_core.journal.tables import partition_tables, split_time_key, task_tables, time_key
from jitney_core.mail.mailbox import read_between
from jitney_core.requests import Request, retry_id
from jitney_core.reviews import OpenReview
from jitney_core.store import Store
from jitney_core.wire import AgentMessage, Event
from jitney_core.wire.formats import message_or_nothing
from jitney_core.wire.partitioning import partition_of

_RECORDS_AT_ONCE = 2_000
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
                unread = await self._unread(task_id)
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
                answered = await self._answers_unread({review.task_id for review in reviews})
                return [review for review in reviews if review.id not in answered]
        return reviews

    async def _answers_unread(self, task_ids: set[str]) -> set[str]:
        """The reviews whose answers wait on the bus. The first answer stands, so nobody else should be asked."""
        lanes = list({Lane(Topic.REVIEWS, partition_of(task_id, self._bus.partitions)) for task_id in task_ids})
        positions = await asyncio.gather(*(read_offsets(self._store, lane.partition) for lane in lanes))
        extents = await self._bus.extents(lanes) if lanes else {}
        unread = {
            lane: offsets[:_RECORDS_AT_ONCE]
            for lane, read in zip(lanes, positions, strict=True)
            if (offsets := range(max(extents[lane].start, read.get(Topic.REVIEWS, 0)), extents[lane].stop))
        }
        if not unread:
            return set()
        reader = await self._bus.reader()
        try:
            records = await read_between(reader, unread)
            return {message_or_nothing(record.value).review_answer.review_id for record in records}
        finally:
            await reader.close()

    async def _arrivals(self, before: str | None, size: int) -> list[str]:
        """The next keys of all partitions together, newest first."""
        pages = await asyncio.gather(
            *(self._store.scan(tables.arrivals, after=before, limit=size, reverse=True) for tables in self._tables)
        )
        # Past the end of a full page, its partition may hold keys that have not been seen.
        horizon = max((page[-1][0] for page in pages if len(page) == size), default="")
        return sorted((key for page in pages for key, _ in page if key >= horizon), reverse=True)

    async def _unread(self, task_id: str) -> AgentMessage | None:
        partitions = range(self._bus.partitions)
        positions = await asyncio.gather(*(read_offsets(self._store, partition) for partition in partitions))
        # On its way to its own partition, a task is for a moment in an outbox alone. So: offsets, outboxes, ends.
        for outbox in await self._store.get([(tables.ownership, OUTBOX) for tables in self._tables]):
            for moving in unsent(outbox) if outbox else ():
                if moving.lane.topic is Topic.TASKS and (message := _request_for(task_id, moving.value or b"")):
                    return message
        extents = await self._bus.extents([Lane(Topic.TASKS, partition) for partition in partitions])
        # Its own partition first. A producer with another partitioner may have put it on any.
        home = partition_of(task_id, self._bus.partitions)
        reader = await self._bus.reader()
        try:
            for lane in sorted(extents, key=lambda lane: lane.partition != home):
                kept = extents[lane]
                first = max(kept.start, positions[lane.partition].get(Topic.TASKS, 0))
                for start in range(first, kept.stop, _RECORDS_AT_ONCE):
                    offsets = range(start, min(start + _RECORDS_AT_ONCE, kept.stop))
                    for record in await read_between(reader, {lane: offsets}):
                        if message := _request_for(task_id, record.value or b""):
                            return message
        finally:
            await reader.close()
        return None


def _request_for(task_id: str, value: bytes) -> AgentMessage | None:
    if task_id.encode() not in value and b"\\" not in value:  # JSON may spell the id with escapes.
        return None
    message = message_or_nothing(value)
    is_request = message.WhichOneof("content") in ("task_request", "parcel")
    return message if is_request and message.task_id == task_id else None
