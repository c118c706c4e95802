"""The ways that a step ends, fails or grows children."""

import zlib

from jitney_core import limits
from jitney_core.crew.degradation import Level
from jitney_core.errors import InputError, nearest, shorten
from jitney_core.plans import feasibility, templates
from jitney_core.plans.model import PlanSpec
from jitney_core.plans.structure import Fault
from jitney_core.tasks import events
from jitney_core.tasks.calls import MODELS_DOWN, Failure, Note
from jitney_core.tasks.state import Step
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForModel
from jitney_core.values import Json
from jitney_core.wire import AgentMessage, Stop
from jitney_supervisor.decisions import criteria, undoing
from jitney_supervisor.decisions.planning import replanning
from jitney_supervisor.decisions.planning.consulting import senders_day
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.state import Outbox, State
from jitney_supervisor.routing.parameters import bind
from jitney_supervisor.scheduling.fleet import Fleet, home_of

_LONGEST_BACKOFF_SECONDS = 60.0


def fill(step: Step, template: Json) -> Json:
    return templates.fill(template, step=step.scope.value_of, parameters=step.scope.parameters, item=step.item)


def input_of(step: Step) -> dict[str, Json]:
    input = fill(step, step.spec.input)
    if not isinstance(input, dict):
        raise InputError(f"A step's input must be an object, and this is {shorten(repr(input), 80)}.")
    return input


def succeed(state: State, step: Step, value: Json) -> None:
    """Record the step's value, or fail the step if the value does not meet its criteria."""
    task = step.task
    if failure := _unmet(state, step, value):
        fail(state, step, failure)
        return
    state.tasks.record(task, events.StepSucceeded(step.id, value))
    if task.agenda and step.group is task.root and (failure := criteria.contradiction(step)):
        if replanning.may_replan(state, task, failure):
            state.tasks.record(task, events.SetBack(step.id, failure))
        else:  # The difference may be harmless, so it is only noted if the planner cannot be asked.
            state.tasks.record(task, events.Noted(step.id, Note("contradiction", "contradiction", failure.message)))


def _unmet(state: State, step: Step, value: Json) -> Failure | None:
    if step.spec.done_when is None:
        return None
    with state.turn.counting(step.task) as account:
        return criteria.unmet(step, value, account.effort)


def fail(state: State, step: Step, failure: Failure) -> None:
    """The failure climbs until it meets an optional step. At the top it calls for a replan, or ends the task."""
    if undoing.asks_about(state, step, failure):
        return
    task, failing = step.task, step
    while True:
        tolerated = failing.spec.optional
        state.tasks.record(task, events.StepFailed(failing.id, failure, tolerated))
        if tolerated:
            return
        if failing.group.owner is None:
            break
        failing = failing.group.owner
    if replanning.may_replan(state, task, failure):
        state.tasks.record(task, events.SetBack(step.id, failure))
    else:
        state.tasks.end(task, events.Ended(TaskState.FAILED, code=failure.code, message=failure.message, step=step.id))


def fail_attempt(state: State, step: Step, failure: Failure) -> None:
    if failure.code == MODELS_DOWN and not failure.final and Level.NO_MODEL in state.degraded:
        state.tasks.record(step.task, events.StepHandedBack(step.id, str(ForModel()), ForModel()))
        return
    retries = state.settings.retries if step.retries is None else step.retries
    if not failure.final:  # An agent that rightly says "no such order" has done nothing wrong.
        state.fleet.observe(step, False, state.now)
    if failure.final or step.failures >= retries:
        fail(state, step, failure)
    else:
        state.tasks.record(step.task, events.AttemptFailed(step.id, failure, state.now + _backoff(state, step)))


def stop(fleet: Fleet, outbox: Outbox, step: Step, *, interrupt_writes: bool = False) -> None:
    """Tell the worker that holds the step, if any does, to give it up."""
    if slot := fleet.slots.get(step):
        message = AgentMessage(stop=Stop(step=step.id, attempt=step.attempt, interrupt_writes=interrupt_writes))
        outbox.tell(slot.agent.worker.address, step.task, message)


def fan_out(state: State, step: Step) -> None:
    items = fill(step, step.spec.each)
    if items is None:
        state.tasks.record(step.task, events.StepSkipped(step.id, "The list that it runs over is null."))
    elif not isinstance(items, list):
        raise InputError(f"'each' needs a list, and got {shorten(repr(items), 80)}.")
    elif _has_room(state, step, len(items)):
        state.tasks.record(step.task, events.StepFannedOut(step.id, items))


def enter_playbook(state: State, step: Step, name: str) -> None:
    playbooks = state.registry.catalogue.playbooks
    if playbook := playbook_for(state, step.task, name, home_of(step)):
        parameters = bind(playbook, input_of(step), text="", today=senders_day(state, step.task))
        event = events.StepExpanded(step.id, playbook.plan, playbook.name, parameters)
        _expand(state, step, event, state.registry.faults(playbook))
    else:
        fail(
            state, step, Failure("unknown_playbook", f"There is no playbook {name!r}. {nearest(name, playbooks)}", True)
        )


def enter_plan(state: State, step: Step, plan: PlanSpec) -> None:
    faults = feasibility.check(plan, state.registry.catalogue)
    _expand(state, step, events.StepExpanded(step.id, plan), faults)


def _expand(state: State, step: Step, event: events.StepExpanded, faults: list[Fault]) -> None:
    if faults:
        fail(state, step, Failure(faults[0].code, " ".join(fault.message for fault in faults), True))
    elif step.scope.depth >= limits.PLAN_DEPTH:
        message = f"Plans are nested more than {limits.PLAN_DEPTH} deep, which is the limit."
        fail(state, step, Failure("too_deep", message, True))
    elif _has_room(state, step, len(event.plan.steps)):
        state.tasks.record(step.task, event)


def _has_room(state: State, step: Step, more: int) -> bool:
    total = len(step.task.steps) + more
    if total > limits.STEPS_PER_TASK:
        message = f"The task would have {total:,} steps, and the limit is {limits.STEPS_PER_TASK:,}."
        fail(state, step, Failure("too_many_steps", message, True))
    return total <= limits.STEPS_PER_TASK


def _backoff(state: State, step: Step) -> float:
    """The jitter comes from the step's name, so that steps which failed together do not return together."""
    jitter = zlib.crc32(f"{step.task.id}\0{step.id}\0{step.attempt}".encode()) / 2**32
    seconds = state.settings.backoff_seconds * 2.0 ** min(step.failures, 30)
    return min(seconds * (1 + jitter / 4), _LONGEST_BACKOFF_SECONDS)
