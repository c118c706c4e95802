"""A task gets its plan: the one that it names, or else the playbook whose examples its text is most like."""

from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.journal.events import Ended, Planned, PlanningWaits
from jitney_core.journal.summary import TaskState
from jitney_core.plans import feasibility, parsing
from jitney_core.plans.model import PlanSpec
from jitney_core.plans.structure import Fault
from jitney_supervisor.decisions import signals
from jitney_supervisor.decisions.world import World
from jitney_supervisor.routing.parameters import ParameterError, bind
from jitney_supervisor.tasks.state import Task


class _Obstacle(Exception):
    def __init__(self, code: str, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.may_pass = may_pass
        """A process that has not announced itself yet could remove it."""


def plan(world: World, task: Task) -> None:
    assert task.admitted_at is not None
    try:
        planned = _choose(world, task)
    except _Obstacle as obstacle:
        until = task.admitted_at + world.settings.grace_seconds
        if not obstacle.may_pass or world.now >= until:
            world.end(task, Ended(TaskState.REFUSED, code=obstacle.code, message=str(obstacle)))
            return
        world.unplanned.setdefault(task, None)
        reason = f"{obstacle} Waiting in case a process that has it starts."
        if task.waits is None or (task.waits.reason, task.waits.until) != (reason, until):
            world.record(task, PlanningWaits(reason, until))
    else:
        if planned:
            world.unplanned.pop(task, None)
            world.record(task, planned)
            signals.apply_standing(world, task)  # A signal for a playbook can match only now.


def _choose(world: World, task: Task) -> Planned | None:
    """None while the router is at work."""
    request = task.request
    try:
        if request.plan is not None:
            return _from_plan(world, task, parsing.parse_plan(request.plan), "The request holds its plan.")
        if request.skills is not None:
            step = parsing.single_step(request.skills, request.parameters)
            return _from_plan(world, task, step, "The request names the skills of one step.")
    except (DefinitionError, InputError) as error:
        raise _Obstacle("bad_plan", str(error)) from None
    if request.playbook:
        return _from_playbook(world, task, request.playbook, "The request names the playbook.")
    return _from_text(world, task)


def _from_plan(world: World, task: Task, plan: PlanSpec, reason: str) -> Planned:
    parameters = task.request.parameters if task.request.plan is not None else {}
    schema = {"type": "object", "properties": {name: {} for name in parameters}, "additionalProperties": False}
    _stop_at(feasibility.check(plan, world.registry.catalogue, parameters=schema))
    return Planned(reason, plan, parameters=parameters)


def _from_playbook(world: World, task: Task, name: str, reason: str) -> Planned:
    playbooks = world.registry.catalogue.playbooks
    if name not in playbooks:
        raise _Obstacle("unknown_playbook", f"There is no playbook {name!r}. {nearest(name, playbooks)}", may_pass=True)
    playbook, request = playbooks[name], task.request
    try:
        parameters = bind(playbook, request.parameters, text=request.text, at=task.admitted_at or world.now)
    except ParameterError as error:
        raise _Obstacle(error.code, str(error)) from None
    _stop_at(world.registry.faults(playbook))
    return Planned(reason, playbook.plan, name, parameters)


def _from_text(world: World, task: Task) -> Planned | None:
    if not world.registry.playbooks:
        raise _Obstacle("no_playbook", "No playbook is known, so the text cannot be routed.", may_pass=True)
    route = world.unplanned.setdefault(task, None)
    if route is None:
        world.to_route.append(task)
        return None
    if route.playbook is None:
        closest = f"Nearest: {', '.join(route.candidates[:3])}." if route.candidates else "No playbook has examples."
        raise _Obstacle("no_playbook", f"The text fits no playbook. {closest}")
    rivals = f" Next: {', '.join(route.candidates[1:3])}." if route.candidates[1:] else ""
    reason = f"The text is most like this playbook's examples, with confidence {route.confidence:.2f}.{rivals}"
    return _from_playbook(world, task, route.playbook, reason)


def _stop_at(faults: list[Fault]) -> None:
    if faults:
        raise _Obstacle(faults[0].code, " ".join(fault.message for fault in faults), may_pass=faults[0].may_pass)
