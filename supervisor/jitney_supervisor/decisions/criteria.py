"""The checks that code can make of a step: its precondition, its completion criteria, and contradictions."""

import re

from jitney_core.errors import InputError
from jitney_core.plans import templates
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.state import Phase, Step
from jitney_core.values import Json, schemas
from jitney_core.values.rules import Effort, Rule

_IDENTIFIER = re.compile(r"id|.+_id|.+[a-z]Id")


def passes(step: Step, effort: Effort) -> bool:
    """Whether its `when` lets it run. If an `each` step's rule reads `item`, that is left to the elements."""
    if step.spec.when is None:
        return True
    rule = Rule(step.spec.when)
    return (step.fans_out and "item" in rule.names) or _holds(step, rule, step.scope.parameters, effort)


def unready(step: Step, effort: Effort) -> Failure | None:
    """The elements of an `each` leave the precondition to their step."""
    if step.spec.requires is None or step.group is not step.scope:
        return None
    if (why := _why_not(step, step.spec.requires, step.scope.parameters, effort)) is None:
        return None
    return Failure("precondition_failed", f"Step {step.id!r} requires {step.spec.requires}, {why}", True)


def unmet(step: Step, value: Json, effort: Effort) -> Failure | None:
    """An `each` step leaves the criteria to its elements."""
    if step.spec.done_when is None or step.fans_out:
        return None
    names = {step.spec.id: value} | step.scope.parameters | {"result": value}
    if (why := _why_not(step, step.spec.done_when, names, effort)) is None:
        return None
    message = f"Step {step.id!r} gave {_show(value)}. It is done when {step.spec.done_when}, {why}"
    return Failure("criteria_not_met", message, True)


def last_to_check(step: Step) -> str:
    """The outermost step with criteria that this one's value may come to, as it does through a hand-off."""
    outer = last_to_check(step.group.owner) if step.group.owner else ""
    return outer or (step.id if step.spec.done_when is not None and not step.fans_out else "")


def contradiction(step: Step) -> Failure | None:
    """Two steps of a plan describe the same thing, by its id, and differ on a field, with no write to explain it."""
    if not isinstance(step.value, dict) or step.task.writes:
        return None
    for other in step.group.steps.values():
        if other is step or other.phase is not Phase.SUCCEEDED or not isinstance(other.value, dict):
            continue
        shared = [key for key, value in step.value.items() if _is_plain(value) and _is_plain(other.value.get(key))]
        ids = [key for key in shared if _IDENTIFIER.fullmatch(key)]
        differing = [key for key in shared if step.value[key] != other.value[key]]
        if ids and differing and set(ids).isdisjoint(differing):
            subject, key = f"{ids[0]} {_show(step.value[ids[0]])}", differing[0]
            message = (
                f"For {subject}, step {other.id!r} gives {key} {_show(other.value[key])} "
                f"and step {step.id!r} gives {_show(step.value[key])}."
            )
            return Failure("contradiction", message, True)
    return None


def _holds(step: Step, rule: Rule, names: dict[str, Json], effort: Effort) -> bool:
    return templates.holds(rule, step.spec, step=step.scope.value_of, parameters=names, item=step.item, effort=effort)


def _why_not(step: Step, rule: str, names: dict[str, Json], effort: Effort) -> str | None:
    try:
        holds = _holds(step, Rule(rule), names, effort)
    except InputError as error:
        return f"which could not be checked. {error}"
    return None if holds else "which does not hold."


def _is_plain(value: Json) -> bool:
    return isinstance(value, str | int | float)


def _show(value: Json) -> str:
    return schemas.show(value, 500)
