"""Everything that can happen to a task. Its state is the fold of these, and nothing else.

They are a stored format: a field may be added with a default, and none may be renamed or given a new meaning.
"""

import re
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, field

from jitney_core.calls import CallKind, Checkpoint, Failure, Note, Usage
from jitney_core.journal.summary import TaskState
from jitney_core.plans.model import PlanSpec
from jitney_core.requests import Request
from jitney_core.reviews import Answer, Question
from jitney_core.values import Json

_decoders: dict[str, "msgspec.json.Decoder[Any]"] = {}
_classes: dict[str, type["TaskEvent"]] = {}


class TaskEvent(Struct, omit_defaults=True):
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        _classes[cls.kind] = cls


def decode_event(kind: str, payload: bytes) -> TaskEvent:
    if kind not in _decoders:
        _decoders[kind] = msgspec.json.Decoder(_classes[kind])
    event: TaskEvent = _decoders[kind].decode(payload)
    return event


class Admitted(TaskEvent):
    request: Request
    fingerprint: str
    priority: int
    deadline_seconds: float
    origin: tuple[int, int]
    """The partition and offset at which it was published."""
    sender: str = ""


class PlanningWaits(TaskEvent):
    reason: str
    until: float


class Planned(TaskEvent):
    reason: str
    plan: PlanSpec
    playbook: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)


class CancelRequested(TaskEvent):
    signal: str
    by: str = ""
    reason: str = ""


class PriorityChanged(TaskEvent):
    signal: str
    priority: int
    by: str = ""
    reason: str = ""


class Paused(TaskEvent):
    signal: str
    until: float
    by: str = ""
    reason: str = ""


class Resumed(TaskEvent):
    signal: str
    by: str = ""
    reason: str = ""


class HistoryLost(TaskEvent):
    """The store lost data, so this task may already have made any write that it now asks to make."""


class Write(Struct, omit_defaults=True):
    """A write that the gate allowed."""

    step: str
    call_id: str
    tool: str
    arguments: Json
    made: bool = False
    """False while its outcome is unknown."""
    result: Json = None


class Partial(Struct):
    steps: dict[str, Json]
    writes: list[Write]


class Ended(TaskEvent):
    state: TaskState
    value: Json = None
    code: str = ""
    message: str = ""
    step: str = ""


class StepEvent(TaskEvent):
    step: str


class StepWaiting(StepEvent):
    reason: str


class Score(Struct):
    """One agent's claim to a step. `total` is the product of the four factors."""

    worker: str
    agent: str
    total: float
    skill: float
    load: float
    success: float
    latency: float


class StepAssigned(StepEvent):
    attempt: int
    inbox: int
    version: str
    winner: Score
    runners_up: list[Score] = field(default_factory=list)


class StepQueued(StepEvent):
    """Its worker had no free slot after all."""


class StepStarted(StepEvent):
    pass


class CallAllowed(StepEvent):
    call_id: str
    call_kind: CallKind
    name: str
    write: bool = False
    arguments: Json = None


class CallRecorded(StepEvent):
    attempt: int
    call: Checkpoint


class TokensSpent(StepEvent):
    """By an attempt that had been superseded."""

    attempt: int
    call_id: str
    usage: Usage


class Noted(StepEvent):
    note: Note


class ReviewOpened(StepEvent):
    review: str
    question: Question
    expires_at: float


class ReviewAnswered(StepEvent):
    review: str
    answer: Answer


class StepHandedBack(StepEvent):
    reason: str


class AttemptLost(StepEvent):
    reason: str
    crash: bool
    """Its worker died while it may have been running."""


class AttemptFailed(StepEvent):
    failure: Failure
    retry_at: float


class StepFannedOut(StepEvent):
    items: list[Json]


class StepExpanded(StepEvent):
    plan: PlanSpec
    playbook: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)


class StepInherited(StepEvent):
    """What the step did in the task that this one retries."""

    checkpoints: list[Checkpoint]
    writes: list[Write]


class StepSucceeded(StepEvent):
    value: Json = None


class StepSkipped(StepEvent):
    reason: str


class StepFailed(StepEvent):
    failure: Failure
    tolerated: bool = False
