"""Starting and stopping background tasks, so that a crash in one is never silent."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import structlog

T = TypeVar("T")


class Background:
    """Keeps tasks alive, and remembers the first that fails so that the process can stop with its error."""

    def __init__(self, *, log_failures: bool = False) -> None:
        """An owner that does not watch `crash` must set `log_failures`."""
        self._log_failures = log_failures
        self._tasks: set[asyncio.Task[Any]] = set()
        self.crash: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            if self._log_failures:
                structlog.get_logger().error("A background task failed.", exc_info=error)
            if not self.crash.done():
                self.crash.set_result(error)

    async def close(self) -> None:
        await stop_tasks(*self._tasks)


async def stop_tasks(*tasks: "asyncio.Future[Any]") -> None:
    """Cancel tasks and give them a moment to unwind. One that ignores the cancel is left behind."""
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=2)


async def wait_for_event(event: asyncio.Event, timeout_seconds: float | None) -> None:
    """Return when the event is set or the time is up. Before Python 3.12, `asyncio.wait_for` can swallow a cancel."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()


def settle(future: asyncio.Future[Any], outcome: object = None) -> None:
    """Give a caller its result, or raise an exception in it, unless it has stopped waiting."""
    if future.done():
        return
    if isinstance(outcome, BaseException):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
