"""Answering callers and ending background tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any


class Tasks:
    """Background tasks that come and go, and are stopped together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def stop(self) -> None:
        await stop(*self._running)


def settle(future: asyncio.Future[None], error: BaseException | None = None) -> None:
    """Answer a caller, unless it has stopped waiting."""
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(None)


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait for them to end."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
