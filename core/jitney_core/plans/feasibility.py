"""Whether a plan can run, as far as can be told before it does. It never refuses a plan that could."""

import graphlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from jitney_core import limits
from jitney_core.errors import shorten
from jitney_core.plans import graphs, structure, templates
from jitney_core.plans.fitting import Scope
from jitney_core.plans.manifest import AgentSpec, Catalogue
from jitney_core.plans.model import PlanSpec, Skill, StepSpec
from jitney_core.plans.names import AmbiguousName
from jitney_core.plans.shapes import ANY, NULL, Shape, list_of, shape_of
from jitney_core.plans.structure import Fault, suggest
from jitney_core.values import Schema

__all__ = ["Fault", "check"]

_FAULTS = 50
_LIST = shape_of({"type": ["array", "null"]})


class _Executor(NamedTuple):
    """An agent, tool or playbook that could take a step."""

    label: str
    input: Shape
    output: Shape


def check(plan: PlanSpec, catalogue: Catalogue, *, parameters: Schema | None = None) -> list[Fault]:
    """The first fifty faults of a plan and of the playbooks that it uses, with the transient ones (`may_pass`) last.

    `parameters` is the schema of the plan's parameters. Without it, references to parameters are taken on trust.
    """
    return sorted(islice(_faults(plan, catalogue, parameters), _FAULTS), key=lambda fault: fault.may_pass)


def _faults(plan: PlanSpec, catalogue: Catalogue, parameters: Schema | None) -> Iterator[Fault]:
    yield from _own_faults(plan, catalogue, parameters)
    used: dict[str, PlanSpec] = {}
    # A fault in a playbook is put down to the step of this plan that leads there.
    top = _with_shortest_names(plan, catalogue)
    pending = [(step.id, step.playbook) for step in reversed(top.steps) if step.playbook]
    while pending:
        origin, name = pending.pop()
        if name not in used and (playbook := catalogue.playbooks.get(name)):
            used[name] = _with_shortest_names(playbook.plan, catalogue)
            pending += ((origin, step.playbook) for step in used[name].steps if step.playbook)
            if playbook.plan is not plan:
                for fault in _own_faults(playbook.plan, catalogue, playbook.parameters):
                    yield Fault(fault.code, origin, fault.within(name).message)
    if len(plan.steps) <= limits.STEPS_PER_TASK:
        yield from _expansion_faults(top, used)


def _with_shortest_names(plan: PlanSpec, catalogue: Catalogue) -> PlanSpec:
    """So that each playbook has one name, whichever app's plan leads to it."""
    shortened = catalogue.playbook_names.shorten
    steps = [replace(it, playbook=shortened(it.playbook, plan.app)) if it.playbook else it for it in plan.steps]
    return replace(plan, steps=steps)


def _own_faults(plan: PlanSpec, catalogue: Catalogue, parameters: Schema | None) -> Iterator[Fault]:
    yield from structure.faults(plan, parameters)
    if len(plan.steps) > limits.STEPS_PER_TASK:
        return
    by_need: dict[object, list[_Executor]] = {}
    executors: list[list[_Executor]] = []
    outputs: dict[str, Shape] = {}
    for step in plan.steps:
        if step.only_waits:
            executors.append([])
            outputs[step.id] = _output(step, [])
            continue
        need = (step.tool, step.playbook, *((name, skill.min) for name, skill in step.skills.items()))
        if need not in by_need:
            try:
                by_need[need] = _executors(step, catalogue, plan.app)
            except AmbiguousName as error:
                by_need[need] = []
                yield Fault(error.code, step.id, f"Step {step.id!r}: {error}")
            else:
                if not by_need[need]:
                    yield _no_executor(step, catalogue, plan.app)
        executors.append(by_need[need])
        outputs[step.id] = ANY if step.id in outputs else _output(step, by_need[need])

    declared = (parameters or {}).get("properties", {})
    scope = Scope(outputs, {name: shape_of(schema, parameters) for name, schema in declared.items()}, ANY)
    for step, able in zip(plan.steps, executors, strict=True):
        if reason := _mismatch(step, able, scope):
            yield Fault("input_mismatch", step.id, f"Step {step.id!r} {reason}")
    if reason := scope.broken_reference(plan.result):
        yield Fault("input_mismatch", None, f"The result {reason}")


def _executors(step: StepSpec, catalogue: Catalogue, home: str) -> list[_Executor]:
    if step.tool:
        tool = catalogue.tool_names.get(step.tool, home)
        return [_Executor(f"tool {tool.name!r}", shape_of(tool.input), shape_of(tool.output))] if tool else []
    if step.playbook:
        playbook = catalogue.playbook_names.get(step.playbook, home)
        return [_Executor(f"playbook {playbook.name!r}", shape_of(playbook.parameters), ANY)] if playbook else []
    wanted, skills = catalogue.place(step.skills, home)
    return [
        _Executor(f"agent {agent.name!r}", shape_of(agent.input), shape_of(agent.output))
        for app, agent in catalogue.agents
        if wanted in (None, app) and _qualifies(agent, skills)
    ]


