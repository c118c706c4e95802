"""Where a task stands, and why."""

from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from jitney_core.tasks.calls import Usage


class TaskState(StrEnum):
    PLANNING = "planning"
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    REVIEW = "review"
    UNDOING = "undoing"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    ERASED = "erased"

    @property
    def final(self) -> bool:
        return self in _FINAL


_FINAL = {TaskState.SUCCEEDED, TaskState.FAILED, TaskState.CANCELLED, TaskState.REFUSED, TaskState.ERASED}


class Summary(Struct, omit_defaults=True):
    """An ended task's is stored without its fields' names, so a field may only be added at the end, with a default."""

    id: str
    state: TaskState | None
    """None while only a signal has arrived, ahead of its task."""
    fingerprint: str = ""
    text: str = ""
    """The start of the request's text."""
    tenant: str = ""
    playbook: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    priority: int = 0
    admitted_at: float | None = None
    ended_at: float | None = None
    error_code: str = ""
    key: str = ""


class _Positional(Summary, array_like=True):
    pass


_decode_named = msgspec.json.Decoder(Summary).decode
_decode_positional = msgspec.msgpack.Decoder(_Positional).decode


def encode_summary(summary: Summary) -> bytes:
    """That of an ended task is kept for long, so it leaves out the names, and the id that is its row's key."""
    if summary.ended_at is None:
        return msgspec.json.encode(summary)
    return msgspec.msgpack.encode(_Positional("", *astuple(summary)[1:]))


def decode_summary(task_id: str, row: bytes) -> Summary:
    return _decode_named(row) if row.startswith(b"{") else Summary(task_id, *astuple(_decode_positional(row))[1:])


StepState = Literal["pending", "waiting", "running", "review", "succeeded", "failed", "skipped", "cancelled"]


class StepStatus(Struct, kw_only=True):
    id: str
    state: StepState
    """A step is `pending` until the steps that it comes after are done, and then `waiting` for a worker."""
    needs: str
    """Its skills, tool or playbook, in words."""
    parent: str = ""
    """The step whose `each`, playbook or returned plan made this one."""
    after: list[str] = field(default_factory=list)
    reason: str = ""
    """Why it waits, was skipped or failed."""
    attempt: int = 0
    worker: str = ""
    agent: str = ""
    started_at: float | None = None
    ended_at: float | None = None


class Status(Struct, kw_only=True):
    id: str
    state: TaskState
    reason: str = ""
    """Why it waits, or why it ended without a result."""
    code: str = ""
    text: str = ""
    tenant: str = ""
    playbook: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    priority: int = 0
    admitted_at: float | None = None
    """None while the task is on the bus and no supervisor has read it."""
    ended_at: float | None = None
    usage: Usage = field(default_factory=Usage)
    steps: list[StepStatus] = field(default_factory=list)
    key: str = ""
    key_holder: str = ""
    """While the task is open, the id of the task that has its key. That may be its own."""
    awaits_key: bool = False
    degraded: list[str] = field(default_factory=list)
    """Each way in which the task got less than normal service."""
