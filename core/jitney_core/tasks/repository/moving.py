"""Changing what each partition remembers of its bus and its store, once a stopped crew has been copied to others."""

from collections.abc import Callable

import msgspec

from jitney_core.bus import Outgoing, Topic
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.ownership import OUTBOX, OWNER, Ownership, decode_ownership, pack_outbox, unsent
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.wire import AgentMessage
from jitney_core.wire.formats import message_or_nothing

Renumbering = Callable[[int, int], int]
"""For a partition of `tasks` and an offset on the old bus, the offset on the new one. What was read is below zero."""


async def read_ownerships(store: Store, partitions: int) -> list[Ownership]:
    rows = await store.get([(partition_tables(partition).ownership, OWNER) for partition in range(partitions)])
    return [decode_ownership(row) if row else Ownership(partitions) for row in rows]


async def move_partitions(store: Store, partitions: int, copies: int, renumber: Renumbering | None) -> None:
    """`copies` is the old store's count, and this one's is zero. Without `renumber`, the bus stays the same."""
    for partition, ownership in enumerate(await read_ownerships(store, partitions)):
        table = partition_tables(partition).ownership
        change = Change(table.shard)
        # A partition that had yet to hear that its folder was a copy stays behind the count, and so still hears it.
        ownership.copies = min(0, ownership.copies - copies)
        if renumber:
            _start_anew(ownership, partition, renumber)
            if outbox := (await store.get([(table, OUTBOX)]))[0]:
                change.put(table, OUTBOX, pack_outbox([renumbered(record, renumber) for record in unsent(outbox)]))
        await store.commit(change.put(table, OWNER, msgspec.json.encode(ownership)))


def renumbered(record: Outgoing, renumber: Renumbering) -> Outgoing:
    """The record as the new bus must have it. Only one that names an offset of `tasks` changes."""
    if record.lane.topic not in (Topic.TASKS, Topic.CONTROL):
        return record
    message = message_or_nothing(record.value)
    if not _renumber(message, renumber):
        return record
    return Outgoing(record.lane, record.key, message.SerializeToString(), record.headers)


def _renumber(message: AgentMessage, renumber: Renumbering) -> bool:
    origin, before = message.forwarded_from, message.control.selector.before
    if origin.topic == Topic.TASKS:
        origin.offset = renumber(origin.partition, origin.offset)
    for partition, end in list(before.items()):
        before[partition] = renumber(partition, end)
    return origin.topic == Topic.TASKS or bool(before)


def _start_anew(ownership: Ownership, partition: int, renumber: Renumbering) -> None:
    earlier = ownership.earlier_tasks or [0] * ownership.partitions
    ownership.earlier_tasks = [count - renumber(number, 0) for number, count in enumerate(earlier)]
    ownership.offsets, ownership.published_at, ownership.lost_marks = {}, {}, {}
    ownership.lost_before = max(0, renumber(partition, ownership.lost_before))
    if lost := ownership.lost_signals:
        lost.task_ends = [renumber(number, end) for number, end in enumerate(lost.task_ends)]
    for standing in ownership.standing:
        _renumber(message := AgentMessage.FromString(standing.message), renumber)
        standing.message = message.SerializeToString()
