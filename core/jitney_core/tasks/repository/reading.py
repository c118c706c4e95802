"""All that may be read of tasks, by any process. A method raises `Unreachable` unless it says that it waits."""

import math
from collections.abc import AsyncIterator, Sequence
from functools import partial

import msgspec
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from jitney_core.bus import Outgoing
from jitney_core.errors import Unreachable
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Change, Store, Table, split_time_key, time_key
from jitney_core.tasks.chain import UNKEYED
from jitney_core.tasks.dormant import decode_dormancy
from jitney_core.tasks.events import Ended, Erased
from jitney_core.tasks.fold import replay
from jitney_core.tasks.repository.endings import endings_in
from jitney_core.tasks.repository.fences import Fence, FencedCaller
from jitney_core.tasks.repository.ownership import OUTBOX, OWNER, decode_ownership, unsent
from jitney_core.tasks.repository.packed import unpack
from jitney_core.tasks.repository.tables import TaskTables, partition_tables, task_tables
from jitney_core.tasks.reviews import OpenReview
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import Summary, decode_summary
from jitney_core.tasks.view import summary_of
from jitney_core.wire import Event, Events

Arrival = tuple[float, str]
"""When a task was admitted, and its id."""

_LOADED_AT_ONCE = 500
_JOURNALS_AT_ONCE = 200
_KEYS_AT_ONCE = 1_000

_decode_reviews = msgspec.json.Decoder(list[OpenReview]).decode


