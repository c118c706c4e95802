"""A handle on one task."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, nullcontext
from typing import Any, TypeVar

from jitney.client.arguments import converted, encode_signal, priority_of, seconds_of, whole_number
from jitney.client.files import fill_files, owner_in
from jitney.client.transport import ChatReply, Chunk, Event, Ticket, Transport
from jitney.signals import SIGNALS, SignalOutcome, TaskSignals
from jitney_core.errors import TaskRefused
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.requests import Request, check_task_id
from jitney_core.tasks.reviews import is_for_user
from jitney_core.tasks.status import Status, TaskState
from jitney_core.values.file_type import may_hold_files, with_files

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE = 100


class Task(TaskSignals):
    """It holds no state: any process may make another with `client.task(id)`, and dropping one stops nothing."""

    def __init__(self, transport: Transport, ticket: Ticket) -> None:
        check_task_id(ticket.task_id)
        self.id = ticket.task_id
        self._transport = transport
        self._ticket = ticket

    def __repr__(self) -> str:
        return f"Task({self.id!r})"

    async def result(self, timeout: clock.Duration | None = None, *, files: bool = True) -> Any:
        """Wait for the task's value, or raise TaskFailed, TaskCancelled or TaskRefused.

        At the `timeout` it raises TimeoutError, and the task goes on.

        Each file in the value is fetched, and is a `File`. With `files=False` it stays a reference in plain JSON.
        """
        seconds = seconds_of("timeout", timeout)
        try:
            async with asyncio.timeout(seconds):
                value = await self._transport.result(self._ticket)
                if files and may_hold_files(value):
                    value, owner = with_files(value), owner_in(await retry_until_reachable(self.journal))
                    await fill_files(self._transport, value, *owner)
                return value
        except TimeoutError:
            raise TimeoutError(f"Task {self.id!r} has not ended after {seconds:g} s. It goes on.") from None

    async def reply(self, timeout: clock.Duration | None = None) -> ChatReply:
        """Wait for what the conversation says back to this message: a question, or the value of the turn.

        If the message answered a question, that comes from the task that asked. It raises as `result` does.
        """
        seconds = seconds_of("timeout", timeout)
        try:
            async with asyncio.timeout(seconds):
                return await self._transport.reply(self._ticket)
        except TimeoutError:
            raise TimeoutError(f"Task {self.id!r} has no reply after {seconds:g} s. It goes on.") from None

    async def status(self) -> Status:
        """Where the task and each of its steps stand, and why. An unknown id raises TaskNotFound."""
        return await self._transport.status(self.id)

    def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        """The events numbered above `after`: the past, and then each as it happens, up to the one of kind `ended`."""
        return self._transport.events(self._ticket, whole_number("after", after, least=0))

    async def stream(self, *, until_reply: bool = False) -> AsyncGenerator[Chunk, None]:
        """What the task's steps have emitted so far, and then each chunk as it comes. It ends when the task does.

        It ends in the same way if the task fails, so take the outcome from `result`. With `until_reply` it also ends at
        a question for the conversation's user. A message that answers a question has the stream of the task that asked.
        """
        async with aclosing(self._transport.stream(self._ticket)) as chunks:
            async for chunk in chunks:
                yield chunk
                if until_reply and chunk.kind == "review" and is_for_user(chunk.data["kind"], chunk.data["to"]):
                    return

    async def journal(self) -> list[Event]:
        """The events so far, without waiting for more."""
        return await self._transport.journal(self.id)

    async def retry(self, *, replan: bool = False) -> "Task":
        """Go on from a failed task's failed steps, as a new task. Finished steps and writes are not repeated.

        An earlier retry that is open or has succeeded is returned as it is. If it failed, a new one goes on from it.

        With `replan` it follows today's playbook. Steps that have changed run afresh, and a write of theirs that may
        be a repeat waits for a person.
        """
        [retry] = await retry_each([self], replan=replan)
        return retry

    async def _failed_status(self) -> Status:
        status = await self.status()
        if not status.state.final or status.state is TaskState.SUCCEEDED:  # A refusal would use up the retry's id.
            message = f"Task {self.id!r} has not failed, so it cannot be retried. Its state: {status.state}."
            raise TaskRefused(message, code="not_failed")
        return status

    async def _signal(self, name: str, /, **arguments: Any) -> SignalOutcome:
        signal = encode_signal(name, arguments)
        if SIGNALS[name].needs_task:
            await self.status()
        return await self._transport.signal(self.id, signal)


async def submit(transport: Transport, request: Request, task_id: str | None, priority: int) -> Task:
    """The request holds only JSON values, so its fingerprint here is the one that a supervisor will find."""
    request.check()
    task_id, submitted_at = uuid.uuid4().hex if task_id is None else task_id, clock.now()
    check_task_id(task_id)
    receipt = await transport.submit(task_id, request.to_wire(), priority_of(priority))
    return Task(transport, Ticket(task_id, receipt or request.fingerprint(), submitted_at))


async def retry_each(failed: Sequence[Task], *, replan: bool) -> list[Task]:
    replan = converted("value of `replan`", replan, bool)

    async def retry(task: Task) -> Task:
        return Task(task._transport, await task._transport.retry(task.id, replan))

    statuses = await in_key_order(Task._failed_status, [(task, "") for task in failed])
    return await in_key_order(retry, [(task, it.key) for task, it in zip(failed, statuses, strict=True)])


async def in_key_order(act: Callable[[T], Awaitable[R]], keyed: Sequence[tuple[T, str]]) -> list[R]:
    """Act on many things at once, but on those with one key in turn. An empty key waits for nothing."""
    turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def in_turn(thing: T, key: str) -> R:
        async with turns[key] if key else nullcontext():
            return await act(thing)

    results: list[R] = []
    for start in range(0, len(keyed), _AT_ONCE):
        results += await asyncio.gather(*(in_turn(*it) for it in keyed[start : start + _AT_ONCE]))
    return results
