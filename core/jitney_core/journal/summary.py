"""A task at a glance: what lists show, and what services need to know of it."""

from enum import StrEnum

import msgspec
from msgspec import Struct, field


class TaskState(StrEnum):
    PLANNING = "planning"
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    REVIEW = "review"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REFUSED = "refused"

    @property
    def final(self) -> bool:
        return self in _FINAL


_FINAL = {TaskState.SUCCEEDED, TaskState.FAILED, TaskState.CANCELLED, TaskState.REFUSED}


class Summary(Struct, omit_defaults=True):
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


decode_summary = msgspec.json.Decoder(Summary).decode
