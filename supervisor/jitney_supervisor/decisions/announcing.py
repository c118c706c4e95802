"""What the world is told of a task's new events: their public form on `events`, and its outcome on `results`."""

from collections.abc import Iterator

import msgspec

from jitney_core import limits
from jitney_core.bus import Lane, Topic
from jitney_core.tasks import chain
from jitney_core.tasks.events import Ended
from jitney_core.tasks.repository.writing import TaskChange
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.view import partial_of
from jitney_core.values.redaction import redact
from jitney_core.wire import AgentMessage, Event, Events, TaskResult
from jitney_supervisor.decisions.interface import Outbound

_encode = msgspec.json.Encoder().encode

_ROOM_BYTES = limits.RECORD_BYTES - 4_096
_EVENT_BYTES = 224  # Without its payload.


def announce(change: TaskChange) -> Iterator[Outbound]:
    task, sealed = change.task, change.sealed
    as_stored = len(change.row) <= _ROOM_BYTES // 2 and not any(event.redacted or event.secrets for event in sealed)
    for piece in [Events(events=sealed)] if as_stored else _public_pieces(sealed):
        message_id = f"events:{piece.events[0].hash[:12].hex()}"
        message = AgentMessage(task_id=task.id, message_id=message_id, events=piece)
        yield Outbound(Lane(Topic.EVENTS, task.partition), task.id, message)
    for event, stored in zip(change.events, sealed, strict=True):
        if isinstance(event, Ended) and not task.request.beside:
            yield Outbound(Lane(Topic.RESULTS, task.partition), task.id, _result(task, event, stored.hash))


def _public_pieces(sealed: list[Event]) -> list[Events]:
    """As few records as will hold the events. A payload that would fill one is left to be read in the store."""
    pieces: list[list[Event]] = [[]]
    size = 0
    for event in sealed:
        if event.redacted or event.secrets:
            chain.withhold_secrets(event)
        if (payload_bytes := len(chain.public_payload(event))) > _ROOM_BYTES // 2:
            chain.erase(event)
            payload_bytes = 0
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
