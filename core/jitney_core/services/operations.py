"""What a service can be asked, typed on both sides of the bus."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct, field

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
    call_id: str = ""
    """The same for a repeat or a replay of one call, and unique in its task."""
    degraded: tuple[int, ...] = ()
    """The levels of degradation that hold."""
    has_secrets: bool = field(default=False, name="discreet")
    """There may be secrets, so the text of an exception is not logged. The name on the wire is as released."""
    shadow: bool = False
    """In a shadow run, only tools that read are run, and the others give a placeholder result."""
    earlier_tasks: tuple[str, ...] = ()
    """Those that the task retries, oldest first. It shares their writes."""
    app: str = ""
    """The app whose code or plan makes the request. A bare name means that app's tool, if it has one."""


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


class Requester(Protocol):
    async def request(self, operation: Operation[Request, Reply], request: Request, caller: Caller) -> Reply: ...


OFFERS: Operation[None, list[str]] = Operation("tools", "offers", None, list[str])
"""The names of the tools that an instance has."""


@cache
def decoder_of(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)
