"""What follows from who is asking: the tenant, and whose memories within it.

A memory is shared by its tenant, or belongs to a user, or to a conversation that has no user. Tasks, and the tools that
they call, reach what is shared and what is their own.
"""

from msgspec.structs import replace

from jitney_core.errors import ServiceError
from jitney_core.services.memory import Remember
from jitney_core.services.operations import Caller
from jitney_memory.long_term.records import (
    CONVERSATION_SCOPE,
    USER_SCOPE,
    Owners,
    conversation_scope,
    digest,
    owner_of,
    user_scope,
)

BUILT_IN = "jitney."
"""The start of the names of Jitney's own agents, steps and scopes."""
_SCOPES_KEPT_PER_USER = (CONVERSATION_SCOPE, BUILT_IN)
"""Two users may choose one conversation id, and the planner's lessons and plans quote their requests."""


def tenant_for(caller: Caller, named: str | None) -> str | None:
    """The tenant that a request acts on. Only a client with no tenant of its own may name one, or leave it open."""
    if caller.task_id:
        return caller.tenant
    if caller.tenant and named not in (None, caller.tenant):
        raise ServiceError(
            f"This client acts for tenant {caller.tenant!r}, not {named!r}. Leave `tenant` out.", code="wrong_tenant"
        )
    return caller.tenant or named


def owners_for(caller: Caller, scope: str | None) -> Owners:
    """Whose memories a request about `scope` reaches. A client that acts for no user reaches everybody's."""
    if is_operator(caller):
        return None
    named = owner_of(scope or "")
    # A task that has no user may serve any user that its code names. A tool's scope was chosen by a model.
    may_name = caller.task_id and not (caller.user and named.startswith(USER_SCOPE))
    if named not in ("", _own_scope(caller)) and not may_name:
        raise ServiceError(
            f"The scope {scope!r} belongs to another user or conversation. Leave `scope` out, or name a shared one.",
            code="wrong_user",
        )
    return {"", _own_scope(caller), named}


def scopes_for(caller: Caller, scope: str | None) -> list[str] | None:
    """The scopes that a recall searches, or None for all. It finds what `placed` moved out of the default scope."""
    if scope is None:
        return None
    return [scope] if scope else ["", _own_scope(caller)]


def written_scope(caller: Caller, scope: str) -> str:
    """A user's task changes what the tenant shares only by naming a scope."""
    return user_scope(caller.user) if caller.user and not scope else scope


def placed(caller: Caller, memory: Remember) -> Remember:
    """The memory as it is stored for this caller."""
    if owners_for(caller, memory.scope) is None:
        return memory
    user = caller.user if memory.scope.startswith(_SCOPES_KEPT_PER_USER) else ""
    return replace(memory, scope=written_scope(caller, memory.scope), user=user)


def is_operator(caller: Caller) -> bool:
    return not (caller.task_id or caller.user or caller.agent)


def _own_scope(caller: Caller) -> str:
    if caller.user:
        return user_scope(caller.user)
    return caller.conversation and conversation_scope(caller.conversation)


def call_key(caller: Caller) -> str | None:
    """The same for every delivery and replay of one call."""
    return digest(caller.tenant, caller.task_id, caller.step, caller.call_id) if caller.call_id else None


def superseded(caller: Caller) -> ServiceError:
    return ServiceError(
        f"Attempt {caller.attempt} of step {caller.step!r} was cancelled or superseded, so it may not write to memory.",
        code="superseded",
    )
