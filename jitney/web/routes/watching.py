"""One task: where it stands, what it has done, and how it ended."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from fastapi import Header, Query
from starlette.responses import StreamingResponse

from jitney.client.http.bodies import Outcome, Replied
from jitney.client.transport import ENDINGS, Event, Ticket
from jitney.web.endpoints import Endpoints
from jitney.web.scope import Located, RequestScope
from jitney_core.errors import JitneyError, TaskError
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.tasks.events import Admitted, Ended
from jitney_core.tasks.status import Status, TaskState
from jitney_core.values import Json

routes = Endpoints()

Receipt = Annotated[str, Query(pattern=r"^([0-9a-f]{32}(-[0-9]{1,12})?)?$", description="From the submission.")]

_KEEP_ALIVE_SECONDS = 15.0
_EVENTS_BUFFERED = 100
_STATES = {error: state for state, error in ENDINGS.items()}


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@routes.add("GET", "/tasks/{task_id}", "view")
async def status(scope: RequestScope, task_id: str) -> Status:
    """Where the task and each of its steps stand, and why."""
    task = await scope.locate(task_id)
    found = await scope.transport.status(task.id)
    scope.check_tenant(task.id, found.tenant)
    return msgspec.structs.replace(found, key_holder=scope.shown(found.key_holder), id=task_id)


@routes.add("GET", "/tasks/{task_id}/result", "view")
async def result(
    scope: RequestScope, task_id: str, wait: Annotated[float, Query(ge=0, le=60)] = 0, receipt: Receipt = ""
) -> Outcome:
    """How the task ended. It waits up to `wait` seconds for one that is open, and then answers with a null `state`."""
    task, ticket = await _find(scope, task_id, receipt)
    ended = task.summary and task.summary.ended_at is not None
    try:
        async with asyncio.timeout(_KEEP_ALIVE_SECONDS if ended else wait):
            value = await scope.transport.result(ticket)
    except TaskError as error:
        return _failure(error)
    except TimeoutError:
        return Outcome(None)
    finally:
        await scope.check_again(task)
    return Outcome(TaskState.SUCCEEDED, await _visible(scope, task.id, value))


@routes.add("GET", "/tasks/{task_id}/reply", "view")
async def reply(
    scope: RequestScope, task_id: str, wait: Annotated[float, Query(gt=0, le=60)] = 25, receipt: Receipt = ""
) -> Replied:
    """What the conversation says back to this message: a question, or the turn's end. It waits up to `wait` seconds."""
    task, ticket = await _find(scope, task_id, receipt)
    try:
        async with asyncio.timeout(wait):
            found = await scope.transport.reply(ticket)
    except TaskError as error:
        return Replied(failure=_failure(error))
    except TimeoutError:
        return Replied()
    finally:
        await scope.check_again(task)
    value = await _visible(scope, found.task_id, found.value)
    return Replied(msgspec.structs.replace(found, task_id=scope.shown(found.task_id), value=value))


@routes.add("GET", "/tasks/{task_id}/journal", "view")
async def journal(scope: RequestScope, task_id: str, after: Annotated[int, Query(ge=0)] = 0) -> list[Event]:
    """The events so far that are numbered above `after`, including any that followed the end, such as feedback."""
    task = await scope.locate(task_id)
    events = await scope.transport.journal(task.id)
    await scope.check_again(task)
    return [event for event in events if event.number > after]


@routes.add("GET", "/tasks/{task_id}/events", "view")
async def events(
    scope: RequestScope,
    task_id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    receipt: Receipt = "",
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> EventStream:
    """Server-sent events: the past, then each as it happens, then one named `end`. An event's id is its number."""
    task, ticket = await _find(scope, task_id, receipt)
    return _event_stream(_events_after(max(after, last_event_id), scope, task, ticket))


@routes.add("GET", "/tasks/{task_id}/stream", "view")
async def stream(
    scope: RequestScope,
    task_id: str,
    after: Annotated[int, Query(ge=0)] = 0,
    receipt: Receipt = "",
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> EventStream:
    """Server-sent events: the chunks so far, then each as it comes, then one named `end`.

    A reader that reconnects gives the last id that it saw. Each step then sends a `reset`, and its chunks so far.
    """
    task, ticket = await _find(scope, task_id, receipt)
    return _event_stream(_chunks_after(max(after, last_event_id), scope, task, ticket))


def _failure(error: TaskError) -> Outcome:
    return Outcome(_STATES[type(error)], None, error.code, str(error), error.step, error.partial)


async def _visible(scope: RequestScope, task_id: str, value: Json) -> Json:
    """Only those who may ask for work are given the secrets in its value."""
    if scope.identity.role != "view" or value is None:
        return value
    return redacted_value(await scope.transport.journal(task_id))


def redacted_value(journal: list[Event]) -> Json:
    return next((event.data.get("value") for event in journal if event.kind == Ended.kind), None)


async def _find(scope: RequestScope, task_id: str, receipt: str) -> tuple[Located, Ticket]:
    """Raise TaskNotFound before any waiting begins. A recent receipt spares the search of the bus."""
    fingerprint, _, submitted_at = receipt.partition("-")
    task = await scope.locate(task_id, unread_too=not submitted_at)
    if not task.summary:
        await scope.transport.lookup.check_exists(Ticket(task.id, fingerprint, float(submitted_at or 0)))
    return task, Ticket(task.id, fingerprint, clock.now())


async def _events_after(after: int, scope: RequestScope, task: Located, ticket: Ticket) -> AsyncGenerator[bytes, None]:
    async with aclosing(scope.transport.events(ticket, 0)) as source:
        async for event in source:
            if event.kind == Admitted.kind:
                await scope.check_again(task)
            if event.number > after:
                yield _frame(event.number, event)


async def _chunks_after(after: int, scope: RequestScope, task: Located, ticket: Ticket) -> AsyncGenerator[bytes, None]:
    if not task.summary:  # Whose task this is becomes known only when it is admitted.
        async with aclosing(scope.transport.events(ticket, 0)) as source:
            async for event in source:
                if event.kind == Admitted.kind:
                    break
        await scope.check_again(task)
    async with aclosing(scope.transport.bursts(ticket, after)) as bursts:
        async for chunks, seen in bursts:
            yield b"".join(_frame(seen, chunk) for chunk in chunks)


def _frame(id: int, data: object) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (id, msgspec.json.encode(data))


def _event_stream(source: AsyncGenerator[bytes, None]) -> EventStream:
    return EventStream(_kept_alive(source), headers={"x-accel-buffering": "no"})


async def _kept_alive(source: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """The source runs in a task of its own, so that the timeout for a keep-alive does not cancel it."""
    frames: asyncio.Queue[bytes] = asyncio.Queue(_EVENTS_BUFFERED)

    async def pump() -> None:
        with suppress(JitneyError):  # Without an `end`, the reader comes back, and is told what is wrong.
            async with aclosing(source):
                async for frame in source:
                    await frames.put(frame)
            await frames.put(b"event: end\ndata: null\n\n")
        await frames.put(b"")

    pumping = asyncio.create_task(pump())
    try:
        while True:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    frame = await frames.get()
            except TimeoutError:
                if pumping.done():
                    pumping.result()  # It raises what stopped the pump.
                    return
                frame = b": still here\n\n"
            if not frame:
                return
            yield frame
    finally:
        await stop_tasks(pumping)
