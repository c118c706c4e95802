"""Blocking code as a try at a call."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from jitney_core.values.functions import in_thread

T = TypeVar("T")


async def see_through(work: Callable[[], T], name: str, interrupt: Callable[[], object] = lambda: None) -> T:
    """Outlast one cancellation: a thread cannot be stopped, and how it ends may settle a write."""
    thread = in_thread(work, name)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        interrupt()
        return await thread
