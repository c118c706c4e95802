"""A rate limit that all instances share.

A slot that its instance is late for goes unused, so a stall is never followed by a burst.
"""

import asyncio
import math
from collections.abc import AsyncIterator

from jitney_core.process import clock
from jitney_core.process.countdowns import Countdowns
from jitney_core.store import Store, Table, rows
from jitney_tools.contracts.contract import Rate

_FIRST_FREE = Table("tools", "rates")
_HORIZON_SECONDS = 0.1
"""How far ahead an instance reserves. Further would waste slots on calls that are then cancelled."""
_LATENESS = 0.02
"""As a share of the period. It is also the share by which any one period can exceed the limit."""


class RateLimiter:
    def __init__(self, store: Store, tool: str) -> None:
        self._store = store
        self._tool = tool
        self._countdowns = Countdowns()
        self._lead_seconds = 0.0
        """How long a reservation has lately taken, if that was long enough to miss its first slot."""

    async def take(self, rate: Rate, wanted: int) -> AsyncIterator[None]:
        """Yield as each of the next few slots begins, which may be none."""
        spacing = rate.seconds / rate.calls
        count = min(wanted, math.ceil(_HORIZON_SECONDS / spacing))
        tolerance = max(rate.seconds * _LATENESS, spacing / 2)

        asked_at, lead = clock.monotonic(), self._lead_seconds
        reserved, after = await rows.reserve_slots(
            self._store,
            _FIRST_FREE,
            self._tool,
            spacing,
            self._countdowns,
            count=count,
            lead_seconds=lead,
            horizon_seconds=_HORIZON_SECONDS,
        )
        if not reserved:
            await asyncio.sleep(min(after - clock.steady() - self._lead_seconds - _HORIZON_SECONDS / 2, 1))
            return
        took_seconds = clock.monotonic() - asked_at
        self._lead_seconds = min(took_seconds, 1) if took_seconds > tolerance else 0.0
        for remaining in range(count, 0, -1):
            slot = after - remaining * spacing
            if (early := slot - clock.steady()) > 0:
                await asyncio.sleep(early)
            if clock.steady() - slot <= tolerance:
                yield
