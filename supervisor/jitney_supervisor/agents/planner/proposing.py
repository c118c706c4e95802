"""One round of planning: a proven plan if one surely fits, or else a model's plan that has passed the checks."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from jitney_core.errors import DefinitionError, Fail, InputError, shorten
from jitney_core.models.reading import read_answer
from jitney_core.plans import feasibility, parsing
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import PlanSpec, StepSpec
from jitney_core.services.memory_facade import if_memory_answers
from jitney_core.settings.services import PlannerSettings
from jitney_core.tasks.events import Agenda
from jitney_core.values import Json
from jitney_supervisor.agents import experience
from jitney_supervisor.agents.context import WorkerContext
from jitney_supervisor.agents.planner import prompts
from jitney_supervisor.agents.planner.briefs import PlanBrief, Proposal

T = TypeVar("T")

REPAIRS = 3


async def propose(ctx: WorkerContext, brief: PlanBrief, settings: PlannerSettings) -> Proposal:
    text = ctx.task.text
    conversation = await if_memory_answers(ctx.memory.conversation()) if ctx.task.conversation else None
    history = conversation.text if conversation else ""
    if brief.first and not history and (reused := await _reuse(ctx, brief)):
        return reused
    lessons, plans = await if_memory_answers(experience.recall(ctx.memory, text)) or ([], [])
    background = prompts.background(brief, text, history, [it.text for it in lessons], plans)
    agenda = replace(
        brief.agenda,
        lessons=list(dict.fromkeys([*brief.agenda.lessons, *(it.id for it in lessons)])),
        saw_conversation=brief.agenda.saw_conversation or bool(history),
    )
    if agenda.mode == "hybrid" and not agenda.phases:
        read = partial(_phases, most=settings.max_rounds)
        agenda.phases, _ = await _until_usable(ctx, prompts.for_phases(background), read, settings)
    elif not brief.troubles:
        agenda.phases = agenda.phases[1:]
    prompt = prompts.for_steps(brief, agenda, background)
    proposal, repairs = await _until_usable(ctx, prompt, partial(_proposal, brief, agenda), settings)
    if repairs:
        proposal.reason += f" It passed the check at try {repairs + 1}."
    return proposal


async def _reuse(ctx: WorkerContext, brief: PlanBrief) -> Proposal | None:
    for id, recipe in await if_memory_answers(experience.proven(ctx.memory, ctx.task.text)) or ():
        parameters = recipe.parameters_for(ctx.task.text, brief.given)
        if parameters is not None and not check(recipe.plan, brief, parameters):
            reason = f"It reuses proven plan {id}, whose request differed only in its values."
            return Proposal(reason, recipe.plan, parameters, Agenda("one_shot", reused=id))
    return None


async def _until_usable(
    ctx: WorkerContext, prompt: str, read: Callable[[str], T], settings: PlannerSettings
) -> tuple[T, int]:
    asking = prompt
    for repairs in range(REPAIRS + 1):
        reply = await ctx.model(asking, output=None, model=settings.model)
        try:
            return read(reply), repairs
        except InputError as error:
            faults = str(error)
        asking = prompts.with_faults(prompt, reply, faults)
    message = f"The planner's plan was sent back {REPAIRS} times, and still has faults. {' '.join(faults.splitlines())}"
    raise Fail(message, code="bad_plan")


def _phases(text: str, most: int) -> list[str]:
    phases = [shorten(phase.strip(), 500) for phase in _read_reply(text).phases if phase.strip()]
    if not 1 <= len(phases) <= most:
        raise InputError(f"The reply has {len(phases)} phases. Give from 1 to {most}.")
    return phases


def _proposal(brief: PlanBrief, agenda: Agenda, text: str) -> Proposal:
    reply = _read_reply(text)
    parameters = brief.parameters | reply.parameters | brief.given
    plan = _plan_of(reply, brief, parameters)
    more = not reply.done if agenda.mode == "incremental" else len(agenda.phases) > 1
    added = len(plan.steps) - len(brief.finished)
    can_add_nothing = bool(agenda.phases) if more else reply.result is not None  # An empty phase, or the end.
    if not added and not can_add_nothing:
        raise InputError('The reply has no new step. Give one, or say "done": true and give "result".')
    reason = f"The model planned {added} step{'s' * (added != 1)} in {agenda.mode} mode."
    if agenda.phases:
        reason += f" Phase: {agenda.phases[0]}"
    if brief.troubles and reply.diagnosis:
        reason += f" Diagnosis: {shorten(reply.diagnosis, 500)}"
    return Proposal(reason, plan, parameters, replace(agenda, more=more))


MOST_STEPS = 50
"""In one reply."""


class _Reply(Struct):
    """Models add keys of their own, and those are ignored."""

    steps: list[Json] = field(default_factory=list)
    result: Json = None
    parameters: dict[str, Json] = field(default_factory=dict)
    phases: list[str] = field(default_factory=list)
    done: bool = False
    diagnosis: str = ""
    refuse: str = ""


def _read_reply(text: str) -> _Reply:
    data = read_answer(text, {"type": "object"})
    try:
        reply = msgspec.convert({key: value for key, value in data.items() if value is not None}, _Reply)
    except msgspec.ValidationError as error:
        raise InputError(f"The reply is not in the form that was asked for. {error}.") from None
    if reply.refuse.strip():
        raise Fail(f"The planner declined: {shorten(reply.refuse)}", code="no_plan")
    return reply


def _plan_of(reply: _Reply, brief: PlanBrief, parameters: dict[str, Json]) -> PlanSpec:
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
