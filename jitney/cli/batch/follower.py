"""Following tasks until they end, or until only a person can move them on."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress

from jitney.cli.display.live import View
from jitney.cli.display.outcomes import Outcome
from jitney.client import Client, Review, Task
from jitney.client.transport import ENDINGS
from jitney_core.errors import TaskError, Unreachable
from jitney_core.process.background import wait_for_event
from jitney_core.tasks.status import Status, TaskState

_FRAME_SECONDS = 0.1
_REVIEW_CHECK_SECONDS = 0.3
_STATES: dict[type[TaskError], TaskState] = {error: state for state, error in ENDINGS.items()}


class Follower:
    def __init__(self, client: Client, tasks: Mapping[Task, str], view: View) -> None:
        """`tasks` holds the text of each."""
        self._client = client
        self._view = view
        self._tasks = tasks
        self._open = {task.id: task for task in tasks}
        self._ended: dict[str, Outcome] = {}
        self._failed = 0
        self._reviews: list[Review] = []
        self._all_ended = asyncio.Event()

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            followers = [group.create_task(self._follow(task)) for task in self._tasks]
            yield
            for follower in followers:
                follower.cancel()

    async def until_ended(self) -> None:
        with self._view.showing():
            while self._open:
                await self._frame()

    async def until_blocked(self) -> list[Review]:
        """The reviews that hold up every task that is still open, or none once all have ended."""
        with self._view.showing():
            while self._open:
                check_at = time.monotonic() + _REVIEW_CHECK_SECONDS
                while self._open and time.monotonic() < check_at:
                    await self._frame()
                with suppress(Unreachable):  # The roles wait an outage out, and so does their follower.
                    if self._open and await self._blocked():
                        return self._reviews
        return []

    def outcomes(self) -> list[Outcome]:
        """In the order of the tasks. Those that are still open await review."""
        reasons = {review.task_id: review.text for review in self._reviews}
        outcomes = []
        for task, text in self._tasks.items():
            outcome = self._ended.get(task.id) or Outcome(id=task.id, state=TaskState.REVIEW, reason=reasons[task.id])
            outcome.text = text
            outcomes.append(outcome)
        return outcomes

    async def _frame(self) -> None:
        in_review = len(self._open.keys() & {review.task_id for review in self._reviews})
        self._view.draw(ended=len(self._ended), failed=self._failed, in_review=in_review)
        await wait_for_event(self._all_ended, _FRAME_SECONDS)

    async def _blocked(self) -> bool:
        self._reviews = await self._open_reviews()
        if len({review.task_id for review in self._reviews}) < len(self._open):
            return False
        statuses = await asyncio.gather(*(task.status() for task in self._open.values()))
        # Steps that were still running at the first listing may have opened more, or their tasks may have ended.
        self._reviews = await self._open_reviews()
        held_up = {review.task_id for review in self._reviews}
        return all(map(_only_awaits_review, statuses)) and held_up == self._open.keys()

    async def _open_reviews(self) -> list[Review]:
        return [review for review in await self._client.reviews.list() if review.task_id in self._open]

    async def _follow(self, task: Task) -> None:
        async with asyncio.TaskGroup() as group:
            relay = group.create_task(self._relay(task)) if self._view.wants_events else None
            stream = group.create_task(self._relay_chunks(task)) if self._view.wants_chunks else None
            outcome = await _outcome(task)
            if stream:
                stream.cancel()  # The outcome takes the place of what was streamed.
            if relay and outcome.code == "duplicate_id":
                relay.cancel()  # The events are those of the other task, which may never end.
        self._ended[task.id] = outcome
        self._failed += outcome.failed
        del self._open[task.id]
        if not self._open:
            self._all_ended.set()

    async def _relay(self, task: Task) -> None:
        async with aclosing(task.events()) as events:
            async for event in events:
                self._view.on_event(event)

    async def _relay_chunks(self, task: Task) -> None:
        async with aclosing(task.stream()) as chunks:
            async for chunk in chunks:
                self._view.on_chunk(chunk)


async def _outcome(task: Task) -> Outcome:
    try:
        return Outcome(id=task.id, state=TaskState.SUCCEEDED, result=await task.result(files=False))
    except TaskError as error:
        state = _STATES.get(type(error), TaskState.FAILED)
        return Outcome(id=task.id, state=state, code=error.code, step=error.step or "", reason=str(error))


def _only_awaits_review(status: Status) -> bool:
    parents = {step.parent for step in status.steps}
    busy = any(step.state in ("waiting", "running") and step.id not in parents for step in status.steps)
    return status.state == TaskState.PAUSED or (status.state == TaskState.REVIEW and not busy)
