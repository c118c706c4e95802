"""What a tool's rules can see."""

from collections.abc import Mapping
from typing import Any

from jitney_core.errors import InputError
from jitney_core.rules import Rule
from jitney_core.services.operations import Caller
from jitney_tools.operands import operand

ALWAYS_KNOWN = ("caller", "tenant", "arguments")


def holds(rule: Rule, caller: Caller, arguments: Mapping[str, Any], **more: object) -> bool:
    """Raises `InputError` if the rule cannot be decided. No argument can pass itself off as the caller."""
    variables = {**arguments, **more, "arguments": dict(arguments), **_identity(caller)}
    return rule.holds({name: operand(variables[name]) for name in rule.names if name in variables})


def may_ever_call(allow: str, caller: Caller) -> bool:
    """False if the rule refuses this caller whatever the arguments."""
    try:
        return not allow or Rule(allow).holds(_identity(caller))
    except InputError:
        return True


def _identity(caller: Caller) -> dict[str, Any]:
    who = {"agent": caller.agent, "user": caller.user, "tenant": caller.tenant, "task": caller.task_id}
    return {"caller": who, "tenant": caller.tenant}
