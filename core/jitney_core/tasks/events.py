"""Everything that can happen to a task. Its state is the fold of these, and nothing else.

They are a stored format: a field may be added with a default, and none may be renamed or given a new meaning.
"""

import re
from functools import lru_cache
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct, field

from jitney_core.plans.model import Mode, PlanSpec
from jitney_core.tasks.awaited import Options, Winner
from jitney_core.tasks.calls import CallKind, Checkpoint, Failure, Note, Undo, Usage
from jitney_core.tasks.requests import Choice, Request
from jitney_core.tasks.reviews import Answer, Question
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForKey, Wait, from_sentence
from jitney_core.values import Json, Schema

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
    earlier_tasks: tuple[str, ...] = ()
    """Those of its chain of retries whose ledgers it shares, oldest first."""
    playbook: str = ""
    """The short name of the request's playbook, if the request has another."""
    sent_at: float | None = None
    """Set if it is a message of a conversation. Those that the first release admitted take no turn."""
    may_be_secret: bool = False
    """The message came after its conversation had asked for a secret, so its text is masked in this event."""


class PlanningWaits(TaskEvent):
    reason: str
    until: float
    wait: Wait | None = None


class KeyAwaited(TaskEvent):
    wait: ForKey


class KeyTaken(TaskEvent):
    key: str


class TurnPlaced(TaskEvent):
    place: int
    """Its number in the conversation's line, by which the history is ordered."""


class UserAsked(TaskEvent):
    """One of the task's reviews is put to the conversation's user, for the first time or again."""

    review: str
    text: str
    confirmation: bool = False
    returns: Schema | None = None
    id: str = ""
    """What the answer gives as its `in_reply_to`."""


class MessageOffered(TaskEvent):
    """The message came during another task's turn, which will say whether it is an answer."""

    turn: str


MessageOutcome = Literal["answer", "unclear", "new_turn", "in_line"]


class MessageHeard(TaskEvent):
    """What a turn made of a later message. It is in the journals of both."""

    message: str
    turn: str
    outcome: MessageOutcome
    reason: str

    @property
    def is_used_up(self) -> bool:
        """The message gets no turn of its own."""
        return self.outcome in ("answer", "unclear")


class Routed(TaskEvent):
    """The rule of at least one route held."""

    reason: str
    choice: Choice = Choice()
    passed: list[str] = field(default_factory=list)
    """Routes whose rule held, and whose percentage left the task out."""
    shadow: str = ""
    """The id of its shadow run."""


class Agenda(Struct, omit_defaults=True):
    """Where the model planner stands with a task."""

    mode: Mode
    more: bool = False
    """The planner is to be asked again once the steps so far are done."""
    phases: list[str] = field(default_factory=list)
    """In hybrid mode: the phase that was planned last, and those after it."""
    lessons: list[str] = field(default_factory=list)
    """The ids of the lessons that it was shown."""
    reused: str = ""
    """The id of the proven plan that it took over."""
    saw_conversation: bool = False


class Guess(Struct):
    """The playbook, the plan or a parameter was inferred from the task's text."""

    confirm: bool
    """The sender must confirm it before the first write."""
    reason: str
    """Why that is needed, or why it is not."""


class Planned(TaskEvent):
    reason: str
    plan: PlanSpec
    playbook: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)
    agenda: Agenda | None = None
    guess: Guess | None = None


class PlanRevised(TaskEvent):
    """The plan is whole: the finished steps that it keeps, and then the new ones."""

    reason: str
    plan: PlanSpec
    agenda: Agenda
    parameters: dict[str, Json] = field(default_factory=dict)


REPLACED_BY = "replaced by "
"""With a task's id, the `signal` of a cancel by `on_busy="replace"`."""


class CancelRequested(TaskEvent):
    signal: str
    by: str = ""
    reason: str = ""
    undo: bool = True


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


class SignalReceived(TaskEvent):
    """A named signal, which is kept until a wait uses it."""

    signal: str
    name: str
    value: Json = None
    by: str = ""
    tenant: str | None = None
    """The tenant that its sender spoke for, if it named one."""


class SignalDiscarded(TaskEvent):
    signal: str
    name: str
    reason: str


class HistoryLost(TaskEvent):
    """The store lost data, so this task may already have made any write that it now asks to make."""

    lost_at: float = 0.0


class Write(Struct, omit_defaults=True):
    """A write that the gate allowed."""

    step: str
    call_id: str
    tool: str
    arguments: Json
    made: bool = False
    """False while its outcome is unknown."""
    result: Json = None
    idempotent: bool = False
    undo: Undo | None = None


class WritesGuarded(TaskEvent):
    """Steps that were planned later may repeat these writes only if a person says so."""

    writes: list[Write]
    any_arguments: bool = False
    """Any write counts as a repeat, whatever its tool and arguments."""
    under: str = ""
    """The step that made the writes, and in a later run returned a plan instead. Any write in it may be a repeat."""
    changed: list[str] = field(default_factory=list)
    """In a replanned retry, the steps that run afresh. Only their writes may be repeats, and those of steps in them."""


