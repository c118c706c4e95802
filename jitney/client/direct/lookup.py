"""Finding tasks and reviews, in the store and on the part of the bus that no supervisor has read yet."""

import asyncio
import math
from contextlib import suppress

from jitney.client.direct.backlog import unread_answers, unread_task
from jitney.client.transport import Failures, Ticket
from jitney_core.bus import Bus
from jitney_core.errors import TaskNotFound, Unreachable
from jitney_core.process import clock
from jitney_core.tasks.keys import Key
from jitney_core.tasks.repository import TaskFilter, TaskRepository
from jitney_core.tasks.repository.key_lines import read_holder
from jitney_core.tasks.requests import Request, retry_id
from jitney_core.tasks.reviews import OpenReview
from jitney_core.tasks.status import Status, Summary, TaskState
from jitney_core.tasks.waits import ForKey
from jitney_core.wire import AgentMessage

_BUS_TIMEOUT_SECONDS = 2
_PAGE = 1_000


class TaskLookup:
    def __init__(self, bus: Bus, tasks: TaskRepository, retention_seconds: float) -> None:
        self.tasks = tasks
        self._bus = bus
        self._retention_seconds = retention_seconds
        self._searches = asyncio.Semaphore(4)  # Each has a reader of its own.

    async def find(self, task_id: str) -> Summary | AgentMessage:
        """An admitted task's summary, or the message of one that is still unread."""
        found = await self.tasks.summary(task_id)
        if not found:
            async with self._searches:
                unread = await unread_task(self._bus, self.tasks, task_id)
            # It may have been admitted, and the offsets moved past it, since the first look.
            if not (found := await self.tasks.summary(task_id)) and unread:
                return unread
        if not found:
            raise TaskNotFound(f"There is no task {task_id!r}: it was never submitted here, or it has expired.")
        return found

    async def check_exists(self, ticket: Ticket) -> None:
        """So that a mistyped or expired id is not awaited for ever. One that was just submitted needs no search."""
        if clock.now() - ticket.submitted_at > self._retention_seconds:
            await self.find(ticket.task_id)

    async def retryable(self, wanted: Failures) -> list[Summary]:
        """Oldest first. A task that has been retried is left out, since only the last of a chain says how it went."""
        states = (TaskState.FAILED, TaskState.CANCELLED, TaskState.REFUSED) if wanted.code else (TaskState.FAILED,)
        since, until = wanted.since or 0.0, math.inf if wanted.until is None else wanted.until
        found: list[Summary] = []
        page: list[Summary] = []
        while page := await self.tasks.page(TaskFilter(states, wanted.tenant), _PAGE, page[-1] if page else None):
            alike = [
                task
                for task in page
                if since <= (task.ended_at or 0.0) < until
                and wanted.code in (None, task.error_code)
                and _is_playbook(task.playbook, wanted.playbook)
            ]
            retries = await self.tasks.summaries([retry_id(task.id) for task in alike]) if alike else []
            found += [task for task, retry in zip(alike, retries, strict=True) if not (retry and retry.state)]
        return sorted(found, key=lambda task: (_turn_of(task), task.id))

    async def with_key_holder(self, status: Status) -> Status:
        """A waiting task's journal is not rewritten as its line moves up, so the key's home is asked who has it now."""
        if status.key and not (status.key_holder or status.state.final):
            status.key_holder = await read_holder(
                self.tasks.store, Key(status.tenant, status.key), self.tasks.partitions
            )
            if status.awaits_key and status.state is TaskState.WAITING and status.key_holder != status.id:
                status.reason = str(ForKey(status.key, status.key_holder))
        return status

    async def next_retry(self, failed: Summary, replan: bool) -> tuple[str, Request]:
        """The id and request that go on from a task, or from the last of its retries to have failed in turn."""
        while True:
            # Naming the key sends it by way of the key's home, where retries keep the order that they were sent in.
            request = Request(retry_of=failed.id, tenant=failed.tenant, replan=replan, key=failed.key)
            id = retry_id(failed.id)
            retry = await self.tasks.summary(id)
            if not retry or retry.fingerprint != request.fingerprint():
                return id, request
            if retry.ended_at is None or retry.state is TaskState.SUCCEEDED:
                return id, request  # Submitted again, it is the same task.
            failed = retry

    async def reviews(self, task_id: str | None) -> list[OpenReview]:
        reviews = await self.tasks.open_reviews(task_id)
        with suppress(TimeoutError, Unreachable):  # While the bus is down, the store alone answers.
            async with asyncio.timeout(_BUS_TIMEOUT_SECONDS):
                answered = await unread_answers(self._bus, self.tasks, {review.task_id for review in reviews})
                return [review for review in reviews if review.id not in answered]
        return reviews


def _turn_of(task: Summary) -> float:
    """The holders of a key failed in the order of its line. Their partitions may have admitted them in another."""
    return (task.ended_at if task.key and task.state is TaskState.FAILED else task.admitted_at) or 0.0


def _is_playbook(stored: str, wanted: str | None) -> bool:
    """A task has its playbook's full name only if another app had the bare one when it was planned."""
    return not wanted or stored == wanted or bool(stored and wanted.endswith(f".{stored}"))
