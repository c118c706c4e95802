"""The writes that this instance has begun, which it lets finish before it stops.

A write that is cut off may be half done, and is in doubt. Every call but a read counts as a write here.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from jitney_core.errors import ServiceError
from jitney_core.services.operations import UNAVAILABLE

log = structlog.get_logger()

_REPLY_SECONDS = 2


@dataclass(eq=False)
class _Write:
    request: asyncio.Task[object]
    """It can end before the tool does, if it is cancelled and the tool cannot be stopped."""
    ended: asyncio.Future[None]
    give_up_at: float


class WritesInFlight:
    def __init__(self, recording_seconds: float) -> None:
        """`recording_seconds` is allowed beyond a tool's timeout, for the ledger's commits before and after it."""
        self._recording_seconds = recording_seconds
        self._under_way: set[_Write] = set()
        self._stopping = False

    def begin(self, timeout_seconds: float) -> Callable[[], None]:
        """Return what to call once the write has ended. A stopping instance sends the caller to another."""
        if self._stopping:
            raise ServiceError("The tools service is stopping.", code=UNAVAILABLE)
        loop, request = asyncio.get_running_loop(), asyncio.current_task()
        assert request
        write = _Write(request, loop.create_future(), loop.time() + timeout_seconds + self._recording_seconds)
        self._under_way.add(write)

        def end() -> None:
            self._under_way.remove(write)
            write.ended.set_result(None)

        return end

    async def finish(self) -> None:
        """Begin no more, and wait until each that has begun has ended and been answered, or has run out of time."""
        self._stopping = True
        now = asyncio.get_running_loop().time()
        if writes := [write for write in self._under_way if write.give_up_at > now]:
            seconds = max(write.give_up_at for write in writes) - now
            log.info("waiting for writes to finish", writes=len(writes), at_most_seconds=round(seconds))
            await asyncio.wait([write.ended for write in writes], timeout=seconds)
            await asyncio.wait({write.request for write in writes}, timeout=_REPLY_SECONDS)
