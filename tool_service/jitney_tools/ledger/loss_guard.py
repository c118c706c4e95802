"""The tool service looks for lost data by itself, so that no write depends on a supervisor having noticed."""

import asyncio

import structlog

from jitney_core.bus import Bus
from jitney_core.crew.losses import Loss
from jitney_core.crew.write_log import Notice, WriteLog
from jitney_core.errors import Unreachable
from jitney_core.process.upkeep import repeat
from jitney_core.store import Store

_log = structlog.get_logger()

_CONFIRM_SECONDS = 10.0


class LossGuard:
    def __init__(self, bus: Bus, store: Store, interval_seconds: float) -> None:
        self.write_log = WriteLog(bus, store)
        self._interval_seconds = interval_seconds
        self._loss: Loss | None = None
        """As last seen. It only saves a halted service from recording starts that it would have to undo."""

    async def watch(self) -> None:
        try:
            await repeat(self._interval_seconds, self._audit)
        finally:
            await self.write_log.close()

    async def refuse_while_halted(self) -> None:
        """To a caller, a halt is an outage of the store: it sends its call again until that is over."""
        if self._loss and self._note(await self.write_log.losses.current()):
            raise Unreachable(str(self._loss))

    async def confirm(self, notice: Notice) -> bool:
        """Whether the write may run. It does not wait out an outage, since the write's entries are held meanwhile."""
        try:
            async with asyncio.timeout(_CONFIRM_SECONDS):
                if await self.write_log.confirm(notice):
                    return True
        except TimeoutError:
            raise Unreachable("The bus did not confirm the start of a write in time.") from None
        self._note(await self.write_log.losses.current())
        return False

    async def _audit(self) -> None:
        self._note(await self.write_log.audit())

    def _note(self, loss: Loss | None) -> Loss | None:
        if loss and loss != self._loss:
            _log.error("writes are halted", loss=loss.name, reason=str(loss))
        self._loss = loss
        return loss
