"""Work that goes on through an outage of the bus or the store."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from jitney_core.errors import ServiceError, Unreachable

T = TypeVar("T")
Chore = Callable[[], Awaitable[None]]

_log = structlog.get_logger()


async def repeat(seconds: float, *chores: Chore) -> None:
    while True:
        for chore in chores:
            await attempt(chore)
        await asyncio.sleep(seconds)


async def attempt(chore: Chore) -> None:
    """No request depends on a chore, so its failure is only logged."""
    try:
        await chore()
    except (Unreachable, ServiceError) as error:  # The requests that meet an outage report it.
        _log.debug("upkeep put off", reason=str(error))
    except Exception:
        _log.exception("upkeep failed")


async def retry_until_reachable(operation: Callable[[], Awaitable[T]]) -> T:
    """For work that can do nothing useful without the bus or the store, and so waits for as long as an outage lasts."""
    pause_seconds = 0.0
    while True:
        try:
            result = await operation()
        except Unreachable as error:
            if not pause_seconds:
                _log.warning("waiting out an outage", reason=str(error))
            pause_seconds = min(1.0, 2 * pause_seconds or 0.05)
            await asyncio.sleep(pause_seconds)
        else:
            if pause_seconds:
                _log.info("the outage is over")
            return result
