"""Taking a partition: raise its epoch, check that nothing was lost, send what was unsent, and load its open tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog

from jitney_core.bus import SUPERVISED, Bus, Lane, Membership, Topic
from jitney_core.crew.mailbox import read_between
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.ownership import OUTBOX, OWNER, Ownership, decode_ownership, unsent
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.state import Task
from jitney_supervisor.shell import halting
from jitney_supervisor.shell.halting import Halted
from jitney_supervisor.shell.loading import load_tasks

_log = structlog.get_logger()

_COPIED = (
    "The state folder is a copy, and knows nothing of what was done after it was made. "
    "A person will be asked about each write of the tasks in it."
)


@dataclass(slots=True)
class Taken:
    partition: int
    ownership: Ownership
    row: bytes
    had_outbox: bool = False
    tasks: list[Task] = field(default_factory=list)


def lanes_of(partition: int) -> list[Lane]:
    return [Lane(topic, partition) for topic in SUPERVISED]


class Takeover:
    def __init__(self, bus: Bus, store: Store, membership: Membership, owner: str, accept_data_loss: bool) -> None:
        self._bus = bus
        self._store = store
        self._membership = membership
        self._owner = owner
        self._accept_data_loss = accept_data_loss
        self._copies: int | None = None

    async def take(self, partitions: list[int]) -> list[Taken]:
        """A loss is accepted in every partition at once, so all are then taken, to be shared out after a commit."""
        if self._accept_data_loss:
            everything = list(range(self._bus.partitions))
            _, faults = await self._inspect(everything)
            for fault in faults:
                _log.error("going on after a loss of data", reason=str(fault))
            partitions = everything if faults else partitions
        taken = await self._claim(partitions)
        self._accept_data_loss = False  # It was given for the loss that the operator knew of.
        for it, outbox in zip(taken, await self._rows(partitions, OUTBOX), strict=True):
            if outbox:
                await self._bus.publish(unsent(outbox))
            it.had_outbox, it.tasks = outbox is not None, await self._open_tasks(it.partition)
        return taken

    async def _claim(self, partitions: list[int]) -> list[Taken]:
        """A last owner that is still at work may commit first. The partition is then inspected again."""
        claimed: dict[int, Taken] = {}
        while left := [partition for partition in partitions if partition not in claimed]:
            found, faults = await self._inspect(left)
            if faults and not self._accept_data_loss:
                raise faults[0]
            applied = await retry_until_reachable(partial(self._store.commit, *map(self._raise_epoch, found)))
            claimed.update((it.partition, it) for it, done in zip(found, applied, strict=True) if done)
        return [claimed[partition] for partition in partitions]

    def _raise_epoch(self, taken: Taken) -> Change:
        tables = partition_tables(taken.partition)
        change = Change(tables.shard).expect(tables.ownership, OWNER, taken.row or None)
        taken.ownership.owner, taken.ownership.epoch = self._owner, taken.ownership.epoch + 1
        taken.row = msgspec.json.encode(taken.ownership)
        return change.put(tables.ownership, OWNER, taken.row)

    async def _inspect(self, partitions: list[int]) -> tuple[list[Taken], list[Halted]]:
        """Where the store and the bus disagree, and each partition as it will be if that is accepted."""
        # A last owner may still be at work, so the marks are read before the rows, and the extents after them.
        lanes = [lane for partition in partitions for lane in lanes_of(partition)]
        marks = await retry_until_reachable(partial(self._membership.marks, lanes))
        rows = await self._rows(partitions, OWNER)
        extents = await retry_until_reachable(partial(self._bus.extents, lanes))
        found = [
            Taken(partition, decode_ownership(row) if row else Ownership(self._bus.partitions), row or b"")
            for partition, row in zip(partitions, rows, strict=True)
        ]
        for it in found:
            if it.ownership.partitions != self._bus.partitions:
                raise halting.partitions_changed(it.ownership.partitions, self._bus.partitions)
        losses = [fault for it in found for fault in _losses(it, marks, extents)]
        last_read = await self._times_of_last_read(found, extents)
        recreated = [fault for it in found for fault in _rewind_recreated(it, last_read, extents)]
        if self._copies is None:
            self._copies = await retry_until_reachable(self._store.copies)
        # A copy may be no more than a folder that was moved, so it halts nobody. Its writes are in doubt all the same.
        if copied := [it for it in found if it.ownership.copies < self._copies]:
            _log.warning(_COPIED, partitions=[it.partition for it in copied])
        # Marks trail the commits, so a partition that shows no loss may have had one too.
        for it in found if losses else copied:
            ownership = it.ownership
            ownership.lost_before = extents[Lane(Topic.TASKS, it.partition)].stop
            ownership.lost_at, ownership.loss_pending = clock.now(), True
            ownership.copies = max(ownership.copies, self._copies)
        return found, losses + recreated

    async def _times_of_last_read(self, found: list[Taken], extents: dict[Lane, range]) -> dict[Lane, float]:
        """Of the records that now lie just before the stored offsets."""
        places = {
            lane: range(offset - 1, offset)
            for it in found
            for lane in lanes_of(it.partition)
            if lane.topic in it.ownership.published_at
            and (offset := it.ownership.offsets[lane.topic]) - 1 in extents[lane]
        }
        reader = await retry_until_reachable(self._bus.reader)
        try:
            records = await read_between(reader, places)
        finally:
            await reader.close()
        # One that cannot be decoded has no value, and no time of its own.
        return {record.lane: record.at for record in records if record.value is not None}

    async def _rows(self, partitions: list[int], key: str) -> list[bytes | None]:
        return await retry_until_reachable(
            partial(self._store.get, [(partition_tables(it).ownership, key) for it in partitions])
        )

    async def _open_tasks(self, partition: int) -> list[Task]:
        [rows] = await retry_until_reachable(partial(self._store.rows, [partition_tables(partition).open]))
        tasks = await load_tasks(self._store, self._bus.partitions, sorted(rows))
        return [task for task in tasks if task.open]  # One may have ended under a still newer owner.


def _losses(taken: Taken, marks: dict[Lane, int], extents: dict[Lane, range]) -> Iterator[Halted]:
    for lane in lanes_of(taken.partition):
        offset, mark = taken.ownership.offsets.get(lane.topic, 0), marks.get(lane, 0)
        if offset < mark <= extents[lane].stop:
            yield halting.data_lost(lane.partition, f"it has read '{lane.topic}' to {offset}, and the bus says {mark}")


def _rewind_recreated(taken: Taken, last_read: dict[Lane, float], extents: dict[Lane, range]) -> Iterator[Halted]:
    ownership = taken.ownership
    for lane in lanes_of(taken.partition):
        offset, kept = ownership.offsets.get(lane.topic, 0), extents[lane]
        if offset > kept.stop:
            yield halting.topic_recreated(lane, halting.ends_early(offset, kept.stop))
        elif lane in last_read and last_read[lane] != ownership.published_at[lane.topic]:
            yield halting.topic_recreated(lane, f"holds another record at offset {offset - 1} than was read there")
        else:
            continue
        ownership.offsets[lane.topic.value] = kept.start
        ownership.published_at.pop(lane.topic, None)
        if lane.topic is Topic.TASKS:  # These speak of the old topic's offsets.
            ownership.lost_before, ownership.standing = 0, []
