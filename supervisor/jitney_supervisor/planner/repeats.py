"""The ledger knows a write by its step. A later plan has new steps, so only a person can tell a repeat."""

from jitney_core import schemas
from jitney_core.calls import GateRequest
from jitney_core.journal.events import Write
from jitney_core.reviews import Question
from jitney_core.values import Json
from jitney_supervisor.tasks.state import Step, Task


def questions(step: Step, request: GateRequest) -> list[Question]:
    if not request.write or (write := _earlier_write(step.task, request)) is None:
        return []
    text = (
        f"Before the plan changed, step {write.step!r} {'called' if write.made else 'began to call'} "
        f"{_show(write.tool, write.arguments)}. Step {step.id!r} would call "
        f"{_show(request.name, request.arguments)}. Approve it only if both should happen."
    )
    call = request.call_id
    return [Question(f"{call}:repeat", "strayed", text, call_id=call, tool=request.name, arguments=request.arguments)]


def _earlier_write(task: Task, request: GateRequest) -> Write | None:
    for guard in reversed(task.guards):
        for write in guard.writes:
            if write.tool != request.name:
                continue
            if guard.any_arguments or _plain(write.arguments) == _plain(request.arguments):
                return write
    return None


def _plain(value: Json) -> Json:
    """The tool service takes "25" for 25, so that is no other write."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    return str(value).strip().casefold().removesuffix(".0")


def _show(tool: str, arguments: Json) -> str:
    return f"{tool}({schemas.show(arguments, 500)})"
