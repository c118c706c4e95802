"""What each event does to a task. Nothing here decides: a stored journal must always fold to the same state.

The rules for the task as a whole are here. Those for its steps, calls, waits and turns are in the `fold_` modules.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, get_type_hints

from jitney_core.tasks import events, fold_calls, fold_steps, fold_turns, fold_waits, undo
from jitney_core.tasks.events import TaskEvent, decode_sharing_plans
from jitney_core.tasks.graph import (
    abandon,
    add_consultation,
    add_plan,
    move,
    revise_plan,
)
from jitney_core.tasks.requests import Request
from jitney_core.tasks.reviews import OpenReview
from jitney_core.tasks.state import Phase, Task, Turn, stray_key
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForKey, from_sentence
from jitney_core.wire import Event

Rule = Callable[[Task, Any, float], None]
_RULES: dict[type[TaskEvent], Rule] = {}

_OUTLAST_ERASURE = {"id", "partition", "serial", "fresh", "length", "head", "stored_summary"}


def fold(task: Task, event: TaskEvent, at: float) -> None:
    if task.first_at is None:
        task.first_at = at
    if rule := _RULES.get(type(event)):
        rule(task, event, at)
    if (
        task.paused_until is not None
        or task.in_review
        or (task.waiting and task.request.deadline_seconds is None)
        or (isinstance(task.wait, ForKey) and not task.request.deadline_seconds)
    ):
        if task.deadline_stopped_at is None and task.admitted_at is not None:
            task.deadline_stopped_at = at
    elif task.deadline_stopped_at is not None:
        task.deadline_at += at - task.deadline_stopped_at
        task.deadline_stopped_at = None


def fold_stored(task: Task, event: Event) -> None:
    """After an event that is missing or cannot be read, only the task's end counts. Others rest on what was lost."""
    if event.kind == events.Erased.kind:
        task.damage = ""  # It rests on no earlier event.
    elif event.number != task.length + 1:
        _note_damage(task, f"event {task.length + 1} is missing", event.at)
    elif event.kind == events.Ended.kind and task.admitted_at is None:
        _note_damage(task, "its start is missing", event.at)
    if not task.damage or event.kind == events.Ended.kind:
        try:
            fold(task, decode_sharing_plans(event.kind, event.payload), event.at)
        except Exception as error:
            _note_damage(task, f"event {event.number} cannot be read ({type(error).__name__})", event.at)
    task.length, task.head = event.number, event.hash
    if event.secrets:
        task.secrets = task.secrets.union(event.secrets)


def _note_damage(task: Task, damage: str, at: float) -> None:
    task.damage = task.damage or damage
    if task.admitted_at is None:
        task.first_at = task.admitted_at = at


def replay(task_id: str, journal: Iterable[Event]) -> Task:
    task = Task(task_id)
    for event in journal:
        fold_stored(task, event)
    task.touched.clear()
    task.fence_moved = task.reviews_changed = False
    task.end_handled = task.ended is not None
    return task


def _rule(function: Rule) -> Rule:
    _RULES[get_type_hints(function)["event"]] = function
    return function


for _function in (*fold_calls.RULES, *fold_steps.RULES, *fold_turns.RULES, *fold_waits.RULES):
    _rule(_function)


@_rule
def _admitted(task: Task, event: events.Admitted, at: float) -> None:
    task.request, task.fingerprint, task.origin = event.request, event.fingerprint, event.origin
    task.earlier_tasks, task.named_playbook = event.earlier_tasks, event.playbook or event.request.playbook
    task.admitted_at, task.deadline_at = at, at + event.deadline_seconds
    if event.request.start_at and not event.request.deadline_seconds:  # The default deadline counts from the start.
        task.deadline_at += max(event.request.start_at - at, 0.0)
    if (beside := event.request.beside) and beside.choice:
        task.choice = beside.choice
    if event.sent_at is not None:
        task.turn = Turn(event.sent_at, event.may_be_secret)
    if not task.reprioritised:
        task.priority = event.priority


@_rule
def _planning_waits(task: Task, event: events.PlanningWaits, at: float) -> None:
    task.wait, task.wait_until = event.wait or from_sentence(event.reason), event.until


@_rule
def _key_awaited(task: Task, event: events.KeyAwaited, at: float) -> None:
    task.wait, task.wait_until = event.wait, 0.0


@_rule
def _key_taken(task: Task, event: events.KeyTaken, at: float) -> None:
    task.key_taken_at, task.wait = at, None


@_rule
def _planned(task: Task, event: events.Planned, at: float) -> None:
    task.planned, task.wait = event, None
    task.root = add_plan(task, None, event.plan, event.playbook, event.parameters)
    task.agenda, task.rounds = event.agenda, 1
    task.consultations.clear()


@_rule
def _routed(task: Task, event: events.Routed, at: float) -> None:
    task.routed, task.choice = event, event.choice


