"""The check of cited sources, and the operators' side of the list of invented ones.

What memory holds for the caller is real, whatever has been learned against its name. Only an operator overrules that.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from jitney_core.errors import ServiceError
from jitney_core.services import citations as api
from jitney_core.services.citations import folded
from jitney_core.services.memory import Remember
from jitney_core.services.operations import Caller, Handlers
from jitney_memory import callers
from jitney_memory.long_term.invented import Entry, InventedList, InventedLists
from jitney_memory.long_term.records import USER_SCOPE, Owners, Record, digest
from jitney_memory.retrieval.replica import Replica
from jitney_memory.trust.names import reference_in

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex

_IN_A_PROMPT = 50


class Citations:
    def __init__(
        self, lists: InventedLists, replica: Replica, check_current: Callable[[Caller], Awaitable[None]]
    ) -> None:
        self._check_current = check_current
        self._lists = lists
        self._replica = replica
        self.handlers: Handlers = {
            api.CHECK: self._check,
            api.JUDGE: self._judge,
            api.FOR_PROMPT: self._for_prompt,
            api.LIST_INVENTED: self._list,
            api.FORBID: self._forbid,
            api.ALLOW: self._allow,
        }

    async def clear(self, caller: Caller, memories: Iterable[tuple[str, Remember]]) -> None:
        """These memories have been stored, so their sources are real for whoever can recall them."""
        stored: dict[str, set[tuple[str | None, str]]] = {}
        for tenant, memory in memories:
            if memory.source:
                is_own = memory.scope.startswith(USER_SCOPE)
                user = memory.user or (memory.scope.removeprefix(USER_SCOPE) if is_own else None)
                stored.setdefault(tenant, set()).add((user, folded(memory.source)))
        for tenant, real in stored.items():

            def is_cleared(entry: Entry, real: set[tuple[str | None, str]] = real) -> bool:
                if entry.forbidden == "operator" and not callers.is_operator(caller):
                    return False
                names = folded(entry.name), reference_in(entry.name).document
                return any((user, name) in real for user in (None, entry.user) for name in names)

            await self._lists.remove(tenant, is_cleared)

    async def _check(self, caller: Caller, request: api.CheckCitations) -> api.CheckedCitations:
        real = await self._real(caller, request.names)
        entries = await self._forbidden(caller)
        listed = {folded(it.name) for it in entries}
        by_operators = {folded(it.name) for it in entries if it.forbidden == "operator"}
        forbidden = [name for name in request.names if _readings(name) & (by_operators if name in real else listed)]
        unknown = [name for name in request.names if name not in real and name not in forbidden]
        if (failed := [name for name in request.names if name not in real]) and _may_learn_from(caller):
            task = digest([*caller.earlier_tasks, caller.task_id][0])[:12]
            await self._learn(caller, lambda invented: invented.count(failed, caller.user, task))
        return api.CheckedCitations(unknown, forbidden)

    async def _judge(self, caller: Caller, request: api.JudgeCitations) -> None:
        if _may_learn_from(caller):
            real = await self._real(caller, request.names)  # It may have been added while the review was open.
            names = [name for name in request.names if name not in real]
            await self._learn(caller, lambda it: it.judge(names, caller.user, accepted=request.accepted))

    async def _learn(self, caller: Caller, change: Callable[[InventedList], None]) -> None:
        """A cancelled step teaches nothing, since its user may have been erased."""
        await self._lists.change(caller.tenant, change, partial(self._check_current, caller))

    async def _for_prompt(self, caller: Caller, request: None) -> list[str]:
        return list(dict.fromkeys(it.name for it in await self._forbidden(caller)))[:_IN_A_PROMPT]

    async def _forbidden(self, caller: Caller) -> list[api.InventedSource]:
        entries = [it for it in (await self._lists.read(caller.tenant)).shown(caller.user) if it.forbidden]
        real = await self._real(caller, [it.name for it in entries])
        return [it for it in entries if it.forbidden == "operator" or it.name not in real]

    async def _real(self, caller: Caller, names: Sequence[str]) -> set[str]:
        if not names:
            return set()
        tenant, owners = caller.tenant, callers.owners_for(caller, None)
        found = await self._replica.inspect(lambda index: {it for it in names if _is_real(index, tenant, owners, it)})
        return found or set()

    async def _list(self, caller: Caller, request: api.ListInvented) -> list[api.InventedSource]:
        tenant, user = _owner(caller, request.tenant, request.user)
        return (await self._lists.read(tenant)).shown(user)

    async def _forbid(self, caller: Caller, request: api.NameSource) -> None:
        tenant, user = _owner(caller, request.tenant, request.user)
        await self._lists.change(tenant, lambda invented: invented.forbid(request.name, user or ""))

    async def _allow(self, caller: Caller, request: api.NameSource) -> int:
        (tenant, user), name = _owner(caller, request.tenant, request.user), folded(request.name)
        return await self._lists.remove(tenant, lambda entry: folded(entry.name) == name and user in (None, entry.user))


def _owner(caller: Caller, tenant: str | None, user: str | None) -> tuple[str, str | None]:
    if not callers.is_operator(caller) and user not in (None, caller.user):
        raise ServiceError(f"This request does not act for user {user!r}. Leave `user` out.", code="wrong_user")
    return callers.tenant_for(caller, tenant) or "", user if callers.is_operator(caller) else caller.user


def _may_learn_from(caller: Caller) -> bool:
    """A shadow run changes nothing. A name might hold a secret, which other tasks would not know for one."""
    return not (caller.shadow or caller.has_secrets)


def _each_in(name: str) -> list[str]:
    return re.split(r"[,;、] ?", folded(name))


def _readings(name: str) -> set[str]:
    """A forbidden document stays so if a part of it is cited, or if it is cited among others."""
    return {reading for one in (folded(name), *_each_in(name)) for reading in (one, reference_in(one).document)}


def _is_real(index: MemoryIndex, tenant: str, owners: Owners, name: str) -> bool:
    """It names a memory, a source, a part of a source, or several of those."""

    def is_one(name: str) -> bool:
        if any(it.is_within(tenant, owners) for it in index.named(tenant, name)):
            return True
        document, part = reference_in(name)
        within = (it for it in index.named(tenant, document) if it.is_within(tenant, owners))
        return bool(part) and any(_has_part(record, part) for record in within)

    return is_one(name) or all(map(is_one, _each_in(name)))


def _has_part(record: Record, part: str) -> bool:
    """A part is known by a heading, or by the start of a line."""
    opening = re.compile(rf"[#*§ -]*(?:(?:section|clause|article|chapter|part) )?{re.escape(part)}(?![a-z\d]|\.\d)")
    lines = [*str(record.metadata.get("section", "")).split(" > "), *record.text.splitlines()]
    return any(opening.match(folded(line[: 2 * api.NAME_CHARACTERS])) for line in lines)
