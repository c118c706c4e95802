"""Waiting for supervisors to catch up with the bus."""

import asyncio
import time

from jitney.client.direct import open_back_ends
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.journal.ownership import read_offsets
from jitney_core.settings import Settings
from jitney_core.store import Store

_TOPICS = (Topic.TASKS, Topic.CONTROL, Topic.REVIEWS)
_LOOK_SECONDS = 0.02
_STALL_SECONDS = 10.0


async def until_read(settings: Settings) -> None:
    """Return once all that is on the bus now has been decided, or reading has stalled, as at the limit of tasks."""
    async with open_back_ends(settings) as (bus, store):
        ends = await ends_of(bus)
        before, progress_at = None, time.monotonic()
        while ends and time.monotonic() - progress_at < _STALL_SECONDS:
            unread = await unread_of(ends, bus, store)
            if not unread:
                return
            if unread != before:
                before, progress_at = unread, time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS)


async def ends_of(bus: Bus) -> dict[Lane, int]:
    extents = await bus.extents([Lane(topic, number) for topic in _TOPICS for number in range(bus.partitions)])
    return {lane: offsets.stop for lane, offsets in extents.items() if offsets}


async def unread_of(ends: dict[Lane, int], bus: Bus, store: Store) -> int:
    offsets = await asyncio.gather(*(read_offsets(store, number) for number in range(bus.partitions)))
    return sum(max(0, end - offsets[lane.partition].get(lane.topic, 0)) for lane, end in ends.items())
