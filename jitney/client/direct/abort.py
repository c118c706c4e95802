"""Ends the calls that wait on a client once nothing can answer them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jitney_core.errors import JitneyError


class AbortSignal:
    def __init__(self) -> None:
        self._timeouts: set[asyncio.Timeout] = set()
        self._reason = ""
        self._cause: BaseException | None = None

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Interrupt the block with JitneyError on `abort`. A timeout does that without the cost of another task."""
        if not self._reason:
            try:
                async with asyncio.timeout(None) as timeout:
                    self._timeouts.add(timeout)
                    yield
                return
            except TimeoutError:
                if not timeout.expired():
                    raise
            finally:
                self._timeouts.discard(timeout)
        raise JitneyError(self._reason) from self._cause

    def watch(self, crash: asyncio.Future[BaseException]) -> None:
        crash.add_done_callback(self._crashed)

    def abort(self, reason: str, cause: BaseException | None = None) -> None:
        if not self._reason:
            self._reason, self._cause = reason, cause
            for timeout in self._timeouts:
                timeout.reschedule(0)

    def _crashed(self, crash: asyncio.Future[BaseException]) -> None:
        if not crash.cancelled():
            error = crash.result()
            self.abort(str(error) if isinstance(error, JitneyError) else f"Jitney has crashed: {error!r}", error)
