"""`client.memory` and `ctx.memory`.

An agent's calls are replayed by matching their requests, so nothing here puts a clock or a random value in one.
"""

import asyncio
import reprlib
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Protocol, TypeVar

import structlog

from jitney_core.errors import InputError, ServiceError
from jitney_core.services import citations
from jitney_core.services import memory as api
from jitney_core.services.memory import CONTEXT_TOKENS, Conversation, Finding, Hit, Kind, Remember, Stored
from jitney_core.services.operations import Operation, Reply, Request
from jitney_core.values import Json, to_json

T = TypeVar("T")

_log = structlog.get_logger()

_BATCH = 50
OPTIONAL_TIMEOUT_SECONDS = 30.0

Moment = datetime | date | str | float
"""Text is ISO 8601, and a number is seconds since 1970. Without a zone, it is taken as UTC."""


class Ask(Protocol):
    def __call__(self, operation: Operation[Request, Reply], request: Request, /) -> Awaitable[Reply]: ...


class Hits(list[Hit]):
    """What a recall found, best first."""

    degraded = False
    """Part of the search was down, so better matches may exist."""


class Memory:
    """Long-term and conversation memory, for any tenant."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def remember(
        self,
        text: str,
        *,
        tenant: str | None = None,
        scope: str | None = None,
        key: str | None = None,
        source: str | None = None,
        at: Moment | None = None,
        metadata: Mapping[str, object] | None = None,
        kind: Kind | None = None,
        confidence: float | None = None,
    ) -> str:
        """Store a text durably and return its id. It supersedes what the scope held under the same `key`."""
        scope, source = ("" if name is None else name for name in (scope, source))
        request = Remember(text, tenant, scope, key, source, in_utc(at), _as_json(metadata), kind, confidence)
        return await self._ask(api.REMEMBER, request)

    async def recall(
        self,
        query: str,
        *,
        tenant: str | None = None,
        scope: str | None = None,
        where: Mapping[str, object] | None = None,
        k: int = 10,
        kind: Kind | None = None,
        rewrites: list[str] | None = None,
        corroborated: int | None = None,
    ) -> Hits:
        """The tenant's `k` best matches among those whose metadata fits `where`. With no `scope`, from any scope.

        With `corroborated`, only what that many independent sources support, with who agrees and what contradicts it.
        """
        request = api.Recall(query, tenant, scope, _as_json(where), k, kind, rewrites or [], corroborated)
        reply = await self._ask(api.RECALL, request)
        hits = Hits(reply.hits)
        hits.degraded = reply.degraded
        return hits

    async def forget(self, id: str | None = None, *, tenant: str | None = None, scope: str | None = None) -> int:
        """Erase one memory, a scope or a whole tenant, and return how many memories and conversations went."""
        return await self._ask(api.FORGET, api.Forget(id, tenant, scope))

    async def reinforce(self, id: str, *, helped: bool, tenant: str | None = None) -> float | None:
        """Raise or lower a memory's confidence and return it, or None if there is no such memory."""
        return await self._ask(api.REINFORCE, api.Reinforce(id, helped, tenant))

    async def conversation(
        self, id: str, *, tenant: str | None = None, user: str | None = None, tokens: int = CONTEXT_TOKENS
    ) -> Conversation:
        """What the ended tasks of a conversation said and were told, within `tokens`.

        Users who chose the same id have a conversation each. Without `user`, this reads the one that began first.
        """
        return await self._ask(api.READ_CONVERSATION, api.ReadConversation(id, tenant, tokens, user))

    async def invented_sources(
        self, *, tenant: str | None = None, user: str | None = None
    ) -> list[citations.InventedSource]:
        """The names that failed a check of citations, or were forbidden. With `user`, those that concern that user."""
        return await self._ask(citations.LIST_INVENTED, citations.ListInvented(tenant, user))

    async def forbid_source(self, name: str, *, tenant: str | None = None, user: str | None = None) -> None:
        """Have prompts forbid a source, and checks refuse it, until it is allowed or a client adds it to memory."""
        await self._ask(citations.FORBID, citations.NameSource(name, tenant, user))

    async def allow_source(self, name: str, *, tenant: str | None = None, user: str | None = None) -> int:
        """Take a name off the list, for every user unless one is named, and return how many entries went."""
        return await self._ask(citations.ALLOW, citations.NameSource(name, tenant, user))


class Curator:
    """Long-term memory in bulk, as `jitney memory` needs it."""

    def __init__(self, memory: Memory) -> None:
        self._ask = memory._ask

    async def remember_all(self, memories: Sequence[Remember]) -> AsyncIterator[list[str]]:
        """Store them in order, and yield the ids of each batch once it is durable."""
        for start in range(0, len(memories), _BATCH):
            yield await self._ask(api.REMEMBER_ALL, api.RememberAll(list(memories[start : start + _BATCH])))

    async def everything(self, tenant: str | None, scope: str | None) -> list[Stored]:
        """In the order of writing, history included."""
        memories: list[Stored] = []
        after = None
        while True:
            page = await self._ask(api.BROWSE, api.Browse(tenant, scope, after))
            memories += page.memories
            if (after := page.after) is None:
                return sorted(memories, key=lambda memory: memory.number)

    async def audit(self, tenant: str | None, scope: str | None) -> list[Finding]:
        return await self._ask(api.AUDIT, api.Audit(tenant, scope))


