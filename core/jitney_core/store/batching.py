"""Calls that wait at the same time go to the store together. A call that finds it idle does not wait."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Generic, TypeVar

from jitney_core.errors import Unreachable
from jitney_core.process.background import settle

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Batcher(Generic[Request, Reply]):
    """Runs one batch at a time, in order of arrival. `run` gives one reply for each request."""

    def __init__(self, run: Callable[[list[Request]], Awaitable[list[Reply]]]) -> None:
        self._run = run
        self._waiting: list[tuple[Sequence[Request], asyncio.Future[list[Reply]]]] = []
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    async def submit(self, requests: Sequence[Request]) -> list[Reply]:
        if self._closed:
            raise Unreachable("The store has been closed.")
        if not requests:
            return []
        replies: asyncio.Future[list[Reply]] = asyncio.get_running_loop().create_future()
        self._waiting.append((requests, replies))
        if self._task is None or self._task.done():
            # A task of its own, so that a cancelled caller cannot break off a batch that others share.
            self._task = asyncio.create_task(self._drain())
        return await replies

    async def close(self) -> None:
        """Finish what was submitted, and take no more."""
        self._closed = True
        if self._task is not None:
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                replies = iter(await self._run([request for requests, _ in batch for request in requests]))
            except Exception as error:
                if isinstance(error, Unreachable):
                    # Those who came since would otherwise sit through a second timeout.
                    batch, self._waiting = batch + self._waiting, []
                for _, future in batch:
                    settle(future, error)
            else:
                for requests, future in batch:
                    settle(future, list(islice(replies, len(requests))))
