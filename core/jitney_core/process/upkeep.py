"""Periodic work and retries, which go on through an outage of the bus or the store."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

import structlog

from jitney_core.errors import ServiceError, Unreachable

T = TypeVar("T")
Chore = Callable[[], Awaitable[bool | None]]
"""One round of periodic work. It returns True if it has left a backlog."""

_BACKLOG_PAUSE_SECONDS = 0.01

_log = structlog.get_logger()


async def repeat(seconds: float, *chores: Chore, after_seconds: float = 0) -> None:
    """Run the chores in order until cancelled. The pause between rounds is cut short while one has a backlog."""
    if after_seconds:
        await asyncio.sleep(after_seconds)
    while True:
        backlogs = [await run_chore(chore) for chore in chores]
        await asyncio.sleep(_BACKLOG_PAUSE_SECONDS if any(backlogs) else seconds)


async def run_chore(chore: Chore) -> bool:
    """No request depends on a chore, so its failure is only logged."""
    try:
        return await chore() is True
    except (Unreachable, ServiceError) as error:  # The requests that meet an outage report it.
        _log.debug("upkeep put off", reason=str(error))
    except Exception:
        _log.exception("upkeep failed")
    return False


def backoff(seconds: float, longest_seconds: float) -> Iterator[float]:
    """The pauses between tries, each twice as long as the last."""
    while True:
        yield seconds
        seconds = min(2 * seconds, longest_seconds)


async def wait_until(holds: Callable[[], Awaitable[bool]]) -> None:
    """For a condition that another process brings about, and that nobody announces."""
    pauses = backoff(0.02, 1.0)
    while not await holds():
        await asyncio.sleep(next(pauses))


async def retry_until_reachable(operation: Callable[[], Awaitable[T]]) -> T:
    """For work that can do nothing useful without the bus or the store, and so waits for as long as an outage lasts."""
    pauses, failed = backoff(0.05, 1.0), False
    while True:
        try:
            result = await operation()
        except Unreachable as error:
            if not failed:
                _log.warning("waiting out an outage", reason=str(error))
            failed = True
            await asyncio.sleep(next(pauses))
        else:
            if failed:
                _log.info("the outage is over")
            return result
