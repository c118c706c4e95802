"""A task that takes up where a failed one stopped: with its plan, its finished steps and its writes."""

from collections.abc import Collection

from msgspec.structs import replace

from jitney_core.tasks import events, undo
from jitney_core.tasks.fold_calls import replayable
from jitney_core.tasks.requests import Request, retry_id
from jitney_core.tasks.state import Calls, Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.decisions import confirmation, mail, waiting
from jitney_supervisor.decisions.state import Tasks

_NOTHING_KEPT = ("unknown_task", "damaged_journal", "not_failed", "bad_retry_id", "set_aside", "nothing_to_retry")
"""A task that is refused with one of these has neither its whole request nor the writes of the tasks before it."""


def refusal(task_id: str, request: Request, earlier: Task | None) -> tuple[str, str] | None:
    if earlier is None or earlier.admitted_at is None or earlier.request.tenant != request.tenant:
        return "unknown_task", f"There is no task {request.retry_of!r} to retry. It may have expired."
    if earlier.erased:
        return "erased", f"Task {earlier.id!r} has been erased, so it cannot be retried."
    if earlier.damage:
        return "damaged_journal", f"The journal of task {earlier.id!r} is damaged, so a retry could repeat its writes."
    if earlier.ended is None or earlier.state is TaskState.SUCCEEDED:
        return "not_failed", f"Task {earlier.id!r} has not failed, so it cannot be retried. Its state: {earlier.state}."
    if earlier.state is TaskState.REFUSED and earlier.ended.code == "bad_request":  # Only a part of it was kept.
        return "bad_request", f"The request of task {earlier.id!r} could not be read. Mend it, and give it a new id."
    if earlier.state is TaskState.REFUSED and earlier.ended.code in _NOTHING_KEPT and not earlier.earlier_tasks:
        reason = f"Task {earlier.id!r} was refused ({earlier.ended.code}), and holds no work to go on with."
        return "nothing_to_retry", f"{reason} Submit the work under a new id, which will not know of earlier writes."
    if task_id != (expected := retry_id(earlier.id)):
        return "bad_retry_id", f"A task has one retry, so that no write is made twice. Give it the id {expected!r}."
    return None


def inherit_undone(tasks: Tasks, task: Task, earlier: Task) -> None:
    """This comes before any other inheritance, which leaves out the calls that it names."""
    if earlier.undoable:
        calls = dict.fromkeys(undo.perhaps_undone(earlier), False) | dict.fromkeys(undo.no_longer_held(earlier), True)
        calls = dict(sorted((earlier.undone_before | calls).items()))
        tasks.record(task, events.UndoInherited(calls, earlier.undoable))
    for id, unclaimed in earlier.unclaimed_calls.items():
        _inherit(tasks, task, id, unclaimed)


def inherit(tasks: Tasks, task: Task, earlier: Task) -> None:
    inherit_undone(tasks, task, earlier)
    for guard in earlier.guards:
        tasks.record(task, guard)
    if earlier.rounds > 1 and any(step.stale for step in earlier.steps.values()):
        # The model may have copied an undone result into a later round's steps, so the task is planned anew.
        writes = [replace(write, result=None) for write in earlier.writes]
        tasks.record(task, events.WritesGuarded(writes, any_arguments=True))
    elif (root := earlier.root) and root.plan:
        if earlier.choice.route:
            tasks.record(task, events.Routed(f"It keeps the route of task {earlier.id!r}.", earlier.choice))
        reason = f"It retries task {earlier.id!r}, and keeps its plan."
        guess = confirmation.inherited(earlier)
        tasks.record(task, events.Planned(reason, root.plan, root.playbook, root.parameters, earlier.agenda, guess))
        assert task.root is not None
        for id, step in root.steps.items():
            copy(tasks, step, task.root.steps[id])
    mail.inherit(tasks, task, earlier)


def inherit_calls(tasks: Tasks, old: Step, new: Step) -> None:
    """Its children's calls are kept for them if it must run again, since it will then make its children anew."""
    waiting.inherit(tasks, old, new)
    if old.history:
        _inherit(tasks, new.task, new.id, old.history, _inherit_runs(tasks, old, new))
    if old.stale and old.children:
        _set_aside(tasks, old, new, list(old.children.steps.values()))


