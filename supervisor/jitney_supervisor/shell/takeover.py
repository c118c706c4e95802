"""Taking a partition over from its last owner, who may be dead, frozen or still at work.

The order of the steps is what makes it safe:

1. Compare the store with the bus. If the store is behind the offsets that the bus was told, it has lost data; if it is
   ahead of the bus, a topic was made anew. Either halts the supervisor, unless an operator has accepted it.
2. Raise the epoch, on condition that nothing was committed since that look. The last owner's commits fail from here on.
3. Publish the last owner's outbox again, since it may have died between its commit and its publish.
4. Load the open tasks, which nobody else can change any more.
"""

from collections.abc import Iterator
from functools import partial

import structlog

from jitney_core.bus import SUPERVISED, Bus, Lane, Membership, Topic
from jitney_core.crew.mailbox import read_between
from jitney_core.errors import JitneyError
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.ownership import Ownership
from jitney_supervisor.decisions.interface import PartitionTaken

_REMEDY = "To go on regardless, start one supervisor with --accept-data-loss."


class Halted(JitneyError):
    """The store and the bus disagree. Going on would repeat work or lose it, so only an operator can decide."""


def data_lost(partition: int, evidence: str) -> Halted:
    return Halted(
        f"The store has lost data in partition {partition}: {evidence}. Restore the store. {_REMEDY} "
        "Tasks will then run again, and a person will be asked about each of their writes."
    )


def topic_recreated(lane: Lane, evidence: str) -> Halted:
    return Halted(
        f"Topic '{lane.topic}' has been recreated or cut short: partition {lane.partition} {evidence}. Point Jitney at "
        f"the original bus, or use a new namespace. {_REMEDY} It will then read that partition from its start."
    )


def ends_early(offset: int, end: int) -> str:
    return f"was read to offset {offset}, and now ends at {end}"


def partitions_changed(stored: int, found: int) -> Halted:
    return Halted(
        f"The store's tasks are spread over {stored} partitions, and the bus now has {found}. The count decides where "
        f"each task lives, so it cannot change: recreate the topics with {stored}, or use a new namespace."
    )


_log = structlog.get_logger()

_COPIED = (
    "The state folder is a copy, and knows nothing of what was done after it was made. "
    "A person will be asked about each write of the tasks in it."
)


def lanes_of(partition: int) -> list[Lane]:
    return [Lane(topic, partition) for topic in SUPERVISED]


class Takeover:
    def __init__(
        self, bus: Bus, tasks: TaskRepository, membership: Membership, owner: str, accept_data_loss: bool
    ) -> None:
        self._bus = bus
        self._tasks = tasks
        self._writer = tasks.writer
        self._membership = membership
        self._owner = owner
        self._accept_data_loss = accept_data_loss
        self._copies: int | None = None

    async def take(self, partitions: list[int]) -> list[PartitionTaken]:
        """A loss is accepted in every partition at once, so all are then taken, to be shared out after a commit."""
        if self._accept_data_loss:
            everything = list(range(self._bus.partitions))
            _, faults = await self._inspect(everything)
            for fault in faults:
                _log.error("going on after a loss of data", reason=str(fault))
            partitions = everything if faults else partitions
        claimed = await self._claim(partitions)
        self._accept_data_loss = False  # It was given for the loss that the operator knew of.
        if unsent := await self._writer.unsent(partitions):
            await self._bus.publish(unsent)
        return [PartitionTaken(it, claimed[it], await self._tasks.load_open(it)) for it in partitions]

    async def _claim(self, partitions: list[int]) -> dict[int, Ownership]:
        """A last owner that is still at work may commit first. The partition is then inspected again."""
        claimed: dict[int, Ownership] = {}
        while left := [partition for partition in partitions if partition not in claimed]:
            found, faults = await self._inspect(left)
            if faults and not self._accept_data_loss:
                raise faults[0]
            claimed |= {partition: found[partition] for partition in await self._writer.claim(found, self._owner)}
        return claimed

    async def _inspect(self, partitions: list[int]) -> tuple[dict[int, Ownership], list[Halted]]:
        """Where the store and the bus disagree, and each partition as it will be if that is accepted."""
        # A last owner may still be at work, so the marks are read before the rows, and the extents after them.
        lanes = [lane for partition in partitions for lane in lanes_of(partition)]
        marks = await retry_until_reachable(partial(self._membership.marks, lanes))
        found = await self._writer.inspect(partitions)
        extents = await retry_until_reachable(partial(self._bus.extents, lanes))
        for ownership in found.values():
            if ownership.partitions != self._bus.partitions:
                raise partitions_changed(ownership.partitions, self._bus.partitions)
        losses = [fault for it in found.items() for fault in _losses(*it, marks, extents)]
        last_read = await self._times_of_last_read(found, extents)
        recreated = [fault for it in found.items() for fault in _rewind_recreated(*it, last_read, extents)]
        if self._copies is None:
            self._copies = await retry_until_reachable(self._tasks.store.copies)
        # A copy may be no more than a folder that was moved, so it halts nobody. Its writes are in doubt all the same.
        if copied := [partition for partition, ownership in found.items() if ownership.copies < self._copies]:
            _log.warning(_COPIED, partitions=copied)
        # The bus's copy of the offsets trails the commits, so a partition that shows no loss may have had one too.
        for partition in found if losses else copied:
            ownership = found[partition]
            ownership.lost_before = extents[Lane(Topic.TASKS, partition)].stop
            ownership.lost_at, ownership.loss_pending = clock.now(), True
            ownership.copies = max(ownership.copies, self._copies)
        return found, losses + recreated

    async def _times_of_last_read(self, found: dict[int, Ownership], extents: dict[Lane, range]) -> dict[Lane, float]:
        """Of the records that now lie just before the stored offsets."""
        places = {
            lane: range(offset - 1, offset)
            for partition, ownership in found.items()
            for lane in lanes_of(partition)
            if lane.topic in ownership.published_at and (offset := ownership.offsets[lane.topic]) - 1 in extents[lane]
        }
        reader = await retry_until_reachable(self._bus.reader)
        try:
            records = await read_between(reader, places)
        finally:
            await reader.close()
        # One that cannot be decoded has no value, and no time of its own.
        return {record.lane: record.at for record in records if record.value is not None}


def _losses(
    partition: int, ownership: Ownership, marks: dict[Lane, int], extents: dict[Lane, range]
) -> Iterator[Halted]:
    for lane in lanes_of(partition):
        offset, mark = ownership.offsets.get(lane.topic, 0), marks.get(lane, 0)
        if offset < mark <= extents[lane].stop:
            yield data_lost(lane.partition, f"it has read '{lane.topic}' to {offset}, and the bus says {mark}")


def _rewind_recreated(
    partition: int, ownership: Ownership, last_read: dict[Lane, float], extents: dict[Lane, range]
) -> Iterator[Halted]:
    for lane in lanes_of(partition):
        offset, kept = ownership.offsets.get(lane.topic, 0), extents[lane]
        if offset > kept.stop:
            yield topic_recreated(lane, ends_early(offset, kept.stop))
        elif lane in last_read and last_read[lane] != ownership.published_at[lane.topic]:
            yield topic_recreated(lane, f"holds another record at offset {offset - 1} than was read there")
        else:
            continue
        ownership.offsets[lane.topic.value] = kept.start
        ownership.published_at.pop(lane.topic, None)
        if lane.topic is Topic.TASKS:  # These speak of the old topic's offsets.
            ownership.lost_before, ownership.standing = 0, []
