"""What a tool's rules can see."""

from collections.abc import Mapping
from typing import Any

from jitney_core.services.operations import Caller
from jitney_core.services.tools import identity_of
from jitney_core.values.rules import Rule
from jitney_tools.operands import operand

ALWAYS_KNOWN = ("caller", "tenant", "arguments")


def holds(rule: Rule, caller: Caller, arguments: Mapping[str, Any], **more: object) -> bool:
    """Raises `InputError` if the rule cannot be decided. No argument can pass itself off as the caller."""
    variables = {**arguments, **more, "arguments": dict(arguments), **identity_of(caller)}
    return rule.holds({name: operand(variables[name]) for name in rule.names if name in variables})
