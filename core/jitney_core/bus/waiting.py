"""Small ways to wait that both back ends need."""

import asyncio
from typing import Any


class Bell:
    """Wakes one waiter. Unlike an event under `asyncio.timeout`, it raises nothing and costs one future a wait."""

    def __init__(self) -> None:
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, timeout_seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(timeout_seconds, self.ring)
        try:
            await self._waiter
        finally:
            timer.cancel()


class Shares:
    """The partitions that a member was last given. A slow listener hears only of the latest sharing-out."""

    def __init__(self) -> None:
        self._partitions: frozenset[int] = frozenset()
        self._news = asyncio.Event()

    def announce(self, partitions: frozenset[int]) -> None:
        self._partitions = partitions
        self._news.set()

    async def changed(self) -> frozenset[int]:
        await self._news.wait()
        self._news.clear()
        return self._partitions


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
