"""A task's state. Only `fold` changes it, apart from the fields marked as the supervisor's own bookkeeping."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from jitney_core.plans.model import PlanSpec, StepSpec
from jitney_core.tasks import events
from jitney_core.tasks.awaited import Option, Options, Winner
from jitney_core.tasks.calls import Checkpoint, Failure, Usage
from jitney_core.tasks.events import CancelRequested, Ended, Planned, StepAssigned, TaskEvent, Write
from jitney_core.tasks.keys import Key, key_of
from jitney_core.tasks.requests import Choice, Request
from jitney_core.tasks.reviews import Answer, OpenReview, Question
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.tasks.waits import ForKey, ForStart, Wait
from jitney_core.values import Json, Schema


class Phase(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    REVIEW = "review"
    EXPANDED = "expanded"
    """Its children do the work: the elements of an `each`, or the steps of a plan."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


_ANY_END = {Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED}

MOVES = {
    Phase.PENDING: _ANY_END | {Phase.RUNNING, Phase.EXPANDED, Phase.SKIPPED},
    Phase.RUNNING: _ANY_END | {Phase.PENDING, Phase.REVIEW, Phase.EXPANDED},
    Phase.REVIEW: {Phase.PENDING, Phase.CANCELLED},
    Phase.EXPANDED: _ANY_END,
}
"""Every legal move. A phase that is not a key is final."""

SUSPECT_AFTER_CRASHES = 2

PLANNER_SKILL = "jitney.planner"
REFLECTOR_SKILL = "jitney.reflector"

_NO_CHOICE = Choice()
_NO_REQUEST = Request()
_NO_USAGE = Usage()
_NO_SECRETS = frozenset[str]()


@dataclass(slots=True)
class Calls:
    """What a step has called, over all its attempts."""

    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    writes: dict[str, Write] = field(default_factory=dict)
    """The writes that the gate allowed, less those that provably did nothing."""
    doubtful: set[str] = field(default_factory=set)
    """Writes with no outcome that began in a task whose ledger this one does not share."""
    allowed: set[str] = field(default_factory=set)
    """The calls that the gate has allowed in the current attempt."""
    counted: set[tuple[int, str]] = field(default_factory=set)
    """Each attempt and call that has been journaled, since a report may arrive twice."""
    notes: set[str] = field(default_factory=set)
    declined: dict[str, Answer] = field(default_factory=dict)
    """Strayed writes that a person did not let run, by `stray_key`. The next replay may word them differently again."""
    waits: dict[str, Options] = field(default_factory=dict)
    """Every wait that it has asked for. One that is neither open nor has a winner was withdrawn."""
    open_waits: dict[str, Options] = field(default_factory=dict)
    winners: dict[str, Winner] = field(default_factory=dict)
    runs: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each wait that runs playbooks, the ids of their steps by label."""


@dataclass(slots=True)
class Mail:
    """The named signals of a task, each known by its name and id."""

    kept: dict[str, events.SignalReceived] = field(default_factory=dict)
    """Those that no wait has used, oldest first."""
    used: dict[str, None] = field(default_factory=dict)

    @staticmethod
    def key(name: str, id: str) -> str:
        return f"{name}\0{id}"

    def __contains__(self, key: str) -> bool:
        return key in self.kept or key in self.used


@dataclass(slots=True)
class Turn:
    """A task's part in its conversation: as a message, and once it has the key, as the present turn."""

    sent_at: float
    may_be_secret: bool = False
    place: int = 0
    offered_to: str = ""
    verdict: events.MessageHeard | None = None
    asked: str = ""
    """The review that was last put to the user. It may have closed since."""
    asked_at: float = 0.0
    asked_for_secret: bool = False
    askings: int = 0
    heard: dict[str, events.MessageHeard] = field(default_factory=dict)
    """What it made of each later message."""

    @property
    def awaits_verdict(self) -> bool:
        return bool(self.offered_to) and self.verdict is None


def stray_key(question: Question) -> str:
    """Which of a run's calls to which tool a question about a strayed write concerns, whatever its arguments."""
    turn = question.id.partition(":strayed:")[2]
    return turn and f"{question.tool} {turn}"


@dataclass(slots=True, eq=False)
class Group:
    """Steps that finish together: those of one plan, or the elements of one `each`."""

    owner: "Step | None"
    depth: int
    plan: PlanSpec | None = None
    playbook: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)
    steps: dict[str, "Step"] = field(default_factory=dict)
    """By the ids that the plan gives them."""
    unfinished: int = 0

    def value_of(self, id: str) -> Json:
        return self.steps[id].value


