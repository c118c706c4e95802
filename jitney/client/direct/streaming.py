"""Following a task's stream: its journal says which workers to watch, and they send the pieces."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from functools import partial
from typing import NamedTuple

from jitney.client.direct.abort import AbortSignal
from jitney.client.direct.stream_view import StreamView
from jitney.client.direct.watches import Watches, WorkerWatch
from jitney.client.transport import Chunk, Event
from jitney_core.crew.watching import RENEW_SECONDS
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks, wait_for_event
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository import TaskRepository

_SILENT_SECONDS = 0.25
"""After this long without an answer, a worker's heartbeats are looked for."""
_PATIENCE_SECONDS = 15.0
"""For a worker that is alive and does not answer."""


class Burst(NamedTuple):
    chunks: list[Chunk]
    seen: int
    """The number of the last event behind them. A reader that reconnects gives it as `resumed_after`."""


class TaskStream:
    def __init__(
        self,
        task_id: str,
        tasks: TaskRepository,
        watches: Watches,
        abort_signal: AbortSignal,
        resumed_after: int,
        secret_fields: Collection[str],
    ) -> None:
        self._task_id = task_id
        self._tasks = tasks
        self._watches = watches
        self._abort_signal = abort_signal
        self._view = StreamView(resumed_after, secret_fields)
        self._watching: dict[str, WorkerWatch] = {}
        self._silent: set[str] = set()
        """The workers that are no longer waited for."""
        self._renew_at = clock.monotonic() + RENEW_SECONDS
        self._changed = asyncio.Event()

    async def follow(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Burst, None]:
        """The abort signal never guards a `yield`, where it would interrupt the caller's own code."""
        view = self._view
        hearing = asyncio.create_task(self._hear(events))
        hearing.add_done_callback(lambda _: self._changed.set())
        try:
            ended = False
            while not ended:
                async with self._abort_signal.guard():
                    is_first = not self._watching
                    await wait_for_event(self._changed, RENEW_SECONDS)
                    self._changed.clear()
                    if hearing.done():
                        hearing.result()  # It raises what stopped it, such as TaskNotFound.
                    ended, reviews = view.ended, view.open_reviews()
                    # What was emitted before a review or the end is shown before it. So is, in the order of the
                    # steps, all that a late reader has missed.
                    in_order = ended or view.has_new_reviews or (is_first and bool(view.workers))
                    if in_order:
                        await self._catch_up()
                    self._tend_watches()
                    await self._learn_secrets()
                    chunks = view.take()
                    if in_order:
                        chunks += view.take_missing_answers() + view.take_reviews(reviews)
                if chunks:
                    yield Burst(chunks, view.seen)
        finally:
            for watch in self._watching.values():
                watch.close()
            await stop_tasks(hearing)

    async def _hear(self, events: AsyncGenerator[Event, None]) -> None:
        async with aclosing(events):
            async for event in events:
                self._view.hear(event)
                self._changed.set()

    def _tend_watches(self) -> None:
        """Collect what has come, watch each new worker, and renew or replace the watches that need it."""
        view, renewing = self._view, clock.monotonic() > self._renew_at
        if renewing:
            self._renew_at = clock.monotonic() + RENEW_SECONDS
        for id, worker in view.workers.items():
            if watch := self._watching.get(id):
                view.receive(id, watch.take())
                if watch.broken:
                    watch.close()
                    view.start_again(id)
                elif renewing and id in view.current_workers:
                    watch.ask()
            if not watch or watch.broken:
                self._watching[id] = WorkerWatch(self._watches, worker, self._task_id, view.tenant, self._changed.set)

    async def _catch_up(self) -> None:
        """Return once each worker has sent all that it has now, or is gone."""
        for watch in self._watching.values():
            watch.ask()
        began_at = looked_at = clock.monotonic()
        workers = self._view.current_workers
        while True:
            self._changed.clear()
            self._tend_watches()
            awaited = {id for id in workers - self._silent if not self._watching[id].is_answered}
            if not awaited:
                break
            if (now := clock.monotonic()) > began_at + _PATIENCE_SECONDS:
                self._silent |= awaited
            elif now >= looked_at + _SILENT_SECONDS:
                with suppress(Unreachable):
                    self._silent |= awaited - await self._watches.present_since(looked_at)
                looked_at = clock.monotonic()
            else:
                await wait_for_event(self._changed, _SILENT_SECONDS)
        self._changed.set()  # An event may have come meanwhile.

    async def _learn_secrets(self) -> None:
        """Events on the bus come without their secrets, which only the store has."""
        view = self._view
        while view.needs_secrets:
            seen = view.seen
            journal = await retry_until_reachable(partial(self._tasks.journal, self._task_id))
            view.secrets |= {secret for event in journal for secret in event.secrets}
            view.secrets_known_to = len(journal)
            if len(journal) < seen:
                return  # The task has expired or the store was restored, so the pieces cannot be shown.
