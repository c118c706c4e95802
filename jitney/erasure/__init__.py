"""Carrying out the orders to erase a user or a tenant.

It runs beside the supervisor that owns partition 0, and works on the store itself. So an erasure finishes even if no
worker, tool service or memory service is running. Each step may be repeated, and after a crash all of them are.
"""

import asyncio
from collections.abc import Callable
from functools import partial

import structlog

from jitney_core.bus import Bus
from jitney_core.crew.erasures import Erasures
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import repeat, retry_until_reachable
from jitney_core.settings import Settings
from jitney_core.store import Store

_log = structlog.get_logger()

_LOOK_SECONDS = 1.0
_EXPIRY_SECONDS = 60.0
_RETRY_SECONDS = 10.0
_AT_ONCE = 8


class Eraser:
    def __init__(self, bus: Bus, store: Store, settings: Settings, is_in_charge: Callable[[], bool]) -> None:
        self._bus = bus
        self._store = store
        self._settings = settings
        self._is_in_charge = is_in_charge
        self._erasures = Erasures(store)
        self._running: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        try:
            await asyncio.gather(repeat(_LOOK_SECONDS, self._take_orders), repeat(_EXPIRY_SECONDS, self._expire))
        finally:
            await stop_tasks(*self._running.values())

    async def _take_orders(self) -> None:
        orders = await self._erasures.unfinished() if self._is_in_charge() else {}
        for id in [id for id, work in self._running.items() if id not in orders or work.done()]:
            await stop_tasks(self._running.pop(id))
        for id in orders:
            if id not in self._running and len(self._running) < _AT_ONCE:
                self._running[id] = asyncio.create_task(self._carry_out(id))

    async def _carry_out(self, id: str) -> None:
        from jitney.erasure.procedure import carry_out  # It loads parts of every service.

        try:
            await retry_until_reachable(partial(carry_out, id, self._bus, self._store, self._settings))
        except Exception:
            _log.exception("an erasure failed, and will be tried again", erasure=id)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _expire(self) -> bool:
        return self._is_in_charge() and await self._erasures.expire(clock.now() - self._settings.retention_seconds)
