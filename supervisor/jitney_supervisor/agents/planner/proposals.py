"""From a model's reply to a plan that has passed the feasibility check, or to the faults to send back."""

import msgspec
from msgspec import Struct, field

from jitney_core.errors import DefinitionError, Fail, InputError, shorten
from jitney_core.models.reading import read_answer
from jitney_core.plans import feasibility, parsing
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import PlanSpec, StepSpec
from jitney_core.values import Json
from jitney_supervisor.agents.briefs import PlanBrief

MOST_STEPS = 50
"""In one reply."""


class Reply(Struct):
    """Models add keys of their own, and those are ignored."""

    steps: list[Json] = field(default_factory=list)
    result: Json = None
    parameters: dict[str, Json] = field(default_factory=dict)
    phases: list[str] = field(default_factory=list)
    done: bool = False
    diagnosis: str = ""
    refuse: str = ""


def read_object(text: str) -> dict[str, Json]:
    data: dict[str, Json] = read_answer(text, {"type": "object"})
    return data


def read_reply(text: str) -> Reply:
    try:
        reply = msgspec.convert({key: value for key, value in read_object(text).items() if value is not None}, Reply)
    except msgspec.ValidationError as error:
        raise InputError(f"The reply is not in the form that was asked for. {error}.") from None
    if reply.refuse.strip():
        raise Fail(f"The planner declined: {shorten(reply.refuse)}", code="no_plan")
    return reply


def plan_of(reply: Reply, brief: PlanBrief, parameters: dict[str, Json]) -> PlanSpec:
    """The finished steps and then the reply's. Raises InputError with every fault."""
    if len(reply.steps) > MOST_STEPS:
        raise InputError(f"The plan has {len(reply.steps)} steps, and the limit is {MOST_STEPS}. Use 'each' for lists.")
    kept = {it.spec.id: it.spec for it in brief.finished}
    steps, faults = [], []
    for position, entry in enumerate(reply.steps):
        try:
            step = parsing.parse_step(entry, position)
        except DefinitionError as error:
            faults.append(str(error))
        else:
            if step.id not in kept or _work(step) != _work(kept[step.id]):  # A model often lists what is done.
                steps.append(step)
    if not faults:
        try:
            plan = parsing.assemble([*kept.values(), *steps], reply.result)
        except DefinitionError as error:
            raise InputError(str(error)) from None
        new = {step.id for step in steps}
        faults = [fault.message for fault in check(plan, brief, parameters) if fault.step in new or fault.step is None]
        faults += (fault for step in steps for fault in _missing_criteria(step))
    if faults:
        raise InputError("\n".join(faults))
    return plan


def check(plan: PlanSpec, brief: PlanBrief, parameters: dict[str, Json]) -> list[feasibility.Fault]:
    schema = {"type": "object", "properties": {name: {} for name in parameters}, "additionalProperties": False}
    return feasibility.check(plan, Catalogue([brief.offer]), parameters=schema)


def _work(step: StepSpec) -> tuple[Json, ...]:
    return step.skills, step.tool, step.playbook, step.input, step.each


def _missing_criteria(step: StepSpec) -> list[str]:
    return [f"Step {step.id!r} has no {key!r}." for key in ("expects", "done_when") if not getattr(step, key)]
