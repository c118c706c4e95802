"""Waiting for supervisors to catch up with the bus."""

import asyncio
import time

from jitney.client.direct import open_back_ends
from jitney.client.direct.backlog import ends_of, unread_of
from jitney_core.settings import Settings

_LOOK_SECONDS = 0.02
_STALL_SECONDS = 10.0


async def until_read(settings: Settings) -> None:
    """Return once all that is on the bus now has been decided, or reading has stalled, as at the limit of tasks."""
    async with open_back_ends(settings) as (bus, store):
        ends = await ends_of(bus)
        before, progress_at = None, time.monotonic()
        while ends and time.monotonic() - progress_at < _STALL_SECONDS:
            unread = await unread_of(ends, bus, store)
            if not unread:
                return
            if unread != before:
                before, progress_at = unread, time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS)
