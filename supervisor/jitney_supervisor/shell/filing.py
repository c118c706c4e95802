"""A task's fresh events become rows for the store, and records for the bus."""

from collections.abc import Iterator

import msgspec

from jitney_core import limits
from jitney_core.bus import Lane, Topic
from jitney_core.store import Change
from jitney_core.tasks import chain
from jitney_core.tasks.events import Ended
from jitney_core.tasks.fold import replay
from jitney_core.tasks.repository.fences import Fence
from jitney_core.tasks.repository.tables import TaskTables, time_key
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import Summary, TaskState
from jitney_core.tasks.view import partial_of, summary_of
from jitney_core.values.redaction import redact
from jitney_core.wire import AgentMessage, Event, Events, TaskResult
from jitney_supervisor.decisions.world import Sending

_encode = msgspec.json.Encoder().encode

_ROOM_BYTES = limits.RECORD_BYTES - 4_096
_EVENT_BYTES = 192  # Without its payload.


def load(task_id: str, journal: list[Event]) -> Task:
    task = replay(task_id, journal)
    task.filed = summary_of(task)
    return task


def file(task: Task, sealed: list[Event], tables: TaskTables, change: Change) -> Iterator[Sending]:
    result = None
    for (event, _), stored in zip(task.fresh, sealed, strict=True):
        if isinstance(event, Ended) and not task.request.beside:
            result = _result(task, event, stored.hash)
    row = (together := Events(events=sealed)).SerializeToString()
    change.put(tables.journal(task.id), str(sealed[0].number), row)
    _index(task, tables, change)
    as_stored = len(row) <= _ROOM_BYTES // 2 and not any(event.redacted or event.secrets for event in sealed)
    for piece in [together] if as_stored else _public_pieces(sealed):
        message_id = f"events:{piece.events[0].hash[:12].hex()}"
        message = AgentMessage(task_id=task.id, message_id=message_id, events=piece)
        yield Sending(Lane(Topic.EVENTS, task.partition), task.id, message)
    if result:
        yield Sending(Lane(Topic.RESULTS, task.partition), task.id, result)


def _index(task: Task, tables: TaskTables, change: Change) -> None:
    before, summary = task.filed, summary_of(task)
    if summary != before:
        task.filed = summary
        change.put(tables.summaries, task.id, _encode(summary))
        _move_between_lists(task, before, tables, change)
    if task.fence_moved:
        change.put(tables.fences, task.id, _encode(Fence(task.revoked)))
    if task.reviews_changed and task.reviews:
        change.put(tables.reviews, task.id, _encode(redact(list(task.reviews.values()), task.secrets)))
    elif task.reviews_changed:
        change.delete(tables.reviews, task.id)
    for run, result in task.lasting_results.items() if task.reviews_changed else ():
        change.put(tables.answers, run, _encode(result))
    task.fence_moved = task.reviews_changed = False


def _move_between_lists(task: Task, before: Summary | None, tables: TaskTables, change: Change) -> None:
    assert task.first_at is not None
    was = before.state if before else None
    if task.admitted_at is None:  # Signals whose task never comes must expire too.
        change.put(tables.endings, time_key(task.first_at, task.id), b"")
        return
    if was is None:
        if not task.request.beside:
            change.put(tables.arrivals, time_key(task.admitted_at, task.id), b"")
        if before:
            change.delete(tables.endings, time_key(task.first_at, task.id))
        if task.open:
            change.put(tables.open, task.id, b"")
    if task.ended_at is not None and not (was and was.final):
        change.put(tables.endings, time_key(task.ended_at, task.id), time_key(task.admitted_at, task.id).encode())
        if was:
            change.delete(tables.open, task.id)


def _public_pieces(sealed: list[Event]) -> list[Events]:
    """As few records as will hold the events. A payload that would fill one is left to be read in the store."""
    pieces: list[list[Event]] = [[]]
    size = 0
    for event in sealed:
        if event.redacted or event.secrets:
            chain.withhold_secrets(event)
        if (payload_bytes := len(chain.public_payload(event))) > _ROOM_BYTES // 2:
            event.payload, event.redacted, event.salt, payload_bytes = b"", b"", b"", 0
        size += payload_bytes + _EVENT_BYTES
        if size > _ROOM_BYTES:
            pieces.append([])
            size = payload_bytes + _EVENT_BYTES
        pieces[-1].append(event)
    return [Events(events=piece) for piece in pieces]


def _result(task: Task, ended: Ended, head: bytes) -> AgentMessage:
    succeeded = ended.state is TaskState.SUCCEEDED
    result = TaskResult(
        success=succeeded,
        result_data=_encode(ended.value),
        error_message=redact(ended.message, task.secrets),
        state=ended.state.value,
        error_code=ended.code,
        step=ended.step,
        partial=b"" if succeeded else _encode(redact(partial_of(task), task.secrets)),
        journal_head=head,
        degraded=task.degraded,
        tenant=task.request.tenant,
        fingerprint=task.fingerprint,
    )
    message_id = f"result:{head[:12].hex()}"
    return AgentMessage(task_id=task.id, message_id=message_id, priority=task.priority, task_result=result)
