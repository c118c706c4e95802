"""Writing to the partitions that one supervisor owns.

Invariants:

- One atomic change for a partition holds its new events, the offsets that led to them, the messages that follow from
  them, and every index that is derived from them.
- Each change expects the ownership row that this writer last stored. So it is refused if another supervisor has taken
  the partition, and also if the store has lost what it acknowledged.
- The messages stay in the outbox row until the next commit, so a new owner can send those that the last one did not.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from jitney_core.bus import Outgoing
from jitney_core.errors import JitneyError
from jitney_core.plans.manifest import Manifest
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Change, time_key
from jitney_core.tasks.dormant import Dormancy
from jitney_core.tasks.events import TaskEvent
from jitney_core.tasks.repository.dead_letters import dead_letter_key
from jitney_core.tasks.repository.erasure import put_erased
from jitney_core.tasks.repository.expiry import expired
from jitney_core.tasks.repository.fences import Fence
from jitney_core.tasks.repository.key_lines import LineChanges
from jitney_core.tasks.repository.ownership import OUTBOX, OWNER, Ownership, decode_ownership, pack_outbox, unsent
from jitney_core.tasks.repository.packing import Packer
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.schedules import write_schedules
from jitney_core.tasks.repository.tables import MANIFESTS, TaskTables, partition_tables
from jitney_core.tasks.schedules import StoredSchedule
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import Summary, encode_summary
from jitney_core.tasks.view import summary_of
from jitney_core.values.redaction import redact
from jitney_core.wire import DeadLetter, Event, Events

_encode = msgspec.json.Encoder().encode


class CommitLost(JitneyError):
    def __init__(self, partition: int) -> None:
        super().__init__(f"The store no longer holds the last commit to partition {partition}.")
        self.partition = partition


@dataclass(slots=True)
class TaskChange:
    """What has happened to one task since it was last stored."""

    task: Task
    events: list[TaskEvent]
    sealed: list[Event]
    row: bytes
    """The sealed events as the journal keeps them, with their secrets."""
    before: Summary | None
    after: Summary
    fence_moved: bool
    reviews_changed: bool

    @classmethod
    def take_from(cls, task: Task, sealed: list[Event]) -> "TaskChange":
        """The task counts as stored from here on."""
        events, row = [event for event, _ in task.fresh], Events(events=sealed, seed=task.seed).SerializeToString()
        before, task.stored_summary = task.stored_summary, summary_of(task)
        change = cls(task, events, sealed, row, before, task.stored_summary, task.fence_moved, task.reviews_changed)
        task.fresh, task.fence_moved, task.reviews_changed = [], False, False
        return change


@dataclass(slots=True)
class PartitionChange:
    partition: int
    ownership: Ownership
    tasks: list[TaskChange]
    dead_letters: list[DeadLetter]
    dormant: dict[str, Dormancy | None] = field(default_factory=dict, kw_only=True)
    """The open tasks that have left memory, and with None those that have come back."""
    key_lines: LineChanges | None = None
    schedules: Sequence[StoredSchedule] = ()


@dataclass(slots=True)
class LastCommit:
    """What the store holds of a partition, as far as this writer knows."""

    row: bytes | None
    offsets: dict[str, int]
    outbox_at: float | None = None
    """When the outbox was filled, if it has not been emptied since."""


class TaskWriter:
    """Every method waits out an outage of the store, since a supervisor can do nothing useful without it."""

    def __init__(self, tasks: TaskReader) -> None:
        self.owned: dict[int, LastCommit] = {}
        self.erasers: list[Callable[[str, list[Event]], Awaitable[None]]] = []
        """Each removes what else is kept for a task, given its id and journal, before its erasure is committed.

        So a crash cannot leave a task erased in part, and each must be safe to repeat.
        """
        self._tasks = tasks
        self._packer = Packer(tasks)
        self._store = tasks.store
        self.partitions = tasks.partitions
        self._inspected: dict[int, bytes | None] = {}

    async def inspect(self, partitions: Sequence[int]) -> dict[int, Ownership]:
        """Each partition as its last owner left it."""
        rows = dict(zip(partitions, await self._rows(partitions, OWNER), strict=True))
        self._inspected |= rows
        return {number: decode_ownership(row) if row else Ownership(self.partitions) for number, row in rows.items()}

    async def claim(self, found: Mapping[int, Ownership], owner: str) -> list[int]:
        """Raise each epoch, which fences the last owner. It fails where that has committed since `inspect`."""
        await retry_until_reachable(self._store.raise_format)  # From here on, an older release would misread tasks.
        rows, changes = {}, []
        for partition, ownership in found.items():
            ownership.owner, ownership.epoch = owner, ownership.epoch + 1
            rows[partition], table = _encode(ownership), partition_tables(partition).ownership
            change = Change(table.shard).expect(table, OWNER, self._inspected[partition])
            changes.append(change.put(table, OWNER, rows[partition]))
        claimed = [partition for partition, done in zip(found, await self._commit(changes), strict=True) if done]
        self.owned.update((number, LastCommit(rows[number], dict(found[number].offsets))) for number in claimed)
        self._packer.wanted.update(claimed)
        return claimed

    async def is_taken_over(self, partition: int) -> bool:
        """Whether another supervisor has claimed a partition that is among `owned`, or was until a moment ago."""
        [found] = await self._rows([partition], OWNER)
        own = self.owned.get(partition)
        return not (own and own.row) or _is_later_owner(found, decode_ownership(own.row))

    async def unsent(self, partitions: Sequence[int]) -> list[Outgoing]:
        """What the last owners of these claimed partitions had committed, and may not have published."""
        records = []
        for partition, outbox in zip(partitions, await self._rows(partitions, OUTBOX), strict=True):
            if outbox:
                records += unsent(outbox)
                self.owned[partition].outbox_at = 0.0
        return records

    async def commit(
        self, changes: list[PartitionChange], outboxes: Mapping[int, list[Outgoing]], now: float
    ) -> list[int]:
        """Returns the partitions that turned out to be another supervisor's. Raises `CommitLost`."""
        rows = [_encode(change.ownership) for change in changes]
        drafts = [await self._draft(it, row, outboxes[it.partition]) for it, row in zip(changes, rows, strict=True)]
        fenced = []
        for change, row, done in zip(changes, rows, await self._commit(drafts), strict=True):
            if done or await self._was_applied(change, row):
                filled_at = now if outboxes[change.partition] else None
                self.owned[change.partition] = LastCommit(row, dict(change.ownership.offsets), filled_at)
                if any(it.task.ended for it in change.tasks):
                    self._packer.wanted.add(change.partition)
            else:
                fenced.append(change.partition)
        return fenced

    async def save_manifests(self, manifests: Mapping[str, Manifest]) -> None:
        change = Change(MANIFESTS.shard)
        for key, manifest in manifests.items():
            change.put(MANIFESTS, key, manifest.pack())
        await self._commit([change])

    async def pack(self, now: float, retention_seconds: float) -> bool:
        """Pack some journals of ended tasks, and say whether more are due. This one does raise `Unreachable`."""
        return await self._packer.pack_some(self.owned, now, retention_seconds)

    async def expire(self, now: float, retention_seconds: float) -> bool:
        """Remove some of the tasks and dead letters whose retention has passed. Returns whether there are more."""
        changes, any_more = [], False
        for partition, stored in self.owned.items():
            sweep = partial(expired, self._tasks, partition, now, retention_seconds)
            change, more = await retry_until_reachable(sweep)
            any_more |= more
            if change.rows:
                changes.append(change.expect(partition_tables(partition).ownership, OWNER, stored.row))
        return all(await self._commit(changes)) and any_more

    async def expire_beside_commit(self, now: float, retention_seconds: float, spared: Collection[str]) -> bool:
        """As `expire`, while a commit to the `spared` tasks is held up. Owning no partition, it covers all."""
        changes, any_more = [], False
        partitions = list(self.owned or range(self.partitions))
        for partition, row in zip(partitions, await self._rows(partitions, OWNER), strict=True):
            change, more = await expired(self._tasks, partition, now, retention_seconds, spared)
            any_more |= more
            if change.rows:
                changes.append(change.expect(partition_tables(partition).ownership, OWNER, row))
        return bool(changes) and all(await self._store.commit(*changes)) and any_more

    async def _draft(self, decided: PartitionChange, row: bytes, outbox: list[Outgoing]) -> Change:
        tables, stored = partition_tables(decided.partition), self.owned[decided.partition]
        change = Change(tables.shard)
        for task in decided.tasks:
            id = task.task.id
            if task.task.erased:
                [earlier] = await retry_until_reachable(partial(self._tasks.chains, [id]))
                for erase in self.erasers:
                    await retry_until_reachable(partial(erase, id, earlier))
                put_erased(self._tasks, id, [*earlier, *task.sealed], change)
            else:
                change.put(tables.journal(id), str(task.sealed[0].number), task.row)
            _put_indexes(task, tables, change)
        for task_id, dormancy in decided.dormant.items():
            change.put(tables.open, task_id, _encode(dormancy) if dormancy else b"")
        for letter in decided.dead_letters:
            change.put(tables.dead_letters, dead_letter_key(letter), letter.SerializeToString())
        if decided.key_lines:
            decided.key_lines.write(decided.partition, change)
        write_schedules(decided.schedules, decided.partition, change)
        if outbox:
            change.put(tables.ownership, OUTBOX, pack_outbox(outbox))
        elif stored.outbox_at is not None:
            change.delete(tables.ownership, OUTBOX)
        return change.expect(tables.ownership, OWNER, stored.row).put(tables.ownership, OWNER, row)

    async def _was_applied(self, change: PartitionChange, row: bytes) -> bool:
        """A commit whose answer was lost is sent again, and then fails because of its own first try."""
        [found] = await self._rows([change.partition], OWNER)
        if found != row and not _is_later_owner(found, change.ownership):
            raise CommitLost(change.partition)
        return found == row

    async def _commit(self, changes: list[Change]) -> list[bool]:
        return await retry_until_reachable(partial(self._store.commit, *changes)) if changes else []

    async def _rows(self, partitions: Sequence[int], key: str) -> list[bytes | None]:
        places = [(partition_tables(partition).ownership, key) for partition in partitions]
        return await retry_until_reachable(partial(self._store.get, places))


