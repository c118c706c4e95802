"""A task that takes up where a failed one stopped: with its plan, its finished steps and its writes."""

from msgspec.structs import replace

from jitney_core.tasks import events, undo
from jitney_core.tasks.fold import replayable
from jitney_core.tasks.requests import Request, retry_id
from jitney_core.tasks.state import Calls, Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.decisions import confirmation, mail, waiting
from jitney_supervisor.decisions.state import Tasks


def refusal(task_id: str, request: Request, earlier: Task | None) -> tuple[str, str] | None:
    if earlier is None or earlier.admitted_at is None or earlier.request.tenant != request.tenant:
        return "unknown_task", f"There is no task {request.retry_of!r} to retry. It may have expired."
    if earlier.damage:
        return "damaged_journal", f"The journal of task {earlier.id!r} is damaged, so a retry could repeat its writes."
    if earlier.ended is None or earlier.state is TaskState.SUCCEEDED:
        return "not_failed", f"Task {earlier.id!r} has not failed, so it cannot be retried. Its state: {earlier.state}."
    if earlier.state is TaskState.REFUSED and earlier.ended.code == "bad_request":  # Only a part of it was kept.
        return "bad_request", f"The request of task {earlier.id!r} could not be read. Mend it, and give it a new id."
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
    for step in [old, *(old.descendants() if old.stale else ())]:
        if step.history:
            _inherit(tasks, new.task, new.id + step.id.removeprefix(old.id), step.history)


def _inherit(tasks: Tasks, task: Task, step_id: str, calls: Calls) -> None:
    """A write that may have been undone stays, so that a person is asked before it is made again."""
    if undone := task.undone_before:
        calls = Calls(
            {id: call for id, call in calls.checkpoints.items() if call.call_id not in undone},
            {id: write for id, write in calls.writes.items() if not undone.get(id)},
            calls.doubtful,
        )
    if calls.writes:
        # A write that ended in an error may still be in doubt. The ledger knows, so the retry goes back to it.
        checkpoints = [call for call in replayable(calls) if not (call.error and (call.wrote or call.idempotent))]
        tasks.record(task, events.StepInherited(step_id, checkpoints, [*calls.writes.values()], sorted(calls.doubtful)))


def copy(tasks: Tasks, old: Step, new: Step) -> None:
    task = new.task
    inherit_calls(tasks, old, new)
    if old.stale:
        return
    if children := old.children:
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
    elif old.phase is Phase.FAILED and old.failure and old.spec.optional and not old.fans_out:
        # Later steps have already used its null.
        tasks.record(task, events.StepFailed(new.id, old.failure, tolerated=True))