def _qualifies(agent: AgentSpec, skills: Mapping[str, Skill]) -> bool:
    return all(name in agent.skills and agent.skills[name] >= skill.min for name, skill in skills.items())


def _no_executor(step: StepSpec, catalogue: Catalogue, home: str) -> Fault:
    start = f"Step {step.id!r} needs"
    if step.tool:
        known = suggest(step.tool, catalogue.tools, "Tools")
        return Fault("unknown_tool", step.id, f"{start} tool {step.tool!r}, which no service has. {known}")
    if step.playbook:
        known = suggest(step.playbook, catalogue.playbooks, "Playbooks")
        return Fault("unknown_playbook", step.id, f"{start} playbook {step.playbook!r}, which no app has. {known}")
    needed, skills = catalogue.place(step.skills, home)
    for name in skills:
        if name not in catalogue.skills:
            known = suggest(name, sorted(catalogue.skills), "Skills")
            return Fault("unknown_skill", step.id, f"{start} skill {name!r}, which no agent has. {known}")
    wanted = " and ".join(f"{name!r} at {s.min:g} or more" if s.min else repr(name) for name, s in step.skills.items())
    agents = [agent for app, agent in catalogue.agents if needed in (None, app)]
    closest = max(agents, key=lambda agent: sum(agent.skills.get(name, -1) for name in skills))
    has = ", ".join(f"{name} {closest.skills[name]:g}" for name in skills if name in closest.skills)
    message = f"{start} one agent with {wanted}, and there is none. Nearest: {closest.name!r}, with {has}."
    return Fault("unknown_skill", step.id, shorten(message))


def _output(step: StepSpec, executors: list[_Executor]) -> Shape:
    shape = [option for executor in executors for option in executor.output] or ANY
    absent = NULL if step.optional or step.when is not None else []
    return shape + absent if step.each is None else list_of(shape + absent) + NULL


def _mismatch(step: StepSpec, executors: list[_Executor], scope: Scope) -> str | None:
    if step.each is not None:
        if reason := scope.broken_reference(step.each):
            return reason
        if reason := scope.misfit(step.each, _LIST, "each"):
            return f"cannot run: {reason}"
        scope = Scope(scope.steps, scope.parameters, scope.elements(step.each))
    if reason := scope.broken_reference([step.input, step.sleep, step.wait_for]):
        return reason
    first = None
    for executor in executors:
        reason = scope.misfit(step.input, executor.input, "input")
        if reason is None:
            return None
        first = first or f"does not fit {executor.label}: {reason}"
    return first


def _expansion_faults(plan: PlanSpec, playbooks: Mapping[str, PlanSpec]) -> Iterator[Fault]:
    """Limits that the plan is sure to pass once its playbook steps and its literal `each` lists are opened."""
    sure: dict[str, list[str]] = {}
    pending = _sure_playbooks(plan, playbooks)
    while pending:
        if (name := pending.pop()) not in sure:
            sure[name] = _sure_playbooks(playbooks[name], playbooks)
            pending += sure[name]
    if cycle := next(graphs.cycles(sure), None):
        chain = structure.show_chain(cycle)
        yield Fault("cycle", None, f"Playbooks use each other without end: {chain}. Give one of those steps a 'when'.")
        return

    sizes: dict[str | None, int] = {}
    depths: dict[str, int] = {}

    def size(of: PlanSpec) -> int:
        return sum(max(1, _sure_runs(step) * sizes.get(step.playbook, 1)) for step in of.steps)

    for name in graphlib.TopologicalSorter(sure).static_order():
        sizes[name] = min(size(playbooks[name]), limits.STEPS_PER_TASK**2)
        depths[name] = 1 + max((depths[inner] for inner in sure[name]), default=0)
    if (depth := max(depths.values(), default=0)) > limits.PLAN_DEPTH:
        yield Fault("too_deep", None, f"Playbooks are nested {depth} deep, and the limit is {limits.PLAN_DEPTH}.")
    elif (count := size(plan)) > limits.STEPS_PER_TASK:
        yield structure.too_many_steps(count)


def _sure_playbooks(plan: PlanSpec, known: Mapping[str, PlanSpec]) -> list[str]:
    return [step.playbook for step in plan.steps if step.playbook and step.playbook in known and _sure_runs(step)]


def _sure_runs(step: StepSpec) -> int:
    """How many times a step runs at the least."""
    if step.when is not None:
        return 0
    if step.each is None:
        return 1
    each = step.each["$literal"] if templates.marker_of(step.each) == "$literal" else step.each
    return len(each) if isinstance(each, list) else 0
