"""The faults that a plan shows by itself, whoever is there to run it."""

import bisect
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from jitney_core import limits
from jitney_core.errors import nearest
from jitney_core.plans import templates
from jitney_core.plans.graphs import cycles
from jitney_core.plans.model import PlanSpec
from jitney_core.plans.parsing import show
from jitney_core.values import Json, Schema

Code = Literal[
    "duplicate_step",
    "missing_step",
    "cycle",
    "too_many_steps",
    "too_deep",
    "unknown_parameter",
    "input_mismatch",
    "unknown_skill",
    "unknown_tool",
    "unknown_playbook",
    "ambiguous_name",
]

_NAMES_SHOWN = 12


class Fault(Struct, frozen=True):
    code: Code
    step: str | None
    """None if the fault is the whole plan's, or its result's."""
    message: str

    @property
    def may_pass(self) -> bool:
        """Whether a process that has not announced itself yet could mend it."""
        return self.code in ("unknown_skill", "unknown_tool", "unknown_playbook")

    def within(self, playbook: str) -> "Fault":
        return Fault(self.code, self.step, f"Playbook {playbook!r}: {self.message[0].lower()}{self.message[1:]}")


def faults(plan: PlanSpec, parameters: Schema | None) -> Iterator[Fault]:
    """Faults are worded only as they are asked for. With no `parameters`, every parameter is taken to exist."""
    if len(plan.steps) > limits.STEPS_PER_TASK:
        yield too_many_steps(len(plan.steps))
        return
    ids = Counter(step.id for step in plan.steps)
    for name, count in ids.items():
        if count > 1:
            yield Fault("duplicate_step", name, f"Step id {name!r} is used {count} times. Give each step its own.")
    yield from _missing_steps(plan, ids)
    if len(ids) == len(plan.steps):  # Otherwise an edge could mean either of two steps.
        for cycle in cycles({step.id: step.after for step in plan.steps}):
            if len(cycle) == 2:
                yield Fault("cycle", cycle[0], f"Step {cycle[0]!r} waits for itself, so it can never start.")
            else:
                yield Fault("cycle", cycle[0], f"Steps wait for each other, so none can start: {show_chain(cycle)}.")
    if parameters is not None and not parameters.get("additionalProperties"):
        yield from _unknown_parameters(plan, ids, parameters.get("properties", {}))


def too_many_steps(count: int) -> Fault:
    message = f"The plan comes to {count:,} steps, and a task may have {limits.STEPS_PER_TASK:,}. Split it into tasks."
    return Fault("too_many_steps", None, message)


def show_chain(names: list[str]) -> str:
    if len(names) > _NAMES_SHOWN:
        names = [*names[: _NAMES_SHOWN - 2], f"({len(names) - _NAMES_SHOWN:,} more)", *names[-2:]]
    return " → ".join(names)


def suggest(name: str, known: Collection[str], noun: str) -> str:
    """A sentence with all the known names if they are few, else the nearest."""
    if len(known) <= _NAMES_SHOWN:
        return f"{noun}: {', '.join(known) or 'none'}."
    if len(known) > 200:  # Comparing a name with thousands would hold up the supervisor.
        ordered = sorted(known)
        place = bisect.bisect(ordered, name)
        known = ordered[max(0, place - 20) : place + 20]
    return nearest(name, known)


def _missing_steps(plan: PlanSpec, ids: Collection[str]) -> Iterator[Fault]:
    for step in plan.steps:
        for name in step.after:
            if name not in ids:
                message = (
                    f"Step {step.id!r} waits for {show(name)}, which does not exist. {suggest(name, ids, 'Steps')}"
                )
                yield Fault("missing_step", step.id, message)
    for name in _names(plan.result, "$step"):
        if name not in ids:
            message = f"The result uses step {show(name)}, which does not exist. {suggest(name, ids, 'Steps')}"
            yield Fault("missing_step", None, message)


def _unknown_parameters(plan: PlanSpec, ids: Collection[str], known: Collection[str]) -> Iterator[Fault]:
    def unknown(step: str | None, user: str, template: Json) -> Iterator[Fault]:
        for name in _names(template, "$param"):
            if name not in known:
                message = (
                    f"{user} uses parameter {show(name)}, which does not exist. {suggest(name, known, 'Parameters')}"
                )
                yield Fault("unknown_parameter", step, message)

    for step in plan.steps:
        yield from unknown(step.id, f"Step {step.id!r}", [step.input, step.each, step.sleep, step.wait_for])
        for name in dict.fromkeys(name for _, names in templates.rules_of(step) for name in names):
            if name not in known and name not in step.after:
                others = [*known, *(other for other in ids if other != step.id)]
                message = (
                    f"Step {step.id!r} has {show(name)} in its rule, which is neither another step nor a parameter. "
                    f"{suggest(name, others, 'Names')}"
                )
                yield Fault("unknown_parameter", step.id, message)
    yield from unknown(None, "The result", plan.result)


def _names(template: Json, marker: str) -> Collection[str]:
    return dict.fromkeys(str(found.path[0]) for found in templates.references(template) if found.marker == marker)
