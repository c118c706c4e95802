"""What the events of a step's calls do to a task, and which of those calls another attempt replays."""

from itertools import dropwhile
from typing import Any

from msgspec.structs import replace

from jitney_core.tasks import events
from jitney_core.tasks.calls import Checkpoint, shortfall_of
from jitney_core.tasks.events import Write
from jitney_core.tasks.state import Calls, Task

_RECALLS_KEPT = 20
_DOCUMENT_FLOOR = 0.3


def replayable(calls: Calls) -> list[Checkpoint]:
    """What a retry after a failure replays: everything up to the last write, which may be one still under way.

    An idempotent call counts, since with other arguments it would have another key. One that failed is made again.
    So does a `ctx.run`, whose playbook may have written.
    """
    checkpoints = list(calls.checkpoints.values())
    after_last_write: list[Checkpoint] = []
    while checkpoints and not (_took_effect(checkpoints[-1]) or checkpoints[-1].id in calls.runs):
        if not (call := checkpoints.pop()).idempotent:
            after_last_write.append(call)
    if (calls.writes.keys() | calls.runs.keys()) - {call.id for call in checkpoints}:
        checkpoints += reversed([*dropwhile(lambda call: call.error, after_last_write)])
    return checkpoints


def _took_effect(call: Checkpoint) -> bool:
    return call.wrote or (call.idempotent and not call.error)


def _call_allowed(task: Task, event: events.CallAllowed, at: float) -> None:
    calls = task.steps[event.step].calls
    calls.allowed.add(event.call_id)
    if event.write or event.idempotent:
        write = Write(event.step, event.call_id, event.name, event.arguments, idempotent=not event.write)
        write = calls.writes.setdefault(event.call_id, write)
        if event.undo and not (write.undo or task.undoing):
            task.undoable += 1
            calls.writes[event.call_id] = replace(write, undo=replace(event.undo, number=task.undoable))


def _call_recorded(task: Task, event: events.CallRecorded, at: float) -> None:
    calls, call = task.steps[event.step].calls, event.call
    calls.checkpoints[call.id] = call
    calls.counted.add((event.attempt, call.id))
    note_degraded(task, shortfall_of(call))
    if call.usage:
        task.usage += call.usage
    if call.wrote or call.idempotent:
        id, made = call.call_id, call.error is None
        is_ours = call.details.get("reused", task.id) in (task.id, *task.earlier_tasks)
        how = calls.writes[id].undo if is_ours and id in calls.writes else None
        calls.writes[id] = Write(event.step, id, call.name, call.arguments, made, call.value, call.idempotent, how)
    elif call.id not in calls.doubtful:
        calls.writes.pop(call.id, None)
    if (call.kind, call.name) == ("memory", "recall") and call.value:
        task.has_recalled = True
        if not task.steps[event.step].consults:
            _note_recall(task, call.value["hits"][:1])


def _note_recall(task: Task, hits: list[dict[str, Any]]) -> None:
    for hit in hits:
        # Low feedback must not push a document out of recall.
        spared = hit.get("kind") == "document" and hit["confidence"] < _DOCUMENT_FLOOR
        if not spared and hit["id"] not in task.recalled and len(task.recalled) < _RECALLS_KEPT:
            task.recalled += (hit["id"],)


def note_degraded(task: Task, how: str) -> None:
    if how and how not in task.degraded:
        task.degraded += (how,)


def _tokens_spent(task: Task, event: events.TokensSpent, at: float) -> None:
    task.steps[event.step].calls.counted.add((event.attempt, event.call_id))
    task.usage += event.usage


def _noted(task: Task, event: events.Noted, at: float) -> None:
    task.steps[event.step].calls.notes.add(event.note.id)


def _step_inherited(task: Task, event: events.StepInherited, at: float) -> None:
    step = task.steps.get(event.step)
    calls = step.calls if step else task.unclaimed_calls.setdefault(event.step, Calls())
    calls.checkpoints = {call.id: call for call in event.checkpoints}
    calls.writes = {write.call_id: write for write in event.writes}
    unsettled = {write.call_id for write in event.writes if not write.made}
    calls.doubtful = unsettled if event.unrecorded is None else unsettled.intersection(event.unrecorded)


RULES = (_call_allowed, _call_recorded, _tokens_spent, _noted, _step_inherited)
