"""What the built-in agents need of a worker's context."""

from collections.abc import Awaitable
from typing import Any, Protocol

from jitney_core.services.memory_facade import AgentMemory


class TaskFacts(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def conversation(self) -> str: ...


class WorkerContext(Protocol):
    @property
    def task(self) -> TaskFacts: ...
    @property
    def memory(self) -> AgentMemory: ...
    def model(self, prompt: str, *, output: object, model: str) -> Awaitable[Any]: ...
    def ask(self, question: str, *, returns: object, to: str = ...) -> Awaitable[Any]: ...
