"""What a service can be asked, typed on both sides of the bus."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

Request = TypeVar("Request")
Reply = TypeVar("Reply")

ServiceRole = Literal["tools", "memory"]

UNAVAILABLE = "unavailable"
"""The code of a `ServiceError` that tells the caller to wait and ask again, perhaps of another instance."""


class Caller(Struct, omit_defaults=True):
    """On whose behalf a request is made. A client's own requests have no task."""

    tenant: str = ""
    user: str = ""
    conversation: str = ""
    task_id: str = ""
    step: str = ""
    attempt: int = 0
    agent: str = ""
    priority: int = 0
    traceparent: str = ""


@dataclass(frozen=True)
class Operation(Generic[Request, Reply]):
    """A request may be delivered twice, to one instance or to two, so every operation must bear repeating."""

    role: ServiceRole
    name: str
    request: Any
    """A type that msgspec can decode, as is `reply`."""
    reply: Any


Handler = Callable[[Caller, Request], Awaitable[Reply]]
"""It raises `ServiceError` to refuse, and is cancelled if its caller is."""

Handlers = dict[Operation[Any, Any], Handler[Any, Any]]
