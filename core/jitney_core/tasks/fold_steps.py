"""What the events of steps and their attempts do to a task."""

from jitney_core.tasks import events
from jitney_core.tasks.calls import MODELS_DOWN
from jitney_core.tasks.fold_calls import note_degraded, replayable
from jitney_core.tasks.graph import (
    abandon,
    add_elements,
    add_plan,
    move,
    release_dependents,
)
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.waits import ForModel, ForResume, ForRetry, ForReview, ForSlot, Wait, from_sentence

WAITED = "It waited while no model was available."


def _step_waiting(task: Task, event: events.StepWaiting, at: float) -> None:
    task.steps[event.step].wait = event.wait or from_sentence(event.reason)


def _step_assigned(task: Task, event: events.StepAssigned, at: float) -> None:
    step = task.steps[event.step]
    step.assigned, step.started_at = event, at
    step.queued = step.answered = False
    if step.history:
        step.history.allowed.clear()
    move(step, Phase.RUNNING, at)


def _step_queued(task: Task, event: events.StepQueued, at: float) -> None:
    step = task.steps[event.step]
    step.queued = True
    task.touched.append(step)


def _step_started(task: Task, event: events.StepStarted, at: float) -> None:
    step = task.steps[event.step]
    step.queued, step.started_at = False, at
    task.touched.append(step)


def _step_handed_back(task: Task, event: events.StepHandedBack, at: float) -> None:
    note_degraded(task, WAITED if event.waits_for == ForModel() else "")
    _give_up_slot(task.steps[event.step], event.waits_for, at)


def _attempt_lost(task: Task, event: events.AttemptLost, at: float) -> None:
    step = task.steps[event.step]
    step.crashes += event.crash
    _give_up_slot(step, ForSlot(lost=event.reason), at)


def _give_up_slot(step: Step, wait: Wait, at: float) -> None:
    reviews = step.task.reviews
    asked = not step.answered and (step.shared_review in reviews or any(it.step == step.id for it in reviews.values()))
    move(step, Phase.REVIEW if asked else Phase.PENDING, at)
    if not isinstance(wait, ForReview | ForResume):  # The answer or the resume may have come since the gate spoke.
        step.wait = wait


def _attempt_failed(task: Task, event: events.AttemptFailed, at: float) -> None:
    step = task.steps[event.step]
    step.failures += 1
    step.failure = event.failure
    if step.history and event.failure.code != MODELS_DOWN:  # An outage casts no doubt on the calls before it.
        step.history.checkpoints = {call.id: call for call in replayable(step.history)}
    move(step, Phase.PENDING, at)
    step.wait = ForRetry(event.retry_at, step.attempt + 1, event.failure.message)


def _undo_failed(task: Task, event: events.UndoFailed, at: float) -> None:
    step = task.steps[event.step]
    step.failure, step.failures, step.crashes = event.failure, 0, 0
    step.calls.checkpoints = {call.id: call for call in replayable(step.calls) if not call.error}
    move(step, Phase.REVIEW, at)


def _step_fanned_out(task: Task, event: events.StepFannedOut, at: float) -> None:
    step = task.steps[event.step]
    step.children, step.started_at = add_elements(step, event.items), at
    move(step, Phase.EXPANDED, at)


def _step_expanded(task: Task, event: events.StepExpanded, at: float) -> None:
    step = task.steps[event.step]
    step.children = add_plan(task, step, event.plan, event.playbook, event.parameters)
    step.started_at = step.started_at or at
    move(step, Phase.EXPANDED, at)


def _step_succeeded(task: Task, event: events.StepSucceeded, at: float) -> None:
    step = task.steps[event.step]
    step.value, step.failure = event.value, None
    if (calls := step.history) and not (task.undoable and (calls.writes or calls.runs)):
        calls.checkpoints.clear()  # Otherwise a retry may have to replay them, after an undo.
    move(step, Phase.SUCCEEDED, at)
    release_dependents(step)


def _step_skipped(task: Task, event: events.StepSkipped, at: float) -> None:
    step = task.steps[event.step]
    step.reason = event.reason
    move(step, Phase.SKIPPED, at)
    release_dependents(step)


def _step_failed(task: Task, event: events.StepFailed, at: float) -> None:
    step = task.steps[event.step]
    step.failure, step.reason = event.failure, event.failure.message
    move(step, Phase.FAILED, at)
    abandon(step.descendants(), at)
    if event.tolerated:
        release_dependents(step)


RULES = (
    _step_waiting,
    _step_assigned,
    _step_queued,
    _step_started,
    _step_handed_back,
    _attempt_lost,
    _attempt_failed,
    _undo_failed,
    _step_fanned_out,
    _step_expanded,
    _step_succeeded,
    _step_skipped,
    _step_failed,
)
