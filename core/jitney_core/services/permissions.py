"""What a tool's `allow` rule says of a caller, before any arguments are known."""

from jitney_core.errors import InputError
from jitney_core.services.operations import Caller
from jitney_core.values import Json
from jitney_core.values.rules import Rule


def may_ever_call(allow: str, caller: Caller) -> bool:
    """False if the rule refuses this caller whatever the arguments."""
    try:
        return not allow or Rule(allow).holds(identity_of(caller))
    except InputError:
        return True


def identity_of(caller: Caller) -> dict[str, Json]:
    who = {"agent": caller.agent, "user": caller.user, "tenant": caller.tenant, "task": caller.task_id}
    return {"caller": who, "tenant": caller.tenant}
