"""Taking a partition: raise its epoch, check that nothing was lost, send what was unsent, and load its open tasks."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import msgspec
import structlog

from jitney_core.bus import SUPERVISED, Bus, Lane, Membership, Topic
from jitney_core.journal.ownership import OUTBOX, OWNER, Ownership, decode_ownership
from jitney_core.journal.reading import read_journals
from jitney_core.journal.tables import partition_tables
from jitney_core.store import Change, Store
from jitney_supervisor.shell import halting
from jitney_supervisor.shell.committing import unsent
from jitney_supervisor.shell.filing import load
from jitney_supervisor.shell.patience import patiently
from jitney_supervisor.tasks.state import Task

_log = structlog.get_logger()

_JOURNALS_AT_ONCE = 1_000


@dataclass(slots=True)
class Taken:
    partition: int
    ownership: Ownership
    row: bytes
    history_lost: bool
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

    async def take(self, partitions: list[int]) -> list[Taken]:
        # A last owner may still be at work, so the marks are read before the rows, and the extents after them.
        lanes = [lane for partition in partitions for lane in lanes_of(partition)]
        marks = await patiently(partial(self._membership.marks, lanes))
        rows = await self._rows(partitions, OWNER)
        extents = await patiently(partial(self._bus.extents, lanes))
        taken = []
        for partition, row in zip(partitions, rows, strict=True):
            ownership = decode_ownership(row) if row else Ownership(self._bus.partitions)
            lost = self._check(ownership, marks, {lane: extents[lane] for lane in lanes_of(partition)})
            taken.append(Taken(partition, ownership, row or b"", history_lost=lost))
        self._accept_data_loss = False  # It was given for the loss that the operator knew of.
        await asyncio.gather(*map(self._raise_epoch, taken))
        for it, outbox in zip(taken, await self._rows(partitions, OUTBOX), strict=True):
            if outbox:
                await self._bus.publish(unsent(outbox))
            it.had_outbox, it.tasks = outbox is not None, await self._open_tasks(it.partition)
        return taken

    async def _raise_epoch(self, taken: Taken) -> None:
        tables = partition_tables(taken.partition)
        while True:
            taken.ownership.owner, taken.ownership.epoch = self._owner, taken.ownership.epoch + 1
            change = Change(tables.shard).expect(tables.ownership, OWNER, taken.row or None)
            taken.row = msgspec.json.encode(taken.ownership)
            if await patiently(partial(self._store.commit, change.put(tables.ownership, OWNER, taken.row))) == [True]:
                return
            [row] = await self._rows([taken.partition], OWNER)
            if row is None:
                raise halting.data_lost(taken.partition, "its owner's row has vanished")
            taken.ownership, taken.row = decode_ownership(row), row

    async def _rows(self, partitions: list[int], key: str) -> list[bytes | None]:
        return await patiently(partial(self._store.get, [(partition_tables(it).ownership, key) for it in partitions]))

    def _check(self, ownership: Ownership, marks: dict[Lane, int], extents: dict[Lane, range]) -> bool:
        """Whether the store has lost data. Unless the operator has accepted that, it halts."""
        if ownership.partitions != self._bus.partitions:
            raise halting.partitions_changed(ownership.partitions, self._bus.partitions)
        lost = False
        for lane, kept in extents.items():
            topic, partition = lane.topic.value, lane.partition
            offset, mark = ownership.offsets.get(topic, 0), marks.get(lane, 0)
            if offset > kept.stop:
                self._halt(halting.topic_recreated(topic, partition, offset, kept.stop))
                ownership.offsets[topic] = kept.start
            elif offset < mark <= kept.stop:
                self._halt(halting.data_lost(partition, f"it has read '{topic}' to {offset}, and the bus says {mark}"))
                lost = True
        if lost:
            ownership.lost_before = next(kept.stop for lane, kept in extents.items() if lane.topic is Topic.TASKS)
        return lost

    def _halt(self, halted: halting.Halted) -> None:
        if not self._accept_data_loss:
            raise halted
        _log.error("going on after a loss of data", reason=str(halted))

    async def _open_tasks(self, partition: int) -> list[Task]:
        [rows] = await patiently(partial(self._store.rows, [partition_tables(partition).open]))
        ids, tasks = sorted(rows), list[Task]()
        for start in range(0, len(ids), _JOURNALS_AT_ONCE):
            batch = ids[start : start + _JOURNALS_AT_ONCE]
            tasks += map(load, batch, await patiently(partial(read_journals, self._store, self._bus.partitions, batch)))
        return [task for task in tasks if task.open]  # One may have ended under a still newer owner.
