"""What follows from who is asking."""

from jitney_core.errors import ServiceError
from jitney_core.services.operations import Caller
from jitney_memory.long_term.records import digest


def tenant_for(caller: Caller, named: str | None) -> str | None:
    """The tenant that a request acts on. Only a client with no tenant of its own may name one, or leave it open."""
    if caller.task_id:
        return caller.tenant
    if caller.tenant and named not in (None, caller.tenant):
        raise ServiceError(
            f"This client acts for tenant {caller.tenant!r}, not {named!r}. Leave `tenant` out.", code="wrong_tenant"
        )
    return caller.tenant or named


def call_key(caller: Caller) -> str | None:
    """The same for every delivery and replay of one call."""
    return digest(caller.tenant, caller.task_id, caller.step, caller.call_id) if caller.call_id else None


def superseded(caller: Caller) -> ServiceError:
    return ServiceError(
        f"Attempt {caller.attempt} of step {caller.step!r} was cancelled or superseded, so it may not write to memory.",
        code="superseded",
    )