def _inherit_runs(tasks: Tasks, old: Step, new: Step) -> list[str]:
    """Take over the playbooks that the step's agent ran. Returns the waits that keep their winners.

    One that was under way, or that failed with no write after it, goes on from where it stopped. A race that ended
    badly, with no write after it, is run anew.
    """
    calls, kept = old.calls, []
    followed = [call.id for call in replayable(calls) if call.wrote or call.idempotent or call.id in calls.runs]
    while followed and waiting.ended_badly(calls, followed[-1]):
        followed.pop()
    for wait in calls.runs:
        runs, winner = old.runs_of(wait), calls.winners.get(wait)
        is_settled = winner is not None and (not waiting.ended_badly(calls, wait) or wait in followed or old.has_value)
        # An agent that is stale or replanned may never ask for this run again, so it must not go on by itself.
        goes_on = len(calls.waits[wait]) == 1 and not (old.stale or old.has_value or new.task.request.replan)
        stale = [label for label, run in runs.items() if any(part.stale for part in run.descendants())]
        # What was undone in a playbook that lost its race does not change the winner.
        if winner.label in stale if winner and is_settled else stale or not goes_on:
            _set_aside(tasks, old, new, list(runs.values()))
            continue
        tasks.record(new.task, events.WaitBegan(new.id, wait, calls.waits[wait]))
        for label, run in new.runs_of(wait).items():
            copy(tasks, runs[label], run, keep_failure=False)
        if winner and is_settled:
            tasks.record(new.task, events.WaitEnded(new.id, wait, winner, at_once=True))
            kept.append(wait)
    return kept


def _set_aside(tasks: Tasks, old: Step, new: Step, parts: list[Step]) -> None:
    """Keep the calls of these parts of a step, for when it makes them anew."""
    steps = [step for part in parts for step in [part, *part.descendants()] if step.history]
    for step in steps:
        _inherit(tasks, new.task, new.id + step.id.removeprefix(old.id), step.calls)
    writes = [replace(write, result=None) for step in steps for write in step.calls.writes.values()]
    if writes and any(step.runs for step in [old, *steps]):
        # A run with other parameters has other steps, which would know nothing of these writes.
        tasks.record(new.task, events.WritesGuarded(writes, changed=[new.id]))


def _inherit(tasks: Tasks, task: Task, step_id: str, calls: Calls, won: Collection[str] = ()) -> None:
    """A write that may have been undone stays, so that a person is asked before it is made again."""
    if undone := task.undone_before:
        calls = Calls(
            {id: call for id, call in calls.checkpoints.items() if call.call_id not in undone},
            {id: write for id, write in calls.writes.items() if not undone.get(id)},
            calls.doubtful,
            runs=calls.runs,
        )
    if calls.writes or calls.runs:
        # A write that ended in an error may still be in doubt. The ledger knows, so the retry goes back to it.
        checkpoints = [call for call in replayable(calls) if not (call.error and (call.wrote or call.idempotent))]
        checkpoints = [call for call in checkpoints if call.id not in calls.runs or call.id in won]
        tasks.record(task, events.StepInherited(step_id, checkpoints, [*calls.writes.values()], sorted(calls.doubtful)))


def copy(tasks: Tasks, old: Step, new: Step, *, keep_failure: bool = True) -> None:
    task = new.task
    inherit_calls(tasks, old, new)
    if old.stale:
        return
    if children := old.children:
        if old.handoff:
            tasks.record(task, replace(old.handoff, step=new.id))
        if children.plan is None:
            tasks.record(task, events.StepFannedOut(new.id, [child.item for child in children.steps.values()]))
        else:
            tasks.record(task, events.StepExpanded(new.id, children.plan, children.playbook, children.parameters))
        assert new.children is not None
        for id, child in children.steps.items():
            copy(tasks, child, new.children.steps[id])
    if any(step.stale for step in old.descendants()):
        return
    if old.phase is Phase.SUCCEEDED:
        tasks.record(task, events.StepSucceeded(new.id, old.value))
    elif old.phase is Phase.SKIPPED:
        tasks.record(task, events.StepSkipped(new.id, old.reason))
    elif keep_failure and old.phase is Phase.FAILED and old.failure and old.spec.optional and not old.fans_out:
        # Later steps have already used its null.
        tasks.record(task, events.StepFailed(new.id, old.failure, tolerated=True))