class TaskReader:
    def __init__(self, store: Store, partitions: int, keys: Sequence[bytes] = UNKEYED) -> None:
        """`keys` are the audit keys. They are needed only to pack a keyed journal, or to read all of its hashes."""
        self.keys = keys
        self.store = store
        self.partitions = partitions
        self._all = [partition_tables(partition) for partition in range(partitions)]
        self.shards = [tables.shard for tables in self._all]

    def shard_of(self, task_id: str) -> str:
        """A service keeps its own tables here if their changes must depend on the task's fence."""
        return self._tables(task_id).shard

    def ledger_of(self, task_id: str) -> Table:
        """The table for the tool service's record of a task's writes. It is dropped when the task expires."""
        return self._tables(task_id).ledger(task_id)

    async def summaries(self, task_ids: Sequence[str]) -> list[Summary | None]:
        rows = await self.store.get([(self._tables(id).summaries, id) for id in task_ids])
        return [decode_summary(id, row) if row else None for id, row in zip(task_ids, rows, strict=True)]

    async def summary(self, task_id: str) -> Summary | None:
        """None until the task is admitted, even if a signal has come ahead of it."""
        [summary] = await self.summaries([task_id])
        return summary if summary and summary.state else None

    async def listed_ids(
        self, partition: int, at_once: int, since: float = 0.0, until: float = math.inf
    ) -> AsyncIterator[list[str]]:
        """Batches of the partition's tasks that were admitted in the period, oldest first."""
        cursor = time_key(since, "")
        while rows := await self.store.scan(self._all[partition].arrivals, after=cursor, limit=at_once):
            cursor = rows[-1][0]
            yield (ids := [id for at, id in (split_time_key(key) for key, _ in rows) if at < until])
            if len(ids) < len(rows):
                return

    async def journals(self, task_ids: Sequence[str]) -> list[list[Event]]:
        """Each task's events, in order. An unknown task has none, and an erased one has only its `Erased`."""
        return [events[-1:] if is_erased(events) else events for events in await self.chains(task_ids)]

    async def chains(self, task_ids: Sequence[str]) -> list[list[Event]]:
        """As `journals`, but with the events whose content has been erased. An audit needs those too."""
        tables = await self.store.rows([self._tables(id).journal(id) for id in task_ids])
        chains = [[event for key in sorted(rows, key=int) for event in _events(key, rows[key])] for rows in tables]
        # Packed rows are read second, so a journal that is packed between the two reads is still found.
        if startless := [(at, id) for at, id in enumerate(task_ids) if "1" not in tables[at]]:
            packed = await self.store.get([(self._tables(id).packed, id) for _, id in startless])
            for (at, id), row in zip(startless, packed, strict=True):
                if row:
                    start = unpack(id, row, self.keys)
                    chains[at] = start + [event for event in chains[at] if event.number > start[-1].number]
        return chains

    async def journal(self, task_id: str) -> list[Event]:
        return (await self.journals([task_id]))[0]

    async def listed_chains(
        self, since: float = 0.0, until: float = math.inf
    ) -> AsyncIterator[tuple[str, list[Event]]]:
        """Of each task admitted in the period. The journal is empty if the task expired, or was removed, meanwhile."""
        for partition in range(self.partitions):
            async for ids in self.listed_ids(partition, _JOURNALS_AT_ONCE, since, until):
                for pair in zip(ids, await self.chains(ids), strict=True):
                    yield pair

    async def every_chain(self) -> AsyncIterator[tuple[str, list[Event]]]:
        """Also those that no list shows: of shadow runs, reflections, and signals that came ahead of their task."""
        async for ids in self.every_id(_JOURNALS_AT_ONCE):
            for pair in zip(ids, await self.chains(ids), strict=True):
                yield pair

    async def every_id(self, at_once: int) -> AsyncIterator[list[str]]:
        """Batches of all that have a journal, listed or not."""
        for tables in self._all:
            ids = await self._every_id(tables)
            for start in range(0, len(ids), at_once):
                yield ids[start : start + at_once]

    async def open_reviews(self, task_id: str | None) -> list[OpenReview]:
        """Of one task, or of all."""
        if task_id is None:
            tables = await self.store.rows([tables.reviews for tables in self._all])
            rows: list[bytes | None] = [row for table in tables for row in table.values()]
        else:
            rows = await self.store.get([(self._tables(task_id).reviews, task_id)])
        return [review for row in rows if row for review in _decode_reviews(row)]

    async def lasting_result(self, keys: Sequence[str]) -> bytes | None:
        """The JSON that a person gave as the result of a `once` write in doubt. Any partition's task may have asked."""
        rows = await self.store.get([(tables.answers, key) for key in keys for tables in self._all])
        return next(filter(None, rows), None)

    async def offsets(self) -> list[dict[str, int]]:
        """For each partition, the next offset of each topic that its supervisor will read."""
        rows = await self.store.get([(tables.ownership, OWNER) for tables in self._all])
        return [decode_ownership(row).offsets if row else {} for row in rows]

    async def outboxes(self) -> list[Outgoing]:
        """What supervisors have committed, and may not have published yet."""
        rows = await self.store.get([(tables.ownership, OUTBOX) for tables in self._all])
        return [record for row in rows if row for record in unsent(row)]

    async def change_if_current(self, caller: FencedCaller) -> Change | None:
        """An empty change to the task's shard that commits only while the caller may act, or None if it may not.

        A commit can also fail because another step's fence moved, so ask again after a failure.
        """
        tables = self._tables(caller.task_id)
        [row] = await self.store.get([(tables.fences, caller.task_id)])
        if row and caller.attempt <= msgspec.json.decode(row, type=Fence).revoked.get(caller.step, 0):
            return None
        return Change(tables.shard).expect(tables.fences, caller.task_id, row)

    async def change_if_unchanged(self, task_id: str) -> tuple[Summary | None, Change]:
        """The task's summary, and an empty change to its shard that commits only while the summary stays the same."""
        tables = self._tables(task_id)
        [row] = await self.store.get([(tables.summaries, task_id)])
        summary = decode_summary(task_id, row) if row else None
        return summary, Change(tables.shard).expect(tables.summaries, task_id, row)

    async def load(self, ids: Sequence[str]) -> list[Task]:
        """Those that are stored, folded from their journals. Most ids are new, so summaries are asked for first."""
        keys = [(self._tables(id).summaries, id) for id in ids]
        rows = await retry_until_reachable(partial(self.store.get, keys))
        return await self._replay([id for id, row in zip(ids, rows, strict=True) if row])

    async def load_open(self, partition: int) -> tuple[list[Task], dict[str, bytes]]:
        """The tasks that a new owner needs at once, and the encoded `Dormancy` of the others. Those are not read."""
        [rows] = await retry_until_reachable(partial(self.store.rows, [self._all[partition].open]))
        dormant = {id: row for id, row in rows.items() if row}
        # A task may have ended meanwhile, under a still newer owner.
        return [task for task in await self._replay(sorted(rows.keys() - dormant.keys())) if task.open], dormant

    async def awake_ids(self, partition: int, now: float) -> list[str]:
        """The open tasks that the partition's owner holds in memory, or soon will. It waits out an outage."""
        [rows] = await retry_until_reachable(partial(self.store.rows, [self._all[partition].open]))
        dormancies = ((id, decode_dormancy(row) if row else None) for id, row in rows.items())
        return sorted(id for id, it in dormancies if not it or it.rank or (it.due_at is not None and it.due_at <= now))

    async def _replay(self, ids: Sequence[str]) -> list[Task]:
        """Waits out an outage. Journals too large to arrive in time look like one, so fewer are then asked for."""
        tasks: list[Task] = []
        size = _LOADED_AT_ONCE
        while batch := ids[len(tasks) : len(tasks) + size]:
            read = partial(self.journals, batch)
            try:
                journals = await (read() if len(batch) > 1 else retry_until_reachable(read))
            except Unreachable:
                size = max(1, len(batch) // 16)
            else:
                tasks += map(_fold, batch, journals)
                size = min(size + 1, _LOADED_AT_ONCE)
        if damaged := [task for task in tasks if task.damage or not task.length]:
            summaries = await retry_until_reachable(partial(self.summaries, [task.id for task in damaged]))
            for task, summary in zip(damaged, summaries, strict=True):
                if summary and summary.state:
                    _salvage(task, summary)
        return tasks

    async def _every_id(self, tables: TaskTables) -> list[str]:
        """A task is open or among the endings, and may move from either to the other while they are read."""
        ids: dict[str, None] = {}
        cursor = None
        for _ in range(2):
            [open_ids] = await self.store.rows([tables.open])
            ids |= dict.fromkeys(open_ids)
            while rows := await self.store.scan(tables.endings, after=cursor, limit=_KEYS_AT_ONCE):
                ids |= dict.fromkeys(split_time_key(key)[1] for key in endings_in(rows))
                cursor = rows[-1][0]
        return list(ids)

    def _tables(self, task_id: str) -> TaskTables:
        return task_tables(task_id, self.partitions)


def is_erased(events: Sequence[Event]) -> bool:
    return bool(events) and events[-1].kind == Erased.kind


def _events(key: str, row: bytes) -> Sequence[Event]:
    """A row that cannot be decoded reads as one event without content, which folds as damage."""
    try:
        return Events.FromString(row).events
    except DecodeError:
        return [Event(number=int(key))]


def _salvage(task: Task, summary: Summary) -> None:
    """The summary keeps a damaged task's id taken, its tenant and place in the lists, and the key to free."""
    task.damage = task.damage or "all of it is missing"
    task.fingerprint, task.admitted_at = summary.fingerprint, summary.admitted_at
    task.first_at, task.stored_summary = summary.admitted_at, summary
    task.request = replace(task.request, tenant=summary.tenant, labels=summary.labels, key=summary.key)
    if summary.state and summary.state.final and not task.ended:
        task.ended, task.ended_at = Ended(summary.state, code=summary.error_code), summary.ended_at
        task.end_handled = True


def _fold(task_id: str, journal: list[Event]) -> Task:
    task = replay(task_id, journal)
    task.stored_summary = summary_of(task)
    return task
