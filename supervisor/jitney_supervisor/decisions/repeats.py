"""The ledger knows a write by its step. A later plan has new steps, so only a person can tell a repeat."""

from collections.abc import Iterable

from msgspec.structs import replace

from jitney_core.tasks.calls import GateRequest
from jitney_core.tasks.events import Write, WritesGuarded
from jitney_core.tasks.reviews import Question
from jitney_core.tasks.state import Step
from jitney_core.values import Json, schemas
from jitney_supervisor.decisions import runs


def guard_for_plan(step: Step, missed_writes: Iterable[str]) -> WritesGuarded | None:
    """For a step that returns a plan without having come to these writes of its earlier runs."""
    writes = [replace(write, result=None) for id in missed_writes for write in runs.writes_of(step, id)]
    return WritesGuarded(writes, under=step.id) if writes else None


def questions(step: Step, request: GateRequest) -> list[Question]:
    if step.undoes or not request.write or (found := _earlier_write(step, request)) is None:
        return []
    guard, write = found
    when = "In an earlier run" if guard.under else "Before the plan changed"
    text = (
        f"{when}, step {write.step!r} {'called' if write.made else 'began to call'} "
        f"{_show(write.tool, write.arguments)}. Step {step.id!r} would call "
        f"{_show(request.name, request.arguments)}. Run it as well only if both should happen."
    )
    call = request.call_id
    return [Question(f"{call}:repeat", "strayed", text, call_id=call, tool=request.name, arguments=request.arguments)]


def _earlier_write(step: Step, request: GateRequest) -> tuple[WritesGuarded, Write] | None:
    for guard in reversed(step.task.guards):
        if undone := step.task.undone_before:
            guard = replace(guard, writes=[write for write in guard.writes if not undone.get(write.call_id)])
        alike = [write for write in guard.writes if write.tool == request.name]
        if guard.changed:
            suspects = _after_replanned_retry(step, request, guard)
        elif guard.under:
            suspects = (alike or guard.writes) if _is_under(step, guard.under) else []
        elif guard.any_arguments:  # After a failure, a model may seek the same effect by way of another tool.
            suspects = alike or guard.writes
        else:
            suspects = [it for it in alike if _plain(it.arguments) == _plain(request.arguments)]
        if suspects:
            return guard, suspects[0]
    return None


def _after_replanned_retry(step: Step, request: GateRequest, guard: WritesGuarded) -> list[Write]:
    """The step's worker watches over the writes that the step inherited, and the ledger answers a repeat of one."""
    own = step.calls.writes
    if request.call_id in own or not any(step.id == id or _is_under(step, id) for id in guard.changed):
        return []
    others = [write for write in guard.writes if not (write.step == step.id and write.call_id in own)]
    return [write for write in others if write.tool == request.name] or (others if guard.any_arguments else [])


def _is_under(step: Step, id: str) -> bool:
    owner = step.group.owner
    return owner is not None and (owner.id == id or _is_under(owner, id))


def _plain(value: Json) -> Json:
    """The tool service takes "25" for 25, so that is no other write."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    return str(value).strip().casefold().removesuffix(".0")


def _show(tool: str, arguments: Json) -> str:
    return f"{tool}({schemas.show(arguments, 500)})"
