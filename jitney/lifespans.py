"""Users' code that runs around the life of a process."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from jitney.client import Client
from jitney_core.errors import DefinitionError


class Lifespan:
    """A generator, sync or async, or a function that returns a context manager."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._label = f"Lifespan {getattr(function, '__name__', function)!r}"
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise self._does_not_yield()
        parameters = inspect.signature(function).parameters.values()
        needed = [it for it in parameters if it.default is it.empty and it.kind <= it.POSITIONAL_OR_KEYWORD]
        if len(needed) > 1:
            raise DefinitionError(f"{self._label} takes {len(needed)} arguments. It may take one: the client.")
        self._takes_client = bool(needed)
        self._function = function
        if inspect.isasyncgenfunction(function):
            self._function = asynccontextmanager(function)
        elif inspect.isgeneratorfunction(function):
            self._function = contextmanager(function)

    async def enter(self, stack: AsyncExitStack, client: Client) -> None:
        """What follows the `yield` runs however the stack ends: it neither sees an error nor can swallow one."""
        manager = self._function(client) if self._takes_client else self._function()
        own = AsyncExitStack()
        if isinstance(manager, AbstractAsyncContextManager):
            await own.enter_async_context(manager)
        elif hasattr(manager, "__enter__"):
            own.enter_context(manager)
        else:
            raise self._does_not_yield()
        stack.push_async_callback(own.aclose)

    def _does_not_yield(self) -> DefinitionError:
        return DefinitionError(f"{self._label} never yields. Put `yield` between what opens and what closes.")