class Partial(Struct, omit_defaults=True):
    steps: dict[str, Json]
    writes: list[Write]
    """Those that stand."""
    undone: list[Write] | None = None


class Ended(TaskEvent):
    state: TaskState
    value: Json = None
    code: str = ""
    message: str = ""
    step: str = ""


class Undoing(TaskEvent):
    """The task's outcome is fixed, and its steps are abandoned. It ends once these calls have been undone."""

    outcome: Ended
    calls: list[str]
    """Newest first."""


class UndoInherited(TaskEvent):
    """What the tasks that this one retries have undone."""

    calls: dict[str, bool]
    """For each call, whether it is certain that nothing of it stands."""
    numbered: int


class AnswerReused(TaskEvent):
    """No model was available, so the task ends with the answer of an earlier one that asked the same."""

    task_id: str
    answered_at: float


class FeedbackGiven(TaskEvent):
    signal: str
    score: float
    comment: str = ""
    by: str = ""
    low: bool = False


class Reflected(TaskEvent):
    report: dict[str, Json]
    memories: list[str] = field(default_factory=list)
    """The ids of the lesson and the plan that it left in memory."""


class Erased(TaskEvent):
    """The content of every earlier event is gone, and this is all that is still known. No event follows it."""

    outcome: TaskState
    tenant: str = ""
    retry_of: str = ""
    admitted_at: float | None = None
    ended_at: float | None = None


class StepEvent(TaskEvent):
    step: str


Purpose = Literal["recall", "choose", "fill", "plan"]


class Consulted(StepEvent):
    """A step of the built-in planner, outside the plan.

    It recalls who has the conversation, chooses a playbook, fills its parameters, or plans.
    """

    purpose: Purpose
    reason: str
    playbooks: list[str] = field(default_factory=list)
    """Those to choose from, or the one to fill."""
    mode: Mode | None = None


class SetBack(StepEvent):
    """The steps that have not started are dropped, and the planner is asked how to go on."""

    failure: Failure


class StepWaiting(StepEvent):
    reason: str
    wait: Wait | None = None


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
    checked_by: str = ""
    """The step whose `done_when` must pass before this one's text is streamed: itself, or one that it is part of."""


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
    idempotent: bool = False
    undo: Undo | None = None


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


class ReviewShared(StepEvent):
    """The step waits for a review that another step opened."""

    review: str


class ReviewAnswered(StepEvent):
    review: str
    answer: Answer


class WaitBegan(StepEvent):
    wait: str
    options: Options


class WaitEnded(StepEvent):
    wait: str
    winner: Winner
    at_once: bool = False
    """It ended as it began, so the step was never kept waiting."""


class StepHandedBack(StepEvent):
    reason: str
    wait: Wait | None = None
    """None if the worker gave the step up for a reason of its own."""

    @property
    def waits_for(self) -> Wait:
        return self.wait or from_sentence(self.reason)


class AttemptLost(StepEvent):
    reason: str
    crash: bool
    """Its worker died while it may have been running."""


class AttemptFailed(StepEvent):
    failure: Failure
    retry_at: float


class UndoFailed(StepEvent):
    """An undo step has run out of tries, and waits for the review that was opened about it."""

    failure: Failure


class StepFannedOut(StepEvent):
    items: list[Json]


class StepExpanded(StepEvent):
    plan: PlanSpec
    playbook: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)


class HandedOff(StepEvent):
    agent: str
    to: str
    reason: str
    app: str
    guessed: bool = False
    """As in `InCharge`."""


class StepInherited(StepEvent):
    """What the step did in the task that this one retries."""

    checkpoints: list[Checkpoint]
    writes: list[Write]
    unrecorded: list[str] | None = None
    """The calls that began in a task whose ledger this one does not share. None stands for all that have no outcome."""


class StepSucceeded(StepEvent):
    value: Json = None


class StepSkipped(StepEvent):
    reason: str


class StepFailed(StepEvent):
    failure: Failure
    tolerated: bool = False


_WITH_PLAN = (Planned.kind, StepExpanded.kind)
_NO_PLAN = msgspec.Raw(b'{"steps":[]}')

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_join = msgspec.json.Encoder().encode
_shared_plan = lru_cache(maxsize=256)(msgspec.json.Decoder(PlanSpec).decode)


def decode_sharing_plans(kind: str, payload: bytes) -> TaskEvent:
    if kind not in _WITH_PLAN or "playbook" not in (fields := _split(payload)):
        return decode_event(kind, payload)
    event = decode_event(kind, _join(fields | {"plan": _NO_PLAN}))
    assert isinstance(event, Planned | StepExpanded)
    event.plan = _shared_plan(bytes(fields["plan"]))
    return event
