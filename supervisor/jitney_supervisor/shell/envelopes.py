"""From a record to a message that the core can trust the shape of."""

from jitney_core.bus import Record, Topic
from jitney_core.bus.refusals import refusal_of
from jitney_core.errors import InputError
from jitney_core.tasks.requests import check_name, check_task_id
from jitney_core.wire import AgentMessage
from jitney_core.wire.formats import decode_message
from jitney_supervisor.decisions import signals

SCHEMA_VERSION = 1

_CONTENT = {
    Topic.TASKS: "task_request",
    Topic.CONTROL: "control",
    Topic.REVIEWS: "review_answer",
    Topic.REPORTS: "report",
}


class Unreadable(Exception):
    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def parse(record: Record) -> AgentMessage:
    if refusal := refusal_of(record):
        raise Unreadable(*refusal)
    if record.value is None:
        raise Unreadable("null_value", "The record's value is null.")
    if not record.value:
        raise Unreadable("empty_record", "The record's value is empty.")
    try:
        return decode_message(record.value)
    except InputError as error:
        raise Unreadable("not_an_envelope", str(error)) from None


def check(record: Record, message: AgentMessage) -> None:
    topic, content = record.lane.topic, message.WhichOneof("content")
    if message.schema_version > SCHEMA_VERSION:
        reason = f"The schema_version is {message.schema_version}, and this supervisor reads up to {SCHEMA_VERSION}."
        raise Unreadable("unknown_schema_version", reason)
    if content != _CONTENT[topic]:
        raise Unreadable(
            "wrong_content", f"Topic '{topic}' takes {_CONTENT[topic]}, and this holds {content or 'nothing'}."
        )
    if topic is Topic.REPORTS:
        return
    try:
        check_name("message_id", message.message_id)
    except InputError as error:
        raise Unreadable("bad_message_id", str(error)) from None
    try:
        if message.task_id or not message.control.HasField("selector"):
            check_task_id(message.task_id)
    except InputError as error:
        raise Unreadable("bad_task_id" if message.task_id.strip() else "missing_task_id", str(error)) from None
    if topic is Topic.CONTROL and (fault := signals.fault_of(message)):
        raise Unreadable("bad_signal", fault)
    if topic is Topic.TASKS and not message.task_request.traceparent:
        header = next((value for name, value in record.headers if name == "traceparent"), None)
        if header and len(header) <= 200 and (text := header.decode(errors="replace")).isprintable():
            message.task_request.traceparent = text
