"""What a task and the line of its key say to each other. They travel on `reports`, which is read at any load."""

import msgspec
from msgspec import Struct

from jitney_core.bus import Lane, Topic
from jitney_core.tasks.events import MessageHeard
from jitney_core.tasks.keys import Key
from jitney_core.tasks.requests import OnBusy
from jitney_core.values import Json
from jitney_core.wire import AgentMessage, Report
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.state import State


class _Message(Struct, tag=True):
    key: Key
    task_id: str


class Join(_Message):
    """Confirms the place with this number. With any other number, it asks for a place."""

    place: int
    on_busy: OnBusy
    may_answer: bool = False


class Passed(_Message):
    """The message answered no question, and wants a turn of its own."""

    on_busy: OnBusy


class Leave(_Message):
    """The task has ended, or belongs to no such line."""

    not_before: float = 0.0
    """If one of its writes may still be running: when that will have timed out."""


class Decline(_Message):
    """The task's start time has not come, so it gives up this place and will ask for another."""

    place: int


class Expect(_Message):
    """The holder is about to put this review to its user, and will once the line has answered `Expected`."""

    review: str
    secret: bool
    serial: int
    """It rises with the holder's journal, so that a late copy cannot unmask the answer to a later question."""


class Expected(_Message):
    review: str


class Offered(_Message):
    place: int


class Behind(_Message):
    holder: str


class Granted(_Message):
    pass


class Busy(_Message):
    holder: str


class Replaced(_Message):
    by: str


class Speak(_Message):
    """It is this message's turn to be offered to the holder."""

    holder: str


class Said(_Message):
    """From a message of a conversation, to the task whose turn it is."""

    message: str
    sent_at: float
    text: str
    work: str
    """Its request's `work_digest`."""
    routed: str
    """The playbook that its text would get, if any."""
    files: tuple[Json, ...] = ()
    in_reply_to: str = ""


class Judged(_Message):
    """The turn's reply to `Said`."""

    heard: MessageHeard


ToLine = Join | Passed | Leave | Decline | Expect
ToTask = Offered | Behind | Granted | Busy | Replaced | Speak | Said | Judged | Expected

_encode = msgspec.json.Encoder().encode
decode_to_line = msgspec.json.Decoder(ToLine).decode
decode_to_task = msgspec.json.Decoder(ToTask).decode


def send(state: State, message: ToLine | ToTask) -> None:
    """A message to a line has no task id on its envelope, so its receiver does not load the task."""
    count = state.partitions.count
    of_key, of_task = message.key.home(count), partition_of(message.task_id, count)
    envelope = AgentMessage(report=Report(key_message=_encode(message)))
    if isinstance(message, ToLine):
        state.outbox.send(of_task, Lane(Topic.REPORTS, of_key), message.key.name, envelope)
    else:
        envelope.task_id = message.task_id
        sender = _sending_task(message)
        source = partition_of(sender, count) if sender else of_key
        state.outbox.send(source, Lane(Topic.REPORTS, of_task), message.task_id, envelope)


def _sending_task(message: ToTask) -> str:
    """Empty for a message from the line."""
    if isinstance(message, Said):
        return message.message
    return message.heard.turn if isinstance(message, Judged) else ""
