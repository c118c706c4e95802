"""What the built-in agents need of a worker's context."""

import asyncio
from collections.abc import Awaitable
from typing import Any, Protocol, TypeVar

import structlog

from jitney_core.errors import ServiceError
from jitney_core.services.memory_facade import AgentMemory

T = TypeVar("T")

_log = structlog.get_logger()

_MEMORY_SECONDS = 30.0


class TaskFacts(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def conversation(self) -> str: ...


class Context(Protocol):
    @property
    def task(self) -> TaskFacts: ...
    @property
    def memory(self) -> AgentMemory: ...
    def model(self, prompt: str, *, output: object, model: str) -> Awaitable[Any]: ...
    def ask(self, question: str, *, returns: object) -> Awaitable[Any]: ...


async def if_memory_answers(asking: Awaitable[T]) -> T | None:
    """A worker waits for a service as long as it is away. Planning can do without this one."""
    try:
        async with asyncio.timeout(_MEMORY_SECONDS):
            return await asking
    except (TimeoutError, ServiceError) as error:
        _log.warning("planning without memory", reason=str(error) or "it did not answer")
        return None
