"""Waiting for supervisors to catch up with the bus."""

import asyncio
import time

from jitney.client.direct import open_back_ends
from jitney_core.bus import Lane, Topic
from jitney_core.journal.ownership import read_offsets
from jitney_core.settings import Settings

_TOPICS = (Topic.TASKS, Topic.CONTROL, Topic.REVIEWS)
_LOOK_SECONDS = 0.02
_STALL_SECONDS = 10.0


async def until_read(settings: Settings) -> None:
    """Return once all that is on the bus now has been decided, or reading has stalled, as at the limit of tasks."""
    async with open_back_ends(settings) as (bus, store):
        extents = await bus.extents([Lane(topic, number) for topic in _TOPICS for number in range(bus.partitions)])
        ends = {lane: offsets.stop for lane, offsets in extents.items() if offsets}
        least, progress_at = None, time.monotonic()
        while ends and time.monotonic() - progress_at < _STALL_SECONDS:
            offsets = await asyncio.gather(*(read_offsets(store, number) for number in range(bus.partitions)))
            unread = sum(max(0, end - offsets[lane.partition].get(lane.topic, 0)) for lane, end in ends.items())
            if not unread:
                return
            if unread != least:
                least, progress_at = unread, time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS)