class AgentMemory:
    """The long-term memory of the task's tenant and user, and the task's `working` memory and `conversation`."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._memory = Memory(ask)
        self.working = WorkingMemory(ask)

    async def remember(
        self,
        text: str,
        *,
        scope: str | None = None,
        key: str | None = None,
        source: str | None = None,
        at: Moment | None = None,
        metadata: Mapping[str, object] | None = None,
        kind: Kind | None = None,
        confidence: float | None = None,
    ) -> str:
        """Store a text durably and return its id. It supersedes what the scope held under the same `key`.

        With no `scope`, it belongs to the task's user, if there is one. Name a scope to share it with the tenant.
        """
        return await self._memory.remember(
            text, scope=scope, key=key, source=source, at=at, metadata=metadata, kind=kind, confidence=confidence
        )

    async def recall(
        self,
        query: str,
        *,
        scope: str | None = None,
        where: Mapping[str, object] | None = None,
        k: int = 10,
        kind: Kind | None = None,
        rewrites: list[str] | None = None,
        corroborated: int | None = None,
    ) -> Hits:
        """The `k` best matches among those whose metadata fits `where`. No other user's memory is among them."""
        return await self._memory.recall(
            query, scope=scope, where=where, k=k, kind=kind, rewrites=rewrites, corroborated=corroborated
        )

    async def forget(self, id: str | None = None, *, scope: str | None = None) -> int:
        """Erase one memory or a scope, and return how many memories and conversations went."""
        return await self._memory.forget(id, scope=scope)

    async def reinforce(self, id: str, *, helped: bool) -> float | None:
        """Raise or lower a memory's confidence and return it, or None if there is no such memory."""
        return await self._memory.reinforce(id, helped=helped)

    async def conversation(self, *, tokens: int = CONTEXT_TOKENS) -> Conversation:
        """The earlier tasks of this task's conversation, within `tokens`. It is empty for a task that has none."""
        return await self._ask(api.READ_CONVERSATION, api.ReadConversation(tokens=tokens))


class CitationCheck:
    """The check of what a model cites, as model agents and the reflector need it."""

    def __init__(self, memory: AgentMemory) -> None:
        self._ask = memory._ask

    async def forbidden(self) -> list[str]:
        """For a prompt, which can do without them, since the check comes afterwards."""
        return await if_memory_answers(self._ask(citations.FOR_PROMPT, None)) or []

    async def check(self, names: Sequence[str]) -> citations.CheckedCitations:
        """Names past the limit are not looked up, and so are unknown."""
        checked = await self._ask(citations.CHECK, citations.CheckCitations(_within_limits(names)))
        checked.unknown += names[citations.CHECKED_AT_ONCE :]
        return checked

    async def judge(self, names: Sequence[str], *, accepted: bool) -> None:
        """Pass on what a reviewer made of unknown names."""
        if names:
            await self._ask(citations.JUDGE, citations.JudgeCitations(_within_limits(names), accepted))


def _within_limits(names: Sequence[str]) -> list[str]:
    return [name[: api.SOURCE_CHARACTERS] for name in names[: citations.CHECKED_AT_ONCE]]


class WorkingMemory:
    """JSON values shared by the steps of one task. Each update is atomic, and a resumed step does not repeat it."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def get(self, key: str, default: Json = None) -> Json:
        return (await self._ask(api.READ_WORKING, api.ReadWorking(key))).get(key, default)

    async def items(self) -> list[tuple[str, Json]]:
        """Every key with its value, sorted by key."""
        return sorted((await self._ask(api.READ_WORKING, api.ReadWorking())).items())

    async def set(self, key: str, value: object) -> None:
        await self._ask(api.UPDATE_WORKING, api.UpdateWorking("set", key, to_json(value)))

    async def delete(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return bool(await self._ask(api.UPDATE_WORKING, api.UpdateWorking("delete", key)))

    async def add(self, key: str, amount: float = 1) -> Json:
        """Add to a number, which starts at 0, and return the sum."""
        return await self._ask(api.UPDATE_WORKING, api.UpdateWorking("add", key, to_json(amount)))

    async def append(self, key: str, value: object) -> int:
        """Add to the end of a list, which starts empty, and return its length."""
        return int(await self._ask(api.UPDATE_WORKING, api.UpdateWorking("append", key, to_json(value))))

    async def setdefault(self, key: str, value: object) -> Json:
        """Set a key unless it is set, and return its value. Of steps that race, all get the winner's."""
        return await self._ask(api.UPDATE_WORKING, api.UpdateWorking("setdefault", key, to_json(value)))


def _as_json(mapping: Mapping[str, object] | None) -> Json:
    if mapping is None:
        return {}
    return to_json(dict(mapping) if isinstance(mapping, Mapping) else mapping)


def in_utc(at: Moment | None) -> datetime | None:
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


async def if_memory_answers(asking: Awaitable[T]) -> T | None:
    """For memories that an agent can do without. Any other request waits for as long as the service is away."""
    try:
        async with asyncio.timeout(OPTIONAL_TIMEOUT_SECONDS):
            return await asking
    except (TimeoutError, ServiceError) as error:
        _log.warning("an agent goes on without its memories", reason=str(error) or "the service did not answer")
        return None
