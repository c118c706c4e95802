"""Waiting for a condition, in place of sleeping and hoping."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any


async def until(condition: Callable[[], Any], timeout: float = 30) -> Any:
    """Call a sync or async function until it returns something truthy, and return that."""
    __tracebackhide__ = True
    last = "it never returned"
    pause_seconds = 0.005
    try:
        async with asyncio.timeout(timeout) as limit:
            while True:
                value = condition()
                if inspect.isawaitable(value):
                    value = await value
                if value:
                    return value
                last = f"it last returned {value!r}"
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(pause_seconds * 1.5, 0.1)
    except TimeoutError:
        if not limit.expired():
            raise  # The condition's own error.
    raise AssertionError(f"Still not true after {timeout:g} s ({last}): {_describe(condition)}")


def _describe(condition: Callable[[], Any]) -> str:
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
