"""A supervisor can do nothing useful without its store, so it waits for it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from jitney_core.errors import Unreachable

T = TypeVar("T")

_log = structlog.get_logger()


async def patiently(operation: Callable[[], Awaitable[T]]) -> T:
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
