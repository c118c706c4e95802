"""A task as people and services see it."""

from collections.abc import Callable, Iterable

from jitney_core import values
from jitney_core.plans.model import StepSpec
from jitney_core.tasks import undo
from jitney_core.tasks.awaited import summarise
from jitney_core.tasks.events import Partial
from jitney_core.tasks.fold import fold_stored
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.status import Status, StepState, StepStatus, Summary, TaskState
from jitney_core.tasks.waits import (
    ForKey,
    ForModel,
    ForResume,
    ForReview,
    ForSlot,
    ForSupervisor,
    ForTurnAtWorker,
    Wait,
)
from jitney_core.values import Json
from jitney_core.values.redaction import MASK, redact
from jitney_core.wire import Event

_SUMMARY_CHARACTERS = 200
_STATUS_CHARACTERS = 2_000

_SHOWN: dict[Phase, StepState] = {
    Phase.PENDING: "pending",
    Phase.RUNNING: "running",
    Phase.EXPANDED: "running",
    Phase.REVIEW: "review",
    Phase.SUCCEEDED: "succeeded",
    Phase.FAILED: "failed",
    Phase.SKIPPED: "skipped",
    Phase.CANCELLED: "cancelled",
}


def public_text(task: Task) -> str:
    """A message that may be a secret is known to be none only once it has a turn of its own."""
    if task.turn and task.turn.may_be_secret and not task.has_key:
        return MASK
    return redact(task.request.text, task.secrets)


def summary_of(task: Task) -> Summary:
    request = task.request
    return Summary(
        id=task.id,
        state=None if task.admitted_at is None else task.state,
        fingerprint=task.fingerprint,
        text=public_text(task)[:_SUMMARY_CHARACTERS],
        tenant=request.tenant,
        playbook=task.playbook,
        labels=redact(request.labels, task.secrets),
        priority=task.priority,
        admitted_at=task.admitted_at,
        ended_at=task.ended_at,
        error_code=task.ended.code if task.ended else "",
        key=request.key,
    )


def partial_of(task: Task) -> Partial:
    steps = [step for step in task.steps.values() if not (step.consults or step.undoes)]
    return Partial(
        steps={step.id: step.value for step in steps if step.phase is Phase.SUCCEEDED},
        writes=undo.standing(task),
        undone=undo.undone(task) if task.undoing else None,
    )


def status_of(task: Task, live: Callable[[Step], Wait | None] = lambda _: None) -> Status:
    """`live` says what a step in the queue, or a call of a running step, waits for. Only its supervisor knows."""
    steps = [_step_status(step, live(step) or wait_of(step)) for step in task.steps.values()]
    status = Status(
        id=task.id,
        state=task.state,
        reason=_reason(task, steps),
        code=task.ended.code if task.ended else "",
        text=public_text(task)[:_STATUS_CHARACTERS],
        tenant=task.request.tenant,
        playbook=task.playbook,
        labels=task.request.labels,
        priority=task.priority,
        admitted_at=task.admitted_at,
        ended_at=task.ended_at,
        usage=task.usage,
        steps=steps,
        key=task.request.key,
        key_holder=task.id if task.has_key and task.open else "",
        awaits_key=task.open and isinstance(task.wait, ForKey),
        degraded=list(task.degraded),
    )
    return redact(status, task.secrets)


def wait_of(step: Step) -> Wait | None:
    """Why a step whose parents are done is not running."""
    if step.phase is Phase.REVIEW:
        asked = (it for it in step.task.reviews.values() if it.step == step.id or it.id == step.shared_review)
        return ForReview(tuple((review.id, review.question.text) for review in asked))
    if step.phase is Phase.RUNNING and step.queued:
        return ForTurnAtWorker()
    if step.phase is not Phase.PENDING or step.blockers:
        return None
    return ForResume() if step.task.paused_until is not None else step.wait or ForSlot(needs_of(step.spec))


def needs_of(spec: StepSpec) -> str:
    if spec.only_waits:
        return "a time" if spec.wait_for is None else "a signal"
    if spec.tool:
        return f"tool {spec.tool}"
    if spec.playbook:
        return f"playbook {spec.playbook}"
    return f"skill{'s' * (len(spec.skills) > 1)} {', '.join(spec.skills)}"


def _reason(task: Task, steps: list[StepStatus]) -> str:
    if task.ended:
        return task.ended.message
    in_call = next((f"Step {it.id!r}: {it.reason}" for it in steps if it.state == "running" and it.reason), "")
    match task.state:
        case TaskState.UNDOING if task.undoing:
            return f"It is undoing its writes. {task.undoing.outcome.message}"
        case TaskState.PAUSED:
            return "It is paused."
        case TaskState.PLANNING:
            needs_model = any(step.wait == ForModel() for step in task.consultations.values())
            return str(ForModel() if needs_model else task.wait or in_call)
        case TaskState.RUNNING:
            return in_call
        case TaskState.REVIEW if not task.undoing and (review := task.outcome_review):
            return review.question.text
        case TaskState.WAITING if task.wait:
            return str(task.wait)
        case TaskState.WAITING | TaskState.REVIEW as state:
            return next((f"Step {step.id!r}: {step.reason}" for step in steps if step.state == state.value), "")
    return ""


def _step_status(step: Step, wait: Wait | None) -> StepStatus:
    is_under_way = step.phase is Phase.RUNNING and not step.queued
    state = "waiting" if wait and not (is_under_way or step.phase is Phase.REVIEW) else _SHOWN[step.phase]
    reason = str(wait or step.reason)
    if step.phase is Phase.REVIEW and ((others := summarise(step.awaited)).signals or others.until):
        reason = f"{reason} {others}"
    winner = step.assigned.winner if step.assigned else None
    return StepStatus(
        id=step.id,
        state=state,
        needs=needs_of(step.spec),
        parent=step.group.owner.id if step.group.owner else "",
        after=[step.scope.steps[name].id for name in step.spec.after] if step.group is step.scope else [],
        reason=reason,
        attempt=step.attempt,
        worker=winner.worker if winner else "",
        agent=winner.agent if winner else "",
        started_at=step.started_at,
        ended_at=step.ended_at,
    )


class JournalView:
    def __init__(self, task_id: str, events: Iterable[Event] = ()) -> None:
        self._task = Task(task_id)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        """Events come in order, with their payloads."""
        fold_stored(self._task, event)
        self._task.touched.clear()

    @property
    def admitted(self) -> bool:
        return self._task.admitted_at is not None

    def status(self) -> Status:
        return status_of(self._task)

    def status_without_supervisor(self, wait: ForSupervisor) -> Status:
        """The journal cannot tell what a queued or running step waits for by now, so this wait is given instead."""
        status = status_of(self._task, lambda step: wait if isinstance(wait_of(step), ForSlot) else None)
        if not (status.reason or status.state.final):
            status.reason = str(wait)
        return status

    def partial(self) -> dict[str, Json]:
        partial = redact(partial_of(self._task), self._task.secrets)
        lists = {"writes": partial.writes} | ({} if partial.undone is None else {"undone": partial.undone})
        return {"steps": partial.steps} | {name: values.to_json(writes) for name, writes in lists.items()}
