"""`client.memory` and `ctx.memory`.

An agent's calls are replayed by matching their requests, so nothing here puts a clock or a random value in one.
"""

import reprlib
from collections.abc import Awaitable, Mapping
from datetime import UTC, date, datetime
from typing import Protocol

from jitney_core.errors import InputError
from jitney_core.services.memory import (
    FORGET,
    READ_WORKING,
    RECALL,
    REMEMBER,
    UPDATE_WORKING,
    Forget,
    Hit,
    ReadWorking,
    Recall,
    Recalled,
    Remember,
    UpdateWorking,
)
from jitney_core.services.operations import Operation, Reply, Request
from jitney_core.values import Json, to_json

Moment = datetime | date | str | float
"""Text is ISO 8601, and a number is seconds since 1970. Without a zone, it is taken as UTC."""


class Ask(Protocol):
    def __call__(self, operation: Operation[Request, Reply], request: Request, /) -> Awaitable[Reply]: ...


class Hits(list[Hit]):
    """What a recall found, best first."""

    degraded = False
    """Some or all memories could be searched only by keyword."""


class Memory:
    """Long-term memory, for any tenant."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def remember(
        self,
        text: str,
        *,
        tenant: str | None = None,
        scope: str = "",
        key: str | None = None,
        source: str = "",
        at: Moment | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> str:
        """Store a text durably and return its id. It supersedes what the scope held under the same `key`."""
        return await self._ask(REMEMBER, Remember(text, tenant, scope, key, source, _in_utc(at), _as_json(metadata)))

    async def recall(
        self,
        query: str,
        *,
        tenant: str | None = None,
        scope: str | None = None,
        where: Mapping[str, object] | None = None,
        k: int = 10,
    ) -> Hits:
        """The tenant's `k` best matches among those whose metadata fits `where`. With no `scope`, from any scope."""
        return _hits(await self._ask(RECALL, Recall(query, tenant, scope, _as_json(where), k)))

    async def forget(self, id: str | None = None, *, tenant: str | None = None, scope: str | None = None) -> int:
        """Erase one memory, a scope or a whole tenant, and return how many memories went."""
        return await self._ask(FORGET, Forget(id, tenant, scope))


class AgentMemory:
    """The long-term memory of the task's tenant, and the task's `working` memory."""

    def __init__(self, ask: Ask) -> None:
        self._memory = Memory(ask)
        self.working = WorkingMemory(ask)

    async def remember(
        self,
        text: str,
        *,
        scope: str = "",
        key: str | None = None,
        source: str = "",
        at: Moment | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> str:
        """Store a text durably and return its id. It supersedes what the scope held under the same `key`."""
        return await self._memory.remember(text, scope=scope, key=key, source=source, at=at, metadata=metadata)

    async def recall(
        self, query: str, *, scope: str | None = None, where: Mapping[str, object] | None = None, k: int = 10
    ) -> Hits:
        """The `k` best matches among those whose metadata fits `where`. With no `scope`, from any scope."""
        return await self._memory.recall(query, scope=scope, where=where, k=k)

    async def forget(self, id: str | None = None, *, scope: str | None = None) -> int:
        """Erase one memory or a scope, and return how many memories went."""
        return await self._memory.forget(id, scope=scope)


class WorkingMemory:
    """JSON values shared by the steps of one task. Each update is atomic, and a resumed step does not repeat it."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def get(self, key: str, default: Json = None) -> Json:
        return (await self._ask(READ_WORKING, ReadWorking(key))).get(key, default)

    async def items(self) -> list[tuple[str, Json]]:
        """Every key with its value, sorted by key."""
        return sorted((await self._ask(READ_WORKING, ReadWorking())).items())

    async def set(self, key: str, value: object) -> None:
        await self._ask(UPDATE_WORKING, UpdateWorking("set", key, to_json(value)))

    async def delete(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return bool(await self._ask(UPDATE_WORKING, UpdateWorking("delete", key)))

    async def add(self, key: str, amount: float = 1) -> Json:
        """Add to a number, which starts at 0, and return the sum."""
        return await self._ask(UPDATE_WORKING, UpdateWorking("add", key, to_json(amount)))

    async def append(self, key: str, value: object) -> int:
        """Add to the end of a list, which starts empty, and return its length."""
        return int(await self._ask(UPDATE_WORKING, UpdateWorking("append", key, to_json(value))))

    async def setdefault(self, key: str, value: object) -> Json:
        """Set a key unless it is set, and return its value. Of steps that race, all get the winner's."""
        return await self._ask(UPDATE_WORKING, UpdateWorking("setdefault", key, to_json(value)))


def _hits(reply: Recalled) -> Hits:
    hits = Hits(reply.hits)
    hits.degraded = reply.degraded
    return hits


def _as_json(mapping: Mapping[str, object] | None) -> Json:
    if mapping is None:
        return {}
    return to_json(dict(mapping) if isinstance(mapping, Mapping) else mapping)


def _in_utc(at: Moment | None) -> datetime | None:
    if at is None:
        return None
    try:
        if isinstance(at, date | str):
            moment = datetime.fromisoformat(at if isinstance(at, str) else at.isoformat())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return datetime.fromtimestamp(at, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        raise InputError(
            f"`at` is {reprlib.repr(at)}. Give a datetime, a date, ISO 8601 text, or seconds since 1970."
        ) from None
