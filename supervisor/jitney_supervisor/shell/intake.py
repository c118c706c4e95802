"""From records to inputs whose shape the decider can trust."""

import asyncio
from contextlib import suppress
from functools import partial

from google.protobuf.message import DecodeError

from jitney_core import limits
from jitney_core.bus import Bus, Lane, Record, Topic
from jitney_core.bus.contract import refusal_of
from jitney_core.crew.erasures import BeingErased
from jitney_core.crew.mailbox import read_once
from jitney_core.crew.subscriptions import COPIED
from jitney_core.errors import InputError, ServiceError
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import Blobs
from jitney_core.services.file_store import StoredFiles
from jitney_core.tasks.requests import check_name, check_task_id
from jitney_core.wire import AgentMessage
from jitney_core.wire.formats import decode_message
from jitney_supervisor.decisions import signals
from jitney_supervisor.decisions.interface import BadRecord, Delivery

_PAGE = 200
SCHEMA_VERSION = 1

_CONTENT = {
    Topic.TASKS: "task_request",
    Topic.CONTROL: "control",
    Topic.REVIEWS: "review_answer",
    Topic.REPORTS: "report",
}


class _Unreadable(Exception):
    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Intake:
    def __init__(self, bus: Bus, blobs: Blobs, files: StoredFiles, being_erased: BeingErased) -> None:
        self._bus = bus
        self._blobs = blobs
        self._files = files
        self._being_erased = being_erased

    async def open(self, records: list[Record]) -> list[Delivery | BadRecord]:
        inputs: list[Delivery | BadRecord] = []
        has_requests = any(record.lane.topic is Topic.TASKS for record in records)
        being_erased = await retry_until_reachable(self._being_erased.subjects) if has_requests else ()
        for record in records:
            try:
                message = _parse(record)
                if message.HasField("parcel"):
                    message = await self._unwrap(message)
                _check_reply_to(message, self._bus.partitions)
                _check(record, message)
            except _Unreadable as fault:
                inputs.append(
                    BadRecord(record, fault.code, str(fault), message if fault.code == "bad_signal" else None)
                )
            else:
                await self._hold_files(record, message)
                inputs.append(Delivery(record, message, await self._task_ends(record, message), being_erased))
        return inputs

    async def _hold_files(self, record: Record, message: AgentMessage) -> None:
        """A task may wait for longer than an upload is kept before any step opens it. Only references are read."""
        if record.lane.topic is not Topic.REPORTS:
            with suppress(InputError):  # The decider refuses such a message, with the reason.
                await retry_until_reachable(partial(self._files.hold_named_in, message))

    async def _task_ends(self, record: Record, message: AgentMessage) -> dict[int, int] | None:
        if not message.control.HasField("selector") or message.control.selector.before:
            return None
        lanes = [Lane(Topic.TASKS, partition) for partition in range(self._bus.partitions)]
        extents = await retry_until_reachable(partial(self._bus.extents, lanes))
        ends = await asyncio.gather(*(self._end_at(lane, extents[lane], record.at) for lane in lanes))
        return dict(enumerate(ends))

    async def _end_at(self, lane: Lane, kept: range, at: float) -> int:
        """The first offset that was written after a time, by the bus's clock. The search goes back from the end."""
        end = kept.stop
        for stop in range(kept.stop, kept.start, -_PAGE):
            page = await retry_until_reachable(
                partial(read_once, self._bus, {lane: range(max(stop - _PAGE, kept.start), stop)})
            )
            for record in reversed(page):
                if record.at <= at:
                    return end
                end = record.offset
        return end

    async def _unwrap(self, message: AgentMessage) -> AgentMessage:
        try:
            return await retry_until_reachable(partial(self._blobs.unwrap, message))
        except (ServiceError, DecodeError) as error:
            raise _Unreadable("lost_parcel", str(error)) from None


def _parse(record: Record) -> AgentMessage:
    if refusal := refusal_of(record):
        raise _Unreadable(*refusal)
    if record.value is None:
        raise _Unreadable("null_value", "The record's value is null.")
    if not record.value:
        raise _Unreadable("empty_record", "The record's value is empty.")
    try:
        return decode_message(record.value)
    except InputError as error:
        raise _Unreadable("not_an_envelope", str(error)) from None


def _check_reply_to(message: AgentMessage, partitions: int) -> None:
    """The bus would refuse a record to such an address, and with it the rest of the commit's messages."""
    address = message.reply_to
    if not 0 <= address.partition < partitions or len(address.id) > limits.NAME_CHARACTERS:
        reason = f"reply_to needs a partition below {partitions}, and an id no longer than a task's."
        raise _Unreadable("bad_reply_to", reason)


def _check(record: Record, message: AgentMessage) -> None:
    topic, content = record.lane.topic, message.WhichOneof("content")
    if message.schema_version > SCHEMA_VERSION:
        reason = f"The schema_version is {message.schema_version}, and this supervisor reads up to {SCHEMA_VERSION}."
        raise _Unreadable("unknown_schema_version", reason)
    if topic is Topic.CONTROL and message.subscription.topic in COPIED and message.reply_to.id:
        return
    if content != _CONTENT[topic]:
        raise _Unreadable(
            "wrong_content", f"Topic '{topic}' takes {_CONTENT[topic]}, and this holds {content or 'nothing'}."
        )
    if topic is Topic.REPORTS:
        return
    try:
        check_name("message_id", message.message_id)
    except InputError as error:
        raise _Unreadable("bad_message_id", str(error)) from None
    try:
        if message.task_id or not (message.control.HasField("selector") or message.control.schedule):
            check_task_id(message.task_id)
    except InputError as error:
        raise _Unreadable("bad_task_id" if message.task_id.strip() else "missing_task_id", str(error)) from None
    if topic is Topic.CONTROL and (fault := signals.fault_of(message)):
        raise _Unreadable("bad_signal", fault)
    if topic is Topic.TASKS and not message.task_request.traceparent:
        header = next((value for name, value in record.headers if name == "traceparent"), None)
        if header and len(header) <= 200 and (text := header.decode(errors="replace")).isprintable():
            message.task_request.traceparent = text
