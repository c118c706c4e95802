"""Ends the calls that wait on a client once nothing can answer them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jitney_core.errors import JitneyError


class Lifeline:
    def __init__(self) -> None:
        self._holders: set[asyncio.Timeout] = set()
        self._reason = ""
        self._cause: BaseException | None = None

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Interrupt the block with JitneyError if the line is cut. Unlike a race, this costs no task."""
        if not self._reason:
            try:
                async with asyncio.timeout(None) as holder:
                    self._holders.add(holder)
                    yield
                return
            except TimeoutError:
                if not holder.expired():
                    raise
            finally:
                self._holders.discard(holder)
        raise JitneyError(self._reason) from self._cause

    def watch(self, crash: asyncio.Future[BaseException]) -> None:
        crash.add_done_callback(self._crashed)

    def cut(self, reason: str, cause: BaseException | None = None) -> None:
        if not self._reason:
            self._reason, self._cause = reason, cause
            for holder in self._holders:
                holder.reschedule(0)

    def _crashed(self, crash: asyncio.Future[BaseException]) -> None:
        if not crash.cancelled():
            error = crash.result()
            self.cut(str(error) if isinstance(error, JitneyError) else f"Jitney has crashed: {error!r}", error)
