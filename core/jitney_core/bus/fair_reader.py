"""What a reader does alike on every back end: wait for records, and be fair to its lanes."""

import asyncio
from abc import ABC, abstractmethod

from jitney_core.bus.contract import Lane, Record


class FairReader(ABC):
    """Lanes share each read's limit and take turns, so a backlog in one hides no other.

    Nothing is awaited once records have been taken, which is why a cancelled `read` loses none.
    """

    def __init__(self) -> None:
        self._unread: dict[Lane, None] = {}
        """The lanes that may hold records, in the order of their turns."""
        self._waiter: asyncio.Future[None] | None = None

    def claim(self, lane: Lane, key: bytes) -> None:  # noqa: B027
        """Unless a back end does better, they come like any others."""

    async def read(self, limit: int, timeout_seconds: float) -> list[Record]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout_seconds
        if self._unread or timeout_seconds <= 0:
            await asyncio.sleep(0)  # A caller that works through a backlog must not starve the loop.
        while not (records := self._take(limit)) and (left := deadline - loop.time()) > 0:
            self._waiter = loop.create_future()
            timer = loop.call_later(min(max(left, 0.001), 60), self._wake)  # uvloop's timers count whole milliseconds.
            try:
                await self._waiter
            finally:
                timer.cancel()
        return records

    def _notice(self, lane: Lane) -> None:
        self._unread[lane] = None
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _take(self, limit: int) -> list[Record]:
        records: list[Record] = []
        while self._unread and len(records) < limit:
            lane = next(iter(self._unread))
            taken, more = self._take_from(lane, max(1, (limit - len(records)) // len(self._unread)))
            records += taken
            del self._unread[lane]
            if more:
                self._unread[lane] = None
        return records

    @abstractmethod
    def _take_from(self, lane: Lane, limit: int) -> tuple[list[Record], bool]:
        """The lane's next records, and whether it may hold more."""
