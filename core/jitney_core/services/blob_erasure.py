"""Removing the large values of a task that is being erased."""

import msgspec

from jitney_core import limits
from jitney_core.services.blobs import StoredChunks
from jitney_core.tasks.fold import replay
from jitney_core.tasks.view import partial_of
from jitney_core.values.redaction import redact
from jitney_core.wire import AgentMessage, Event


async def erase_large_values(chunks: StoredChunks, task_id: str, journal: list[Event]) -> None:
    blobs = await chunks.of_task(task_id)
    if sum(len(event.payload) for event in journal) > limits.RECORD_BYTES // 4:  # Or it cannot have had any.
        blobs += await _in_first_format(chunks, task_id, journal)
    await chunks.remove(blobs)


async def _in_first_format(chunks: StoredChunks, task_id: str, journal: list[Event]) -> list[str]:
    """Such a value is known by its content: a parcel begins with its task's id, and a result is in the journal."""
    task, parcel = replay(task_id, journal), AgentMessage(task_id=task_id).SerializeToString()
    results = [
        msgspec.json.encode(it) for it in (task.ended and task.ended.value, redact(partial_of(task), task.secrets))
    ]
    return [
        blob
        async for blob, start in chunks.of_unknown_task()
        if start.startswith(parcel) or any(result.startswith(start) for result in results)
    ]
