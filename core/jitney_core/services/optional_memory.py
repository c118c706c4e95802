"""Asking memory for what an agent can do without. Any other request waits for as long as its service is away."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

import structlog

from jitney_core.errors import ServiceError

T = TypeVar("T")

_log = structlog.get_logger()

_PATIENCE_SECONDS = 30.0


async def if_memory_answers(asking: Awaitable[T]) -> T | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return await asking
    except (TimeoutError, ServiceError) as error:
        _log.warning("an agent goes on without its memories", reason=str(error) or "the service did not answer")
        return None