@dataclass(slots=True, eq=False, repr=False)
class Step:
    id: str
    task: "Task"
    spec: StepSpec
    group: Group
    scope: Group
    """The plan whose names it uses. For an element, that is the plan of its `each` step."""
    item: Json = None
    phase: Phase = Phase.PENDING
    blockers: int = 0
    dependents: list["Step"] = field(default_factory=list)
    height: int = 0
    """The longest chain of steps that wait for this one."""
    children: Group | None = None
    value: Json = None
    failure: Failure | None = None
    reason: str = ""
    """Why it was skipped, or failed."""
    wait: Wait | None = None
    """What its journal last said that it waits for. `view.wait_of` adds what follows from its task's state."""
    assigned: StepAssigned | None = None
    """The latest attempt."""
    queued: bool = False
    answered: bool = False
    """A review or a wait ended during this attempt, so the step need not wait if it is handed back."""
    shared_review: str = ""
    """A review that another step opened, and that this one waits for too."""
    failures: int = 0
    crashes: int = 0
    started_at: float | None = None
    ended_at: float | None = None
    history: Calls | None = None
    consults: events.Consulted | None = None
    """Set on a step of the planner's own, which is no part of any plan."""
    undoes: Write | None = None
    """Set on an undo step."""
    handoff: events.HandedOff | None = None
    stale: bool = False
    """It made a write that was undone, or came after one, so a retry must run it again."""

    @property
    def attempt(self) -> int:
        return self.assigned.attempt if self.assigned else 0

    @property
    def finished(self) -> bool:
        return self.phase not in MOVES

    @property
    def has_value(self) -> bool:
        """A skipped step, and an optional one that failed, have the value null."""
        return self.phase in (Phase.SUCCEEDED, Phase.SKIPPED) or (self.phase is Phase.FAILED and self.spec.optional)

    @property
    def fans_out(self) -> bool:
        return self.spec.each is not None and self.group is self.scope

    @property
    def retries(self) -> int | None:
        """Its own, or else those of the nearest playbook step that it is part of."""
        retries, owner = self.spec.retries, self.scope.owner
        while retries is None and owner:
            retries, owner = owner.spec.retries if owner.spec.playbook else None, owner.scope.owner
        return retries

    @property
    def suspect(self) -> bool:
        return self.crashes >= SUSPECT_AFTER_CRASHES

    @property
    def calls(self) -> Calls:
        if self.history is None:  # Most steps that are in memory have not run, and need none.
            self.history = Calls()
        return self.history

    @property
    def awaited(self) -> list[Option]:
        """The options of all its open waits."""
        return [it for options in self.history.open_waits.values() for it in options.values()] if self.history else []

    @property
    def runs(self) -> list["Step"]:
        """The playbook steps that its agent has started with `ctx.run`."""
        return [run for wait in self.history.runs for run in self.runs_of(wait).values()] if self.history else []

    def runs_of(self, wait: str) -> dict[str, "Step"]:
        return {label: self.task.steps[id] for label, id in self.calls.runs.get(wait, {}).items()}

    def descendants(self) -> Iterator["Step"]:
        for child in [*self.runs, *(self.children.steps.values() if self.children else ())]:
            yield child
            yield from child.descendants()


