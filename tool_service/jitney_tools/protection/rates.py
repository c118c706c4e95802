"""A rate limit that all instances share.

Time is cut into evenly spaced slots, and one row says which is the first that nobody has reserved. A slot that its
instance is late for goes unused, so a stall is never followed by a burst. Hosts' clocks must agree.
"""

import asyncio
import math
from collections.abc import AsyncIterator

from jitney_core.process import clock
from jitney_core.store import Store, Table
from jitney_tools import rows
from jitney_tools.contract import Rate

_FIRST_FREE = Table("tools", "rates")
_HORIZON_SECONDS = 0.1
"""How far ahead an instance reserves. Further would waste slots on calls that are then cancelled."""
_OVERRUN_SECONDS = 1 + 3 * _HORIZON_SECONDS
"""More than a slow reservation, and the horizon that it reserves, can put the first free slot ahead."""
_LATENESS = 0.02
"""As a share of the period. It is also the share by which any one period can exceed the limit."""


class Slots:
    def __init__(self, store: Store, tool: str) -> None:
        self._store = store
        self._tool = tool
        self._lead_seconds = 0.0
        """How long a reservation has lately taken, if that was long enough to miss its first slot."""

    async def take(self, rate: Rate, wanted: int) -> AsyncIterator[None]:
        """Yield as each of the next few slots begins, which may be none."""
        spacing = rate.seconds / rate.calls
        count = min(wanted, math.ceil(_HORIZON_SECONDS / spacing))
        tolerance = max(rate.seconds * _LATENESS, spacing / 2)

        def reserve(first_free: float) -> float:
            earliest = clock.now() + self._lead_seconds
            if first_free > earliest + spacing + _OVERRUN_SECONDS:  # A lower limit, since raised, left it so far ahead.
                first_free = earliest + spacing
            elif first_free > earliest + _HORIZON_SECONDS:
                return first_free
            return max(first_free, earliest) + count * spacing

        asked_at = clock.now()
        before, after = await rows.update(self._store, _FIRST_FREE, self._tool, 0.0, reserve)
        if after == before:
            await asyncio.sleep(min(after - clock.now() - self._lead_seconds - _HORIZON_SECONDS / 2, 1))
            return
        took_seconds = clock.now() - asked_at
        self._lead_seconds = min(took_seconds, 1) if took_seconds > tolerance else 0.0
        for remaining in range(count, 0, -1):
            slot = after - remaining * spacing
            if (early := slot - clock.now()) > 0:
                await asyncio.sleep(early)
            if clock.now() - slot <= tolerance:
                yield
