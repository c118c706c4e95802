"""`ctx.run`: a playbook that a step waits for.

The wait's `Run` option becomes a playbook step of the same task, under the step that waits. It is optional, so its
failure goes to the agent and not to the task. It is abandoned if another option wins, or the waiting step ends.
"""

from msgspec.structs import replace

from jitney_core.tasks.awaited import Options, Run, Winner
from jitney_core.tasks.events import Write, WritesGuarded
from jitney_core.tasks.state import Step
from jitney_supervisor.decisions.state import Tasks


def winner_of(step: Step, wait: str) -> Winner | None:
    for label, run in step.runs_of(wait).items():
        if run.finished:
            error = (run.failure.code, run.failure.message) if run.failure else None
            return Winner(label, run.value, error=error)
    return None


def writes_of(step: Step, call_id: str) -> list[Write]:
    """The write that a call made, or the writes of the playbooks that it ran."""
    if write := step.calls.writes.get(call_id):
        return [write]
    parts = [part for run in step.runs_of(call_id).values() for part in run.descendants()]
    return [write for part in parts if part.history for write in part.history.writes.values()]


def that_wrote(step: Step) -> list[str]:
    """A later attempt must come to these waits again, as it must to a write."""
    return [wait for wait in step.calls.runs if any(not write.idempotent for write in writes_of(step, wait))]


def guard(tasks: Tasks, step: Step, wait: str, options: Options) -> None:
    """A run in the place of earlier writes may be those reworded, so its own writes are put to a person."""
    for label, run in step.runs_of(wait).items():
        option = options[label]
        assert isinstance(option, Run)
        if writes := [replace(write, result=None) for id in option.missed for write in writes_of(step, id)]:
            tasks.record(step.task, WritesGuarded(writes, under=run.id))