@dataclass(slots=True, eq=False, repr=False, weakref_slot=True)
class Task:
    id: str
    request: Request = field(default_factory=lambda: _NO_REQUEST)
    fingerprint: str = ""
    origin: tuple[int, int] = (0, 0)
    named_playbook: str = ""
    """What its plan will call the request's playbook, so that it is listed under one name before and after planning."""
    earlier_tasks: tuple[str, ...] = ()
    priority: int = 0
    first_at: float | None = None
    admitted_at: float | None = None
    """None while only signals have arrived."""
    deadline_at: float = 0.0
    deadline_stopped_at: float | None = None
    """Set while the deadline stands still: in a pause or a review, and for the default deadline also in a wait."""
    wait: Wait | None = None
    """What keeps it from getting a plan."""
    wait_until: float = 0.0
    key_taken_at: float | None = None
    turn: Turn | None = None
    planned: Planned | None = None
    root: Group | None = None
    steps: dict[str, Step] = field(default_factory=dict)
    running: int = 0
    parked: int = 0
    usage: Usage = field(default_factory=lambda: _NO_USAGE)
    waiting: dict[str, None] = field(default_factory=dict)
    """The ids of the steps that have an open wait, in the order in which they began to."""
    mail: Mail | None = None
    signals: tuple[str, ...] = ()
    reprioritised: bool = False
    paused_until: float | None = None
    cancel: CancelRequested | None = None
    lost_at: float | None = None
    """Set if it may have run in a history that the store has lost: when that was found."""
    damage: str = ""
    """What is wrong with its stored journal. The rest of its state is then only what came before that."""
    reviews: dict[str, OpenReview] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    answer_schemas: dict[str, Schema] = field(default_factory=dict)
    """What each answer had to fit, which says whether it is secret."""
    lasting_results: dict[str, Json] = field(default_factory=dict)
    """What people said of `once` writes in doubt, as the table `answers` keeps it."""
    revoked: dict[str, int] = field(default_factory=dict)
    """For each step, the latest attempt that may no longer act."""
    degraded: tuple[str, ...] = ()
    """Each way in which it got less than normal service."""
    undoable: int = 0
    """How many writes with an undo have been numbered."""
    undoing: events.Undoing | None = None
    undone_before: dict[str, bool] = field(default_factory=dict)
    """As in `UndoInherited`."""
    unclaimed_calls: dict[str, Calls] = field(default_factory=dict)
    """What it inherited for steps that it does not have yet, since the step that makes them must run again."""
    ended: Ended | None = None
    ended_at: float | None = None

    routed: events.Routed | None = None
    choice: Choice = _NO_CHOICE
    consultations: dict[events.Purpose, Step] = field(default_factory=dict)
    """The planner's steps since the plan last changed."""
    agenda: events.Agenda | None = None
    """Set if a model planned the task."""
    rounds: int = 0
    replans: int = 0
    plan_failures: tuple[events.SetBack, ...] = ()
    unhandled_failures: tuple[events.SetBack, ...] = ()
    """The plan failures that no replan has answered yet."""
    guards: tuple[events.WritesGuarded, ...] = ()
    has_recalled: bool = False
    recalled: tuple[str, ...] = ()
    """The best hit of each recall that its agents made."""
    feedback: tuple[events.FeedbackGiven, ...] = ()
    reflected: events.Reflected | None = None

    # The supervisor's own bookkeeping.
    touched: list[Step] = field(default_factory=list)
    """Steps that the fold has changed, and that nobody has looked at since."""
    partition: int = 0
    serial: int = 0
    fresh: list[tuple[TaskEvent, bytes]] = field(default_factory=list)
    """Events, with their payloads, that have yet to be committed."""
    length: int = 0
    head: bytes = b""
    seed: bytes = b""
    """What the salts of its next events are computed from. It gets a new one each time that it is loaded."""
    secrets: frozenset[str] = _NO_SECRETS
    stored_summary: Summary | None = None
    fence_moved: bool = False
    reviews_changed: bool = False
    end_handled: bool = False

    @property
    def open(self) -> bool:
        return self.admitted_at is not None and self.ended is None

    @property
    def has_key(self) -> bool:
        return self.key_taken_at is not None

    @property
    def erased(self) -> bool:
        return self.ended is not None and self.ended.state is TaskState.ERASED

    @property
    def key(self) -> Key | None:
        return key_of(self.request) if self.turn or self.request.key else None

    @property
    def awaits_planner(self) -> bool:
        """The planner must be asked again once the present steps are done."""
        return self.agenda is not None and (self.agenda.more or bool(self.unhandled_failures))

    @property
    def has_low_feedback(self) -> bool:
        return any(given.low for given in self.feedback)

    @property
    def writes(self) -> list[Write]:
        """All that its work made or may have made, whether or not they were undone. An undo is not among them."""
        histories = [step.history for step in self.steps.values() if step.history and not step.undoes]
        return [write for calls in [*histories, *self.unclaimed_calls.values()] for write in calls.writes.values()]

    @property
    def experience(self) -> list[str]:
        """The ids of the lessons and plans that it used."""
        used = [*self.agenda.lessons, self.agenda.reused] if self.agenda else []
        return [id for id in dict.fromkeys(used) if id]

    @property
    def playbook(self) -> str:
        return self.planned.playbook if self.planned else self.named_playbook

    @property
    def in_review(self) -> bool:
        """Whether a step waits for a person, or the task's outcome does."""
        return bool(self.parked or (self.reviews and self.outcome_review))

    @property
    def outcome_review(self) -> OpenReview | None:
        return next((review for review in self.reviews.values() if review.question.kind == "standing"), None)

    @property
    def state(self) -> TaskState:
        if self.ended:
            return self.ended.state
        if self.undoing:
            return TaskState.REVIEW if self.parked else TaskState.UNDOING
        if self.paused_until is not None:
            return TaskState.PAUSED
        if isinstance(self.wait, ForStart | ForKey):
            return TaskState.WAITING
        if self.root is None or self.consultations:
            return TaskState.REVIEW if self.parked else TaskState.PLANNING
        if self.running:
            return TaskState.RUNNING
        return TaskState.REVIEW if self.in_review else TaskState.WAITING
