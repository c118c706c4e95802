"""All that a client needs of a crew, whichever way it reaches it. Arguments have been checked by now."""

from collections.abc import AsyncGenerator
from typing import Literal, Protocol

from msgspec import Struct, field

from jitney.signals import SignalOutcome
from jitney_core.crew.degradation import Degradation
from jitney_core.crew.erasures import Erasure, Subject
from jitney_core.crew.watching import EmittedKind
from jitney_core.errors import InputError, TaskCancelled, TaskErased, TaskFailed, TaskRefused
from jitney_core.services.operations import Requester
from jitney_core.tasks.repository import TaskFilter
from jitney_core.tasks.reviews import Answer, OpenReview
from jitney_core.tasks.schedules import ScheduleStatus
from jitney_core.tasks.status import Status, Summary, TaskState
from jitney_core.values import Json, Schema
from jitney_core.values.file_type import File
from jitney_core.wire import ControlSignal, TaskRequest
from jitney_supervisor.routing.route import Route

ENDINGS = {
    TaskState.FAILED: TaskFailed,
    TaskState.CANCELLED: TaskCancelled,
    TaskState.REFUSED: TaskRefused,
    TaskState.ERASED: TaskErased,
}
"""The error that `result` raises for a task that ended in each state."""


class Event(Struct, frozen=True):
    """One entry of a task's journal."""

    number: int
    """From 1, without gaps."""
    at: float
    """Seconds since 1970."""
    kind: str
    data: dict[str, Json]


class Chunk(Struct, frozen=True):
    """One part of a task's stream. A step's text is its `text` chunks since its last `reset`, joined."""

    step: str
    kind: EmittedKind | Literal["review", "resumed"]
    data: Json


class ChatReply(Struct, frozen=True):
    """What a conversation says back to a message: a question, or else the value with which the turn ended."""

    task_id: str
    """The task whose turn it is. After an answer, that is the task that asked."""
    value: Json = None
    question: str = ""
    confirmation: bool = False
    """The question asks for a yes before a write."""
    returns: Schema | None = None
    """What the answer must fit, if anything."""
    id: str = ""
    """What the next message gives as its `in_reply_to`."""
    secret: bool = False
    """The answer is a secret, so a chat should hide it as it is typed."""

    def __str__(self) -> str:
        return self.question or str(self.value)


class AgentInfo(Struct, frozen=True):
    name: str
    skills: dict[str, float]
    capacity: int
    load: int
    """The steps that it is running or has queued."""


class WorkerInfo(Struct, frozen=True):
    id: str
    app: str
    version: str
    state: str
    """`ready`, `draining`, `stalled` while an agent blocks its event loop, or `cut_off` from its inbox."""
    started_at: float
    agents: list[AgentInfo] = field(default_factory=list)


class Absence(Struct, frozen=True):
    """A role of which no process is running."""

    role: str
    loss: str
    """What does not happen without it."""


class Resending(Struct, frozen=True):
    """The last time that a dead letter was sent again."""

    at: float
    by: str
    task_id: str | None
    refused_as: str | None = None
    """The id of the new dead letter, if the record was refused again."""


class DeadLetter(Struct, frozen=True, kw_only=True):
    """A record that a supervisor refused."""

    id: str
    """Its topic, partition and offset, as in `tasks-3-1042`."""
    at: float
    topic: str
    partition: int
    offset: int
    code: str
    reason: str
    key: bytes | None
    value: bytes | None
    cut: bool
    """The value was too long to keep, and this is its start."""
    message: dict[str, Json] | None = None
    """The value decoded, if it holds a message."""
    resent: Resending | None = None


class Ticket(Struct, frozen=True):
    """What a caller knows of a task: its id, and more if the caller submitted it."""

    task_id: str
    fingerprint: str = ""
    submitted_at: float = 0.0


class Failures(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """The failed tasks that have all that is set here. With a `code`, cancelled and refused tasks count too."""

    tenant: str | None = None
    playbook: str | None = None
    code: str | None = None
    since: float | None = None
    """It ended at or after this time, in seconds since 1970."""
    until: float | None = None

    def check(self) -> None:
        if self.tenant is None and not (self.playbook or self.code) and self.since is None and self.until is None:
            raise InputError("No tasks were named. Give a tenant, a playbook, an error code or a time.")
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise InputError("`since` is not before `until`, so no task can match.")


class Transport(Requester, Protocol):
    async def submit(self, task_id: str, request: TaskRequest, priority: int) -> str | None:
        """What the ticket must hold in place of the request's fingerprint, if a server has completed the request."""

    async def upload(self, file: File, tenant: str, user: str) -> None: ...

    async def download(self, file: File, tenant: str, user: str) -> bytes: ...

    async def retry(self, task_id: str, replan: bool) -> Ticket:
        """The caller has seen that the task ended, and did not succeed."""

    async def retryable(self, wanted: Failures) -> list[str]: ...

    async def result(self, ticket: Ticket) -> Json: ...

    async def reply(self, ticket: Ticket) -> ChatReply: ...

    async def status(self, task_id: str) -> Status: ...

    def events(self, ticket: Ticket, after: int) -> AsyncGenerator[Event, None]: ...

    def stream(self, ticket: Ticket) -> AsyncGenerator[Chunk, None]: ...

    async def journal(self, task_id: str) -> list[Event]: ...

    async def signal(self, task_id: str, signal: ControlSignal) -> SignalOutcome: ...

    async def signal_all(self, signal: ControlSignal) -> int: ...

    async def tasks(self, wanted: TaskFilter, limit: int, after: str | None) -> list[Summary]: ...

    async def workers(self) -> list[WorkerInfo]: ...

    async def reviews(self, task_id: str | None) -> list[OpenReview]: ...

    async def answer(self, task_id: str, review_id: str, answer: Answer) -> SignalOutcome: ...

    async def dead_letters(self, limit: int, after: str | None) -> list[DeadLetter]: ...

    async def dead_letter(self, id: str) -> DeadLetter: ...

    async def resend(self, id: str, task_id: str | None) -> None: ...

    async def schedules(self) -> list[ScheduleStatus]: ...

    async def pause_schedule(self, name: str, *, paused: bool) -> SignalOutcome: ...

    async def trigger_schedule(self, name: str) -> Ticket: ...

    async def erase(self, subject: Subject) -> Erasure: ...

    async def erasure(self, id: str) -> Erasure: ...

    async def route(self, text: str) -> Route: ...

    async def degradation(self) -> Degradation: ...

    async def set_degradation(self, level: int | None, reason: str, by: str) -> None: ...
