"""Plans written in Python."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from jitney_core.errors import DefinitionError
from jitney_core.plans import parsing, structure, templates
from jitney_core.plans.declarations import name_of
from jitney_core.plans.model import Confirm, PlanSpec, Playbook, Skill, StepSpec
from jitney_core.plans.placeholders import Placeholder, step_id, to_template
from jitney_core.plans.templates import Reference
from jitney_core.values import Json
from jitney_core.values.functions import Function
from jitney_core.values.type_schemas import schema_of


class Plan:
    """A graph of steps. A playbook is given one to fill; an agent may make one and return it."""

    def __init__(self) -> None:
        self._steps: list[StepSpec] = []
        self._result: Json = None

    def step(
        self,
        id: str,
        *,
        skills: str | Sequence[str] | Mapping[str, float | Skill] | None = None,
        tool: str | Callable[..., Any] | None = None,
        playbook: str | Callable[..., Any] | None = None,
        sleep: float | timedelta | datetime | str | Placeholder | None = None,
        wait_for: str | Placeholder | None = None,
        returns: object = None,
        input: object = None,
        after: str | Placeholder | Iterable[str | Placeholder] | None = None,
        when: str | None = None,
        each: object = None,
        concurrency: int | None = None,
        optional: bool = False,
        timeout: float | timedelta | None = None,
        retries: int | None = None,
        requires: str | None = None,
        expects: str | None = None,
        done_when: str | None = None,
    ) -> Placeholder:
        """Add a step, done by an agent with `skills`, by a `tool` or by a `playbook`, and return its value to come.

        It waits for the steps in `after`, and for every step that `input`, `when` or `each` uses. It is skipped
        unless the CEL rule `when` holds. With `each` it runs once per element, `concurrency` at a time, and its value
        is the list of their values. If it is `optional`, its failure does not fail the task. The value of a step that
        was skipped, or whose failure was tolerated, is None. It fails unless the rule `requires` holds before it, and
        `done_when` holds of its `result`. `expects` says in words what it should give.

        A step may instead `sleep`, for a duration or until a time, or `wait_for` a named signal, which is then its
        value. That must fit `returns`, and come within `timeout`. Neither needs a worker.
        """
        if isinstance(after, str | Placeholder) or not isinstance(after, Iterable):
            after = [] if after is None else [after]
        with parsing.located(prefix=f"Step {parsing.show(id)}: "):
            input, each = to_template(input), to_template(each)
            sleep, wait_for = to_template(sleep), to_template(wait_for)
        fields = {
            "id": id,
            "skills": skills,
            "tool": name_of("tool", tool),
            "playbook": name_of("playbook", playbook),
            "sleep": sleep,
            "wait_for": wait_for,
            "returns": None if returns is None else schema_of(returns),
            "input": input,
            "after": [step_id(parent) for parent in after],
            "when": when,
            "each": each,
            "concurrency": concurrency,
            "optional": optional,
            "timeout": timeout,
            "retries": retries,
            "requires": requires,
            "expects": expects,
            "done_when": done_when,
        }
        step = parsing.parse_step(fields, len(self._steps))
        self._steps.append(step)
        return Placeholder(Reference("$step", (step.id,)).template())

    @property
    def item(self) -> Placeholder:
        """The element that a step with `each` is working on."""
        return Placeholder({"$item": ""})

    def format(self, text: str, *values: object) -> Placeholder:
        """Text with a value in place of each `{}`. A value that is not text is written as JSON."""
        template = {"$format": [text, *map(to_template, values)]}
        templates.check_format(template["$format"])
        return Placeholder(template)

    def returns(self, value: object) -> None:
        """Set the result. Without one it is the final step's value, or several final steps' values by id."""
        with parsing.located(prefix="The plan's result: "):
            self._result = to_template(value)

    def build(self) -> PlanSpec:
        """The plan as plain data."""
        steps = [msgspec.structs.replace(step, after=list(step.after)) for step in self._steps]
        return parsing.assemble(steps, self._result)


def playbook_from_function(
    function: Callable[..., Any], *, name: str, examples: Sequence[str], confirm: Confirm = "auto"
) -> Playbook:
    """Run a playbook function once, on placeholders, and keep the plan that it builds."""
    label = f"Playbook {name!r}"
    signature = Function(function, label=label, context=Plan, context_names=("plan",))
    with parsing.located(prefix=f"{label}: "):
        if signature.is_async or inspect.isgeneratorfunction(function):
            raise DefinitionError("It only describes steps, so declare it with a plain def. Agents do the waiting.")
        plan = Plan()
        arguments: dict[str, object] = {
            parameter: Placeholder(Reference("$param", (parameter,)).template())
            for parameter in signature.input["properties"]
        }
        if signature.context_parameter:
            arguments[signature.context_parameter] = plan
        returned = function(**arguments)
        if isinstance(returned, Plan):
            plan = returned
        elif returned is not None:
            plan.returns(returned)
        playbook = Playbook(
            parsing.parse_name(name),
            plan.build(),
            signature.input,
            signature.description,
            parsing.parse_examples(examples),
            parsing.parse_confirm(confirm),
        )
    if fault := next(structure.faults(playbook.plan, playbook.parameters), None):
        raise DefinitionError(fault.within(name).message)
    return playbook
