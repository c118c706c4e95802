"""Work that runs beside its owner, and whose crash is never silent."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    """Keeps tasks alive, and remembers the first that fails so that the process can stop with its error."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self.crash: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self.crash.done():
            self.crash.set_result(error)

    async def close(self) -> None:
        await stop_tasks(*self._tasks)


async def stop_tasks(*tasks: "asyncio.Future[Any]") -> None:
    """Cancel tasks and give them a moment to unwind. One that ignores the cancel is left behind."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=2)
