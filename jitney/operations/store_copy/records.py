"""Carrying the records that the crew has yet to read to another bus, where they are the first of their lanes.

A record cannot be taken off a bus again. So a second run goes on after those that the first had published, and refuses
a bus that holds anything else.
"""

from array import array
from bisect import bisect_left
from collections.abc import AsyncIterator, Mapping

from jitney_core.bus import Bus, Lane, Outgoing, Record, Topic
from jitney_core.bus.layout import HEARTBEATS, lanes_of
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.tasks.repository.moving import renumbered

_RECORDS_AT_ONCE = 100
_IN_USE = "The new bus already has records in this namespace. Delete its topics, or give another bus."


async def ends_of_lanes(bus: Bus) -> dict[Lane, int]:
    """Heartbeats and inboxes are left out, since they matter only to the processes that are running."""
    lanes = [lane for lane in lanes_of(bus.partitions) if lane.topic not in (*HEARTBEATS, Topic.INBOX)]
    return {lane: kept.stop for lane, kept in (await bus.extents(lanes)).items()}


async def refuse_if_used(bus: Bus) -> None:
    if any((await ends_of_lanes(bus)).values()):
        raise SettingsError(_IN_USE)


class Carrier:
    def __init__(self, old: Bus, new: Bus, unread: Mapping[Lane, range], read_to: Mapping[int, int]) -> None:
        """`read_to` is the next offset to read in each partition of `tasks`."""
        self._old = old
        self._new = new
        self._unread = unread
        self._read_to = read_to
        self._task_offsets = {partition: array("q") for partition in read_to}

    def renumber(self, partition: int, offset: int) -> int:
        """After `carry`. Transactions leave gaps among the old offsets, so the records themselves are counted."""
        if (behind := offset - self._read_to.get(partition, offset)) <= 0:
            return behind
        return bisect_left(self._task_offsets[partition], offset)

    async def carry(self) -> int:
        """How many records there were."""
        for partition, offsets in self._task_offsets.items():
            async for records in self._pages(Lane(Topic.TASKS, partition)):
                offsets.extend(record.offset for record in records)
        total = 0
        for lane, end in (await ends_of_lanes(self._new)).items():
            count = 0
            async for records in self._pages(lane):
                page = [renumbered(Outgoing(lane, it.key, it.value, it.headers), self.renumber) for it in records]
                there = await read_once(self._new, {lane: range(count, min(count + len(page), end))})
                if [(it.key, it.value) for it in there] != [(it.key, it.value) for it in page[: max(0, end - count)]]:
                    raise SettingsError(_IN_USE)
                await self._new.publish(page[len(there) :])
                count += len(page)
            # A record that was written twice, or came from elsewhere, would put the new offsets out.
            if (await self._new.extents([lane]))[lane].stop != count:
                raise SettingsError(_IN_USE)
            total += count
        return total

    async def _pages(self, lane: Lane) -> AsyncIterator[list[Record]]:
        if not (unread := self._unread.get(lane)):
            return
        reader = await self._old.reader()
        try:
            reader.follow({lane: unread.start})
            while (position := reader.position(lane)) < unread.stop:
                records = await reader.read(_RECORDS_AT_ONCE, 10)
                if reader.position(lane) == position:
                    raise Unreachable(f"The old bus did not deliver the records of '{lane.topic}' in time.")
                yield [record for record in records if record.offset < unread.stop]
        finally:
            await reader.close()
