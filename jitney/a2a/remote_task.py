"""What can be done to a task of a remote agent: send it a message, follow it, and cancel it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

import structlog
from a2a.client import Client, ClientCallContext
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    SendMessageConfiguration,
    SendMessageRequest,
    StreamResponse,
    SubscribeToTaskRequest,
    Task,
    TaskState,
    TaskStatus,
)
from a2a.utils.errors import TaskNotCancelableError, UnsupportedOperationError

from jitney.a2a.draft import Draft
from jitney.a2a.endpoint import Connection, Endpoint
from jitney.a2a.parts import as_one, contents_of, text_of
from jitney_core.errors import InputError, ToolError, shorten
from jitney_core.process import logs
from jitney_core.tasks.calls import TOO_LATE
from jitney_tools.contracts.tool import Unsure
from jitney_workers.context import Context

State = Literal["working", "input_required", "auth_required", "completed", "failed", "cancelled", "rejected"]

_STATES: dict[int, State] = {
    TaskState.TASK_STATE_INPUT_REQUIRED: "input_required",
    TaskState.TASK_STATE_AUTH_REQUIRED: "auth_required",
    TaskState.TASK_STATE_COMPLETED: "completed",
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_CANCELED: "cancelled",
    TaskState.TASK_STATE_REJECTED: "rejected",
}
_OPEN = ("working", "input_required", "auth_required")
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 5.0
_SILENCE_SECONDS = 60.0
"""A stream that says nothing for this long may have died, so it is opened again."""

_log = structlog.get_logger()


@dataclass
class Progress:
    """Where a remote task stands. A person who settles a message in doubt need give only the `task_id`."""

    task_id: str
    """Empty if the agent answered without making a task."""
    context_id: str = ""
    state: State = "working"
    said: str = ""
    """Its question, or why it failed."""
    status_mark: str = ""
    """It tells a new question from one that has been answered, which an agent may still show for a moment."""
    value: Any = None
    fault: str = ""
    """Why the value of a completed task cannot be used."""


async def send(endpoint: Endpoint, message: Message, traceparent: str) -> Progress:
    """It does not wait for the work, so that the remote task's id is recorded as early as it can be."""
    request = SendMessageRequest(message=message, configuration=SendMessageConfiguration(return_immediately=True))
    is_traced = logs.trace_id(traceparent) and traceparent.isascii() and traceparent.isprintable()
    context = ClientCallContext(service_parameters={"traceparent": traceparent} if is_traced else None)
    async with endpoint.connect(streaming=False) as (client, _):
        [reply] = [reply async for reply in client.send_message(request, context=context)]
    if reply.HasField("message"):  # The agent has answered without making a task.
        return _progress(endpoint, Task(status=TaskStatus(state="TASK_STATE_COMPLETED", message=reply.message)))
    return _progress(endpoint, reply.task)


async def cancel(endpoint: Endpoint, sent: Progress) -> None:
    """Finished work cannot be taken back. It must stand, or a retry of our task would have it done twice."""
    state = sent.state
    if state in _OPEN:
        async with endpoint.connect() as (client, _):
            try:
                task = await client.cancel_task(CancelTaskRequest(id=sent.task_id))
            except (TaskNotCancelableError, UnsupportedOperationError):
                task = await _get(client, sent.task_id)
                if _state_of(task.status) in _OPEN:
                    raise ToolError(f"{endpoint.label} will not cancel its task {sent.task_id!r}.") from None
        state = _state_of(task.status)
    if state == "completed":
        raise ToolError(f"{endpoint.label} had finished.", code=TOO_LATE)


