"""Comparing a partition in the store with the bus, which does not go back in time with it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from jitney_core.bus import SUPERVISED, Bus, Lane, Membership, Record, Topic
from jitney_core.crew.losses import Cause, Halted, rolled_back
from jitney_core.crew.mailbox import read_once
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.tasks.repository.writing import TaskWriter

COMMIT_HEADER = "jitney.commit"
"""On the last record that a commit sends to `events`: that commit's serial."""
_LAST_EVENTS = 3
"""A new owner publishes the last outbox again, without the header."""

Findings = dict[Cause, str]


def lanes_of(partition: int) -> list[Lane]:
    return [Lane(topic, partition) for topic in SUPERVISED]


def out_of_range(lane: Lane, offset: int, kept: range) -> Findings:
    """Whether the next offset to read is one that the bus does not have."""
    if offset > kept.stop:
        return recreated(lane, f"was read to offset {offset}, and now ends at {kept.stop}")
    # A report that is lost is like a worker that died: its step runs again, and the ledger guards its writes.
    if offset < kept.start and lane.topic is not Topic.REPORTS:
        where = f"offsets {offset} to {kept.start - 1} of '{lane.topic}', partition {lane.partition}"
        return {Cause.EXPIRED: f"The bus has lost records that no supervisor had read: {where}."}
    return {}


def recreated(lane: Lane, evidence: str) -> Findings:
    return {
        Cause.RECREATED: f"Topic '{lane.topic}' has been recreated or cut short: partition {lane.partition} {evidence}."
    }


@dataclass(frozen=True)
class Inspection:
    stored: dict[int, Ownership]
    marks: dict[Lane, int]
    """The bus's copy of the offsets, which trails the commits."""
    serials: dict[int, int]
    """Of each partition's latest commit whose events were published."""
    extents: dict[Lane, range]
    last_read: dict[Lane, float]
    """The times of the records that now lie just before the stored offsets."""

    def findings(self) -> Findings:
        found: Findings = {}
        for partition, ownership in self.stored.items():
            for more in self._in_partition(partition, ownership):
                found = more | found
        return found

    def on_the_bus(self, lane: Lane) -> Findings:
        """How the lane has ceased to be the one that was being read."""
        ownership = self.stored[lane.partition]
        offset = ownership.offsets.get(lane.topic, 0)
        if lane in self.last_read and self.last_read[lane] != ownership.published_at[lane.topic]:
            return recreated(lane, f"holds another record at offset {offset - 1} than was read there")
        return out_of_range(lane, offset, self.extents[lane])

    def _in_partition(self, partition: int, ownership: Ownership) -> Iterator[Findings]:
        for lane in lanes_of(partition):
            yield self.on_the_bus(lane)
            offset, mark = ownership.offsets.get(lane.topic, 0), self.marks.get(lane, 0)
            if offset < mark <= self.extents[lane].stop and mark != ownership.lost_marks.get(lane.topic):
                yield rolled_back(f"it has read '{lane.topic}' {partition} to {offset}, and the bus says {mark}")
        if (serial := self.serials.get(partition, 0)) > ownership.serial:
            yield rolled_back(f"partition {partition} ends at commit {ownership.serial}, and {serial} was published")


async def inspect(bus: Bus, membership: Membership, writer: TaskWriter, partitions: list[int]) -> Inspection:
    # A last owner may still be at work. So what trails its commits is read before the rows, and the extents after them.
    lanes = [lane for partition in partitions for lane in lanes_of(partition)]
    marks = await retry_until_reachable(partial(membership.marks, lanes))
    serials = await retry_until_reachable(partial(_published_serials, bus, partitions))
    stored = await writer.inspect(partitions)
    extents = await retry_until_reachable(partial(bus.extents, lanes))
    for ownership in stored.values():
        if ownership.partitions != bus.partitions:
            raise Halted(
                f"The store's tasks are spread over {ownership.partitions} partitions, and the bus now has "
                f"{bus.partitions}. The count decides where each task lives, so it cannot change: recreate the topics "
                f"with {ownership.partitions}, or use a new namespace."
            )
    last_read = await retry_until_reachable(partial(_last_read, bus, stored, extents))
    # One that cannot be decoded has no value, and no time of its own.
    return Inspection(stored, marks, serials, extents, {it.lane: it.at for it in last_read if it.value is not None})


async def _published_serials(bus: Bus, partitions: Collection[int]) -> dict[int, int]:
    extents = await bus.extents([Lane(Topic.EVENTS, partition) for partition in partitions])
    serials: dict[int, int] = {}
    for record in await read_once(bus, {lane: kept[-_LAST_EVENTS:] for lane, kept in extents.items()}):
        if (serial := dict(record.headers).get(COMMIT_HEADER, b"")).isdigit():
            serials[record.lane.partition] = max(int(serial), serials.get(record.lane.partition, 0))
    return serials


async def _last_read(bus: Bus, stored: Mapping[int, Ownership], extents: Mapping[Lane, range]) -> list[Record]:
    places = {
        lane: range(offset - 1, offset)
        for partition, ownership in stored.items()
        for lane in lanes_of(partition)
        if lane.topic in ownership.published_at and (offset := ownership.offsets[lane.topic]) - 1 in extents[lane]
    }
    return await read_once(bus, places)