@_rule
def _consulted(task: Task, event: events.Consulted, at: float) -> None:
    task.consultations[event.purpose], task.wait = add_consultation(task, event), None


@_rule
def _set_back(task: Task, event: events.SetBack, at: float) -> None:
    assert task.root is not None
    task.plan_failures += (event,)
    task.unhandled_failures += (event,)
    abandon([step for step in task.root.steps.values() if step.phase is Phase.PENDING and not step.assigned], at)


@_rule
def _plan_revised(task: Task, event: events.PlanRevised, at: float) -> None:
    task.root, task.agenda = revise_plan(task, event.plan, event.parameters), event.agenda
    task.rounds += 1
    task.replans += bool(task.unhandled_failures)
    task.unhandled_failures = ()
    task.consultations.clear()


@_rule
def _writes_guarded(task: Task, event: events.WritesGuarded, at: float) -> None:
    task.guards += (event,)


@_rule
def _feedback_given(task: Task, event: events.FeedbackGiven, at: float) -> None:
    task.signals += (event.signal,)
    task.feedback += (event,)


@_rule
def _reflected(task: Task, event: events.Reflected, at: float) -> None:
    task.reflected = event


@_rule
def _cancel_requested(task: Task, event: events.CancelRequested, at: float) -> None:
    task.signals += (event.signal,)
    task.cancel = event


@_rule
def _priority_changed(task: Task, event: events.PriorityChanged, at: float) -> None:
    task.priority, task.reprioritised = event.priority, True
    _signalled(task, event.signal)


@_rule
def _paused(task: Task, event: events.Paused, at: float) -> None:
    task.paused_until = event.until
    _signalled(task, event.signal)


@_rule
def _resumed(task: Task, event: events.Resumed, at: float) -> None:
    task.paused_until = None
    _signalled(task, event.signal)


def _signalled(task: Task, signal: str) -> None:
    task.signals += (signal,)
    task.touched += [step for step in task.steps.values() if not step.finished and not step.blockers]


@_rule
def _history_lost(task: Task, event: events.HistoryLost, at: float) -> None:
    task.lost_at = event.lost_at


@_rule
def _ended(task: Task, event: events.Ended, at: float) -> None:
    task.ended, task.ended_at = event, at
    if task.undoing and task.root:
        undo.mark_stale(task.root, undo.no_longer_held(task) | undo.perhaps_undone(task))
    abandon(task.steps.values(), at)


@_rule
def _erased(task: Task, event: events.Erased, at: float) -> None:
    blank = Task(task.id)
    for name in (it.name for it in fields(Task) if it.name not in _OUTLAST_ERASURE):
        setattr(task, name, getattr(blank, name))
    task.request = Request(tenant=event.tenant, retry_of=event.retry_of)
    task.first_at = task.admitted_at = event.admitted_at or at
    task.ended = events.Ended(TaskState.ERASED, code="erased", message="The task has been erased.")
    task.ended_at, task.end_handled = event.ended_at or at, True


@_rule
def _undoing(task: Task, event: events.Undoing, at: float) -> None:
    task.undoing, task.paused_until = event, None
    abandon(task.steps.values(), at)
    undo.add_undo_steps(task, event)
    undo.mark_reviews(task)


@_rule
def _undo_inherited(task: Task, event: events.UndoInherited, at: float) -> None:
    task.undone_before, task.undoable = event.calls, event.numbered


@_rule
def _answer_reused(task: Task, event: events.AnswerReused, at: float) -> None:
    task.degraded = (f"No model was available, so this is the stored answer of task {event.task_id!r}.",)


@_rule
def _review_opened(task: Task, event: events.ReviewOpened, at: float) -> None:
    tenant = task.request.tenant
    task.reviews[event.review] = OpenReview(
        event.review, task.id, event.step, tenant, event.question, at, event.expires_at
    )
    undo.mark_reviews(task)
    task.reviews_changed = True


@_rule
def _review_shared(task: Task, event: events.ReviewShared, at: float) -> None:
    task.steps[event.step].shared_review = event.review


@_rule
def _review_answered(task: Task, event: events.ReviewAnswered, at: float) -> None:
    question = task.reviews.pop(event.review).question
    task.answers[event.review], task.reviews_changed = event.answer, True
    if question.returns:
        task.answer_schemas[event.review] = question.returns
    # A question of the first release names no run, and does not say whether its write has `once`.
    if question.kind == "in_doubt" and event.answer.verdict == "answered" and (question.once or not question.run):
        task.lasting_results[question.run or event.review] = event.answer.value
    if (step := task.steps.get(event.step)) is None:
        return  # Feedback is reviewed for the whole task.
    if event.answer.verdict != "approved" and (turn := stray_key(question)):
        step.calls.declined[turn] = event.answer
    for waiting in [step, *(other for other in task.steps.values() if other.shared_review == event.review)]:
        waiting.answered = True
        if waiting.phase is Phase.REVIEW:
            move(waiting, Phase.PENDING, at)