class Follower:
    """Streams a remote task's text as the step's, until the task ends or asks something new."""

    def __init__(self, endpoint: Endpoint, ctx: Context, sent: Progress, answered: Progress | None) -> None:
        self._endpoint = endpoint
        self._ctx = ctx
        self._sent = sent
        self._answered_mark = answered.status_mark if answered else ""
        self._draft = Draft()
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    async def follow(self) -> Progress:
        """An outage is waited out, up to the step's timeout, since the remote task may well outlive it."""
        await self._ctx.emit(kind="reset")
        if self._sent.state == "completed":
            await self._show_whole(self._sent.value)
            return self._sent
        while True:
            try:
                async with self._endpoint.connect(read_seconds=_SILENCE_SECONDS) as connection:
                    return await self._follow_on(connection)
            except (ToolError, Unsure) as error:
                if error.kind != "transient":
                    raise ToolError(str(error), code=error.code) from None
                _log.warning("a remote agent does not answer", reason=str(error))
                await self._pause()

    async def _follow_on(self, connection: Connection) -> Progress:
        """The result is read from the task, so it does not rest on having heard every event."""
        was_stopping = False
        while not self._has_stopped((task := await _get(connection.client, self._sent.task_id)).status):
            self._redraft(task)
            await self._show()
            is_stopping = connection.streams and await self._listen(connection.client)
            if was_stopping or not is_stopping:
                await self._pause()
            was_stopping = is_stopping
        self._redraft(task)
        progress = _progress(self._endpoint, task)
        await (self._show() if task.artifacts else self._show_whole(progress.value))
        return progress

    async def _listen(self, client: Client) -> bool:
        """Whether the stream said that the task has stopped. One that has ended already refuses a subscriber."""
        events = client.subscribe(SubscribeToTaskRequest(id=self._sent.task_id))
        with suppress(UnsupportedOperationError):
            async with aclosing(cast(AsyncGenerator[StreamResponse, None], events)) as stream:
                async for event in stream:
                    await self._hear(event)
                    if self._has_stopped(event.task.status) or self._has_stopped(event.status_update.status):
                        return True
        return False

    async def _hear(self, event: StreamResponse) -> None:
        if event.HasField("task"):
            self._redraft(event.task)
        elif event.HasField("artifact_update"):
            update = event.artifact_update
            write = self._draft.append if update.append else self._draft.replace
            write(update.artifact.artifact_id, text_of(update.artifact.parts))
        elif _state_of(status := event.status_update.status) == "working" and (said := text_of(status.message.parts)):
            await self._ctx.emit({"status": shorten(self._endpoint.secrets.mask_result(said))})
        await self._show()

    def _redraft(self, task: Task) -> None:
        for artifact in task.artifacts:
            self._draft.replace(artifact.artifact_id, text_of(artifact.parts))

    async def _show_whole(self, value: object) -> None:
        self._draft.replace("", value if isinstance(value, str) else "")
        await self._show()

    async def _show(self) -> None:
        is_rewritten, text = self._draft.take()
        if is_rewritten:
            await self._ctx.emit(kind="reset")
        with suppress(InputError):  # More text than a step may stream is still its value.
            await self._ctx.emit(self._endpoint.secrets.mask_result(text))

    def _has_stopped(self, status: TaskStatus) -> bool:
        state = _state_of(status)
        if state == "input_required" and self._answered_mark:
            return _mark_of(status) not in (self._answered_mark, "")
        return state != "working"

    async def _pause(self) -> None:
        await asyncio.sleep(self._pause_seconds)
        self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)


async def _get(client: Client, task_id: str) -> Task:
    return await client.get_task(GetTaskRequest(id=task_id, history_length=0))


def _state_of(status: TaskStatus) -> State:
    return _STATES.get(status.state, "working")


def _mark_of(status: TaskStatus) -> str:
    return str(status.timestamp.ToJsonString() if status.HasField("timestamp") else status.message.message_id)


def _progress(endpoint: Endpoint, task: Task) -> Progress:
    status, mask = task.status, endpoint.secrets.mask_result
    progress = Progress(task.id, task.context_id, _state_of(status), status_mark=_mark_of(status))
    if progress.state != "completed":
        progress.said = mask(text_of(status.message.parts, "\n"))
        return progress
    try:
        outputs = [artifact.parts for artifact in task.artifacts] or [status.message.parts]
        progress.value = mask(as_one([content for parts in outputs for content in contents_of(parts)]))
    except InputError as error:
        progress.fault = endpoint.secrets.mask_error(str(error))
    return progress
