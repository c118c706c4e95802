"""What an erasure needs of the bus: that nothing is left unread on it, and on SQLite, that no record keeps the data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from jitney.erasure.attribution import Attribution
from jitney_core.bus import Bus, Lane, Record, Topic
from jitney_core.bus.contract import SUPERVISED
from jitney_core.bus.layout import HEARTBEATS, lanes_of
from jitney_core.crew.write_log import Notice
from jitney_core.process.upkeep import wait_until
from jitney_core.tasks import chain
from jitney_core.tasks.events import Erased
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.status import TaskState
from jitney_core.wire import AgentMessage, DeadLetter, TaskResult
from jitney_core.wire.formats import message_or_nothing
from jitney_tools.contracts.owners import owner_of
from jitney_tools.ledger.entries import LedgerEntry

_HOPS = 4
"""A request may go to its key's home, on to its own partition, and as a retry once more through the bus."""
_READ_SECONDS = 0.2


async def wait_until_read(bus: Bus, tasks: TaskRepository) -> None:
    """Until supervisors have read all that has been published or committed so far, wherever they pass it on to."""
    for _ in range(_HOPS):
        await _wait_until_published(tasks)
        for lane, kept in (await bus.extents(lanes_of(bus.partitions, SUPERVISED))).items():
            await _wait_for_lane(bus, tasks, lane, kept)
    await _wait_until_published(tasks)


async def _wait_until_published(tasks: TaskRepository) -> None:
    unsent = {record.value for record in await tasks.outboxes()}

    async def is_published() -> bool:
        return unsent.isdisjoint(record.value for record in await tasks.outboxes())

    await wait_until(is_published)


async def _wait_for_lane(bus: Bus, tasks: TaskRepository, lane: Lane, kept: range) -> None:
    async def is_read() -> bool:
        offset = max(kept.start, (await tasks.offsets())[lane.partition].get(lane.topic, 0))
        if offset >= kept.stop:
            return True
        reader = await bus.reader()  # What is left may be only the gap that a producer's transaction leaves.
        try:
            reader.follow({lane: offset})
            records = await reader.read(1, _READ_SECONDS)
            return (records[0].offset if records else reader.position(lane)) >= kept.stop
        finally:
            await reader.close()

    if kept:
        await wait_until(is_read)


def redactor(theirs: Attribution, offsets: Sequence[dict[str, int]], before: float) -> Callable[[Record], Record]:
    """Gives each record as it is to be kept. `offsets` are as far as supervisors have read."""

    def redact(record: Record) -> Record:
        topic, value = record.lane.topic, record.value
        if not value or topic in HEARTBEATS:
            return record
        if topic is Topic.WRITES:
            return replace(record, value=_notice_without(theirs, value))
        if topic in SUPERVISED:
            is_read = record.offset < offsets[record.lane.partition].get(topic, 0)
            is_theirs = f"{topic}-{record.lane.partition}-{record.offset}" in theirs.letters or theirs.has_value(value)
            return replace(record, key=None, value=b"", headers=()) if is_read and is_theirs else record
        message = message_or_nothing(value)
        if topic in (Topic.INBOX, Topic.CHUNKS):
            # Chunks and clients' own calls name no task. They are of use only at once, so all older ones go.
            is_unowned = not message.task_id and message.WhichOneof("content") in ("service_request", "service_reply")
            is_spent = is_unowned and record.at < before
            return replace(record, value=b"") if is_spent or theirs.has_message(message) else record
        return replace(record, value=_emptied(message).SerializeToString()) if theirs.has_message(message) else record

    return redact


def _emptied(message: AgentMessage) -> AgentMessage:
    """Of a public topic. What an audit compares with the journal stays."""
    match message.WhichOneof("content"):
        case "events":
            for event in message.events.events:
                if event.kind != Erased.kind:
                    chain.erase(event)
        case "task_result":
            kept, erased = message.task_result, TaskState.ERASED.value
            result = TaskResult(state=erased, error_code=erased, journal_head=kept.journal_head, tenant=kept.tenant)
            message.task_result.CopyFrom(result)
        case "dead_letter":
            letter = message.dead_letter
            letter.CopyFrom(DeadLetter(origin=letter.origin, code=letter.code, at=letter.at))
        case "signal_answer":
            message.signal_answer.status, message.signal_answer.reason = b"", ""
    return message


def _notice_without(theirs: Attribution, value: bytes) -> bytes:
    """The notice still puts its write in doubt if the store forgets it."""
    with suppress(msgspec.DecodeError):
        notice = msgspec.msgpack.decode(value, type=Notice)
        entry, owner = LedgerEntry.decode(notice.row), owner_of(theirs.subject.tenant, theirs.subject.user)
        if entry.owner.startswith(owner) or entry.task_id in theirs.task_ids:
            notice.row = entry.erased().encode()
            return msgspec.msgpack.encode(notice)
    return value
