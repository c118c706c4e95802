"""Asking the built-in planner. It answers as a step of the task, so it has checkpoints, the gate and the budget."""

from collections.abc import Sequence
from datetime import date

import msgspec

from jitney_core.errors import InputError
from jitney_core.plans.manifest import Manifest
from jitney_core.plans.model import Mode
from jitney_core.process.clock import day_in
from jitney_core.services.operations import Caller
from jitney_core.services.tools import may_ever_call
from jitney_core.tasks.calls import BUILT_IN_APP, TOOL_SKILL
from jitney_core.tasks.events import Agenda, Consulted, Purpose
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.values import Json
from jitney_supervisor.agents.planner.briefs import (
    ChooseBrief,
    FailedStep,
    FillBrief,
    FinishedStep,
    PlanBrief,
    PlannerBrief,
    RecallBrief,
)
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.secrets import SecretFinder
from jitney_supervisor.decisions.state import State, Tasks
from jitney_supervisor.routing.parameters import with_attachments


def consult(
    tasks: Tasks, task: Task, purpose: Purpose, reason: str, *, playbooks: Sequence[str] = (), mode: Mode | None = None
) -> None:
    number = 1
    while (id := f"jitney.{purpose}-{number}") in task.steps:
        number += 1
    tasks.record(task, Consulted(id, purpose, reason, list(playbooks), mode))


def senders_day(state: State, task: Task) -> date:
    """The date where the sender was when the task was admitted."""
    return day_in(_senders_zone(state, task), task.admitted_at or state.now)


def _senders_zone(state: State, task: Task) -> str:
    return task.request.zone or state.settings.zone


def input_of(state: State, step: Step) -> dict[str, Json]:
    """The planner's input. It is made at each assignment and never journaled, so it names what is live then."""
    return {"brief": msgspec.to_builtins(_brief(state, step))}


def _brief(state: State, step: Step) -> PlannerBrief:
    task, asked = step.task, step.consults
    assert asked is not None
    if asked.purpose == "recall":
        return RecallBrief()
    if asked.purpose == "choose":
        return ChooseBrief(asked.playbooks)
    if asked.purpose == "fill":
        if (playbook := playbook_for(state, task, asked.playbooks[0])) is None:
            raise InputError(f"Playbook {asked.playbooks[0]!r} has gone since the task was routed to it.")
        today, zone = senders_day(state, task), _senders_zone(state, task)
        use_model, ask_user = state.planning.capacity.available, task.turn is not None
        given = with_attachments(playbook, task.request.parameters, task.request.files)
        finder = SecretFinder(state.registry.catalogue, state.settings.audit.secret_fields)
        secret = sorted(finder.secret_parameters(asked.playbooks[0], playbook))
        return FillBrief(playbook, given, today, use_model, zone, ask_user, secret)
    brief = PlanBrief(
        agenda=task.agenda or Agenda(asked.mode or state.settings.planner.mode),
        today=senders_day(state, task),
        offer=_offer(state, task),
        given=task.request.parameters,
    )
    if root := task.root:
        brief.first, brief.parameters, brief.writes = False, root.parameters, task.writes
        brief.finished = [FinishedStep(it.spec, it.value) for it in root.steps.values() if it.has_value]
        brief.dropped = [it.spec for it in root.steps.values() if it.phase is Phase.CANCELLED]
        brief.troubles = [FailedStep(it.step, task.steps[it.step].spec, it.failure) for it in task.unhandled_failures]
    return brief


def _offer(state: State, task: Task) -> Manifest:
    """If no app is live at all, as in a restart, what was last seen is the best guess."""
    live = [it for it in state.registry.live if it.app != BUILT_IN_APP]
    manifests = live or [it for it in state.registry.manifests if it.app != BUILT_IN_APP]
    workers = [it for it in manifests if it.role == "worker"]
    eligible: list[Manifest] = []
    for app in dict.fromkeys(it.app for it in workers):
        eligible += state.fleet.routes.eligible(task.choice, (it for it in workers if it.app == app))
    offer = state.registry.catalogue.offer([*eligible, *(it for it in manifests if it.role != "worker")])
    offer.playbooks = [msgspec.structs.replace(it, examples=it.examples[:1]) for it in offer.playbooks]
    caller = Caller(tenant=task.request.tenant, user=task.request.user, task_id=task.id, agent=TOOL_SKILL)
    offer.tools = [it for it in offer.tools if may_ever_call(it.allow, caller)]
    return offer
