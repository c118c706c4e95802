"""A task's stream as A2A events.

The steps' text is a draft of the task's one artifact, which the result replaces. So a caller that puts the updates
together ends with the same artifact as one that asks for the task.
"""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing

from a2a.server.events import Event
from a2a.types import Artifact, Part, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent
from a2a.utils.task import HistoryLengthConfig, apply_history_length

from jitney.a2a.draft import Draft
from jitney.a2a.parts import parts_of
from jitney.client.transport import Chunk
from jitney.web.a2a.tasks import RESULT, TaskView

_REWRITE_SECONDS = 0.2
"""Steps that write at the same time make the whole draft be sent again. After that, chunks gather for this long."""


async def events_of(view: TaskView, wanted: HistoryLengthConfig | None = None) -> AsyncGenerator[Event, None]:
    """The task as it stands, and then its updates, until it ends or asks its user something."""
    yield apply_history_length(await view.task(), wanted)
    if view.is_settled:
        return
    draft, has_artifact = Draft(), False
    async with aclosing(view.scope.transport.bursts(view.ticket)) as bursts:
        async for burst in bursts:
            if not view.seen:  # Until it is admitted, another tenant's task may yet take the id.
                view = await view.refreshed()
            for chunk in burst.chunks:
                if chunk.kind == "text":
                    draft.append(chunk.step, chunk.data)
                elif chunk.kind == "reset":
                    draft.replace(chunk.step, "")
                elif chunk.kind in ("value", "tool"):
                    yield _activity(view, chunk)
            is_rewritten, text = draft.take()
            if is_rewritten or text:
                yield _artifact(view, [Part(text=text)], append=has_artifact and not is_rewritten)
                has_artifact = True
            if any(chunk.kind in ("review", "resumed") for chunk in burst.chunks):
                if (view := await view.refreshed()).question:
                    break
                if not view.ended:
                    yield _status(view, view.status())
            if is_rewritten:
                await asyncio.sleep(_REWRITE_SECONDS)
    view = await view.settled()
    if result := await view.result():
        is_shown = has_artifact and list(result.parts) == [Part(text=str(draft))]
        yield _artifact(view, [Part(text="")] if is_shown else list(result.parts), append=is_shown, is_last=True)
    yield _status(view, view.status())


def _artifact(view: TaskView, parts: list[Part], *, append: bool, is_last: bool = False) -> Event:
    artifact = Artifact(artifact_id=RESULT, name=RESULT, parts=parts)
    return TaskArtifactUpdateEvent(
        task_id=view.id, context_id=view.context_id, artifact=artifact, append=append, last_chunk=is_last
    )


def _activity(view: TaskView, chunk: Chunk) -> Event:
    message = view.message(uuid.uuid4().hex, parts_of(chunk.data), step=chunk.step, kind=chunk.kind)
    return _status(view, TaskStatus(state=TaskState.TASK_STATE_WORKING, message=message))


def _status(view: TaskView, status: TaskStatus) -> Event:
    return TaskStatusUpdateEvent(task_id=view.id, context_id=view.context_id, status=status)