def _is_later_owner(row: bytes | None, ours: Ownership) -> bool:
    """After an accepted loss, the new owner's epoch may be one that this owner had in the lost history."""
    theirs = decode_ownership(row) if row else Ownership(ours.partitions)
    return theirs.epoch > ours.epoch or theirs.lost_at > ours.lost_at


def _put_indexes(changed: TaskChange, tables: TaskTables, change: Change) -> None:
    task = changed.task
    if changed.after != changed.before:
        change.put(tables.summaries, task.id, encode_summary(changed.after))
        _move_between_lists(task, changed.before, tables, change)
    if changed.fence_moved:
        change.put(tables.fences, task.id, _encode(Fence(task.revoked)))
    if changed.reviews_changed:
        if task.reviews:
            change.put(tables.reviews, task.id, _encode(redact(list(task.reviews.values()), task.secrets)))
        else:
            change.delete(tables.reviews, task.id)
        for run, result in task.lasting_results.items():
            change.put(tables.answers, run, _encode(result))


def _move_between_lists(task: Task, before: Summary | None, tables: TaskTables, change: Change) -> None:
    assert task.first_at is not None
    was = before.state if before else None
    if task.admitted_at is None:  # Signals whose task never comes must expire too.
        change.put(tables.endings, time_key(task.first_at, task.id), b"")
        return
    if was is None:
        if not task.request.beside:
            change.put(tables.arrivals, time_key(task.admitted_at, task.id), b"")
        if before:
            change.delete(tables.endings, time_key(task.first_at, task.id))
        if task.open:
            change.put(tables.open, task.id, b"")
    if task.erased:
        change.put(tables.index_stale, time_key(task.admitted_at, task.id), b"")
    if task.ended_at is not None and not (was and was.final):
        change.put(tables.endings, time_key(task.ended_at, task.id), time_key(task.admitted_at, "").encode())
        if not task.request.beside:
            change.put(tables.unindexed, time_key(task.admitted_at, task.id), b"")
            if task.request.conversation or task.has_recalled:
                change.put(tables.unlearned, time_key(task.ended_at, task.id), b"")
        if was:
            change.delete(tables.open, task.id)
