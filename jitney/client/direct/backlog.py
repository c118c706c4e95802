"""Searches of the part of the bus that no supervisor has read yet."""

import asyncio

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.mailbox import read_between, read_once
from jitney_core.store import Store
from jitney_core.tasks.repository.ownership import OUTBOX, read_offsets, unsent
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.wire import AgentMessage
from jitney_core.wire.formats import message_or_nothing
from jitney_core.wire.partitioning import partition_of

_RECORDS_AT_ONCE = 2_000
_TOPICS = (Topic.TASKS, Topic.CONTROL, Topic.REVIEWS)


async def unread_task(bus: Bus, store: Store, task_id: str) -> AgentMessage | None:
    partitions = range(bus.partitions)
    positions = await asyncio.gather(*(read_offsets(store, partition) for partition in partitions))
    # On its way to its own partition, a task is for a moment in an outbox alone. So: offsets, outboxes, ends.
    for outbox in await store.get([(partition_tables(partition).ownership, OUTBOX) for partition in partitions]):
        for moving in unsent(outbox) if outbox else ():
            if moving.lane.topic is Topic.TASKS and (message := _request_for(task_id, moving.value or b"")):
                return message
    extents = await bus.extents([Lane(Topic.TASKS, partition) for partition in partitions])
    # Its own partition first. A producer with another partitioner may have put it on any.
    home = partition_of(task_id, bus.partitions)
    reader = await bus.reader()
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


async def unread_answers(bus: Bus, store: Store, task_ids: set[str]) -> set[str]:
    """The reviews whose answers wait on the bus. The first answer stands, so nobody else should be asked."""
    lanes = list({Lane(Topic.REVIEWS, partition_of(task_id, bus.partitions)) for task_id in task_ids})
    positions = await asyncio.gather(*(read_offsets(store, lane.partition) for lane in lanes))
    extents = await bus.extents(lanes) if lanes else {}
    unread = {
        lane: offsets[:_RECORDS_AT_ONCE]
        for lane, read in zip(lanes, positions, strict=True)
        if (offsets := range(max(extents[lane].start, read.get(Topic.REVIEWS, 0)), extents[lane].stop))
    }
    if not unread:
        return set()
    return {message_or_nothing(record.value).review_answer.review_id for record in await read_once(bus, unread)}


def _request_for(task_id: str, value: bytes) -> AgentMessage | None:
    if task_id.encode() not in value and b"\\" not in value:  # JSON may spell the id with escapes.
        return None
    message = message_or_nothing(value)
    is_request = message.WhichOneof("content") in ("task_request", "parcel")
    return message if is_request and message.task_id == task_id else None


async def ends_of(bus: Bus) -> dict[Lane, int]:
    extents = await bus.extents([Lane(topic, number) for topic in _TOPICS for number in range(bus.partitions)])
    return {lane: offsets.stop for lane, offsets in extents.items() if offsets}


async def unread_of(ends: dict[Lane, int], bus: Bus, store: Store) -> int:
    offsets = await asyncio.gather(*(read_offsets(store, number) for number in range(bus.partitions)))
    return sum(max(0, end - offsets[lane.partition].get(lane.topic, 0)) for lane, end in ends.items())
