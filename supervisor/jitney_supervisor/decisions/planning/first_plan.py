"""A task gets its plan: the one that it names, the playbook whose examples its text is most like, or a model's."""

import msgspec

from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans import feasibility, parsing
from jitney_core.plans.model import Mode, PlanSpec
from jitney_core.plans.names import AmbiguousName
from jitney_core.plans.structure import Fault
from jitney_core.services.memory import InCharge
from jitney_core.tasks.calls import BUILT_IN_APP, Failure
from jitney_core.tasks.events import Ended, Planned, PlanningWaits
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForDefinition, ForPlanner, Wait
from jitney_supervisor.agents.planner.briefs import Filled, Proposal
from jitney_supervisor.decisions import confirmation, signals
from jitney_supervisor.decisions.conversations import handoffs
from jitney_supervisor.decisions.planning import rollout
from jitney_supervisor.decisions.planning.consulting import consult, senders_day
from jitney_supervisor.decisions.state import State
from jitney_supervisor.routing.parameters import ParameterError, bind, with_attachments
from jitney_supervisor.routing.route import Route

_LEARNED = "Only earlier confirmations and choices make the text fit a playbook. "
"""It opens the reason of such a route. The reason is journaled, so this is still known after a parameter is filled."""


class _Obstacle(Exception):
    def __init__(self, code: str, message: str, *, may_pass: bool = False, patient: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.may_pass = may_pass
        """A process that has not announced itself yet could remove it."""
        self.patient = patient
        """The task waits for that until its deadline, and not just for `grace_seconds`."""


class _NotYet(Exception):
    """The router or the planner is at work, and its answer will bring the task back here."""


def plan(state: State, task: Task) -> None:
    try:
        planned = _choose(state, task)
    except _NotYet:
        return
    except _Obstacle as obstacle:
        _wait_or_refuse(state, task, obstacle)
    else:
        state.planning.unplanned.pop(task, None)
        state.tasks.record(task, planned)
        signals.apply_standing(state, task)  # A signal for a playbook can match only now.


def would_be_refused(state: State, task: Task) -> bool:
    """Whether what the request names could not be planned now. It records nothing, and does not judge free text."""
    request = task.request
    if request.is_secret:
        return True
    try:
        if request.plan is not None:
            _from_plan(state, task, parsing.parse_plan(request.plan), "")
        elif request.skills is not None:
            _from_plan(state, task, parsing.single_step(request.skills, request.parameters), "")
        elif request.playbook:
            if (playbook := rollout.playbook_for(state, task, request.playbook)) is None:
                return True
            _stop_at(state.registry.faults(playbook))
            given = with_attachments(playbook, request.parameters, request.files)
            bind(playbook, given, text=request.text, today=senders_day(state, task))
    except ParameterError as error:
        return error.name in request.parameters or not _may_fill(state, task)
    except (_Obstacle, AmbiguousName, DefinitionError, InputError):
        return True
    return False


def _wait_or_refuse(state: State, task: Task, obstacle: _Obstacle) -> None:
    assert task.admitted_at is not None
    began_at = max(task.admitted_at, task.request.start_at or 0.0, task.key_taken_at or 0.0)
    until = task.deadline_at if obstacle.patient else began_at + state.settings.grace_seconds
    if obstacle.may_pass and state.now < until:
        _wait(state, task, ForDefinition(str(obstacle)), until)
    else:
        state.tasks.end(task, Ended(TaskState.REFUSED, code=obstacle.code, message=str(obstacle)))


def _wait(state: State, task: Task, wait: Wait, until: float) -> None:
    state.planning.unplanned.setdefault(task, None)
    if (task.wait, task.wait_until) != (wait, until):
        state.tasks.record(task, PlanningWaits(str(wait), until, wait))


def _choose(state: State, task: Task) -> Planned:
    request = task.request
    if request.is_secret:  # As a request of its own, a password would be shown to a model or an agent.
        raise _Obstacle("question_closed", "The message is a secret, and the question that it answers has closed.")
    if task.consultations.keys() - {"recall"}:
        return _from_consultation(state, task)
    is_text = not request.playbook and request.plan is None and request.skills is None
    if is_text and (planned := _from_handoff(state, task)):
        return planned
    if state.fleet.routes.rules and task.routed is None and request.beside is None:
        routed = _route(state, task).playbook if is_text and state.fleet.routes.read_playbook else None
        rollout.choose(state, task, routed or request.playbook)
    try:
        if request.plan is not None:
            return _from_plan(state, task, parsing.parse_plan(request.plan), "The request holds its plan.")
        if request.skills is not None:
            step = parsing.single_step(request.skills, request.parameters)
            return _from_plan(state, task, step, "The request names the skills of one step.")
    except (DefinitionError, InputError) as error:
        raise _Obstacle("bad_plan", str(error)) from None
    choice = task.choice
    if choice.playbook:
        opening = _opening(state.planning.unplanned.get(task))
        return _from_playbook(state, task, choice.playbook, f"{opening}Route {choice.route!r} chose the playbook.")
    if choice.mode and state.planning.capacity.available:
        raise _ask_for_plan(state, task, f"Route {choice.route!r} chose the planner.", choice.mode)
    if request.playbook:
        return _from_playbook(state, task, request.playbook, "The request names the playbook.")
    return _from_text(state, task)


def _from_handoff(state: State, task: Task) -> Planned | None:
    if (step := task.consultations.get("recall")) is None:
        if not handoffs.may_stand(state, task):
            return None
        consult(state.tasks, task, "recall", "An earlier turn may have handed the conversation to an agent.")
    if step is None or not step.finished:
        raise _NotYet
    return handoffs.stay(state, task, msgspec.convert(step.value, InCharge)) if step.value else None


def _from_plan(state: State, task: Task, plan: PlanSpec, reason: str) -> Planned:
    parameters = task.request.parameters if task.request.plan is not None else {}
    schema = {"type": "object", "properties": {name: {} for name in parameters}, "additionalProperties": False}
    _stop_at(feasibility.check(plan, state.registry.catalogue, parameters=schema))
    return Planned(reason, plan, parameters=parameters)


def _from_playbook(state: State, task: Task, name: str, reason: str, filled: Filled | None = None) -> Planned:
    registry, request = state.registry, task.request
    try:
        playbook = rollout.playbook_for(state, task, name)
    except AmbiguousName as error:
        raise _Obstacle(error.code, str(error)) from None
    if playbook is None:
        known = bool(registry.catalogue.playbook_names.meanings(name))
        message = f"There is no playbook {name!r}. {nearest(name, registry.catalogue.playbooks)}"
        if known:
            message = f"No version that may serve this task has playbook {name!r}."
        raise _Obstacle("unknown_playbook", message, may_pass=True, patient=known)
    sent = with_attachments(playbook, request.parameters, request.files)
    try:
        parameters = bind(
            playbook, filled.parameters if filled else sent, text=request.text, today=senders_day(state, task)
        )
    except ParameterError as error:
        if filled or error.name in sent or not _may_fill(state, task):
            raise _Obstacle(error.code, str(error)) from None
        consult(state.tasks, task, "fill", reason, playbooks=[name])
        raise _NotYet from None
    _stop_at(registry.faults(playbook))
    answered, learned = [*sent, *(filled.answered if filled else ())], reason.startswith(_LEARNED)
    guess = confirmation.about_playbook(state, task, playbook, parameters, answered, learned=learned)
    return Planned(reason, playbook.plan, playbook.name, parameters, guess=guess)


def _may_fill(state: State, task: Task) -> bool:
    request = task.request
    can_read = state.planning.capacity.available and request.text.strip()
    return bool(request.conversation or can_read or state.settings.planner.missing_parameter == "ask")


def _from_text(state: State, task: Task) -> Planned:
    route, settings = _route(state, task), state.settings.planner
    if route.playbook is not None:
        rivals = f" Next: {', '.join(route.candidates[1:3])}." if route.candidates[1:] else ""
        reason = f"The text is most like this playbook's examples, with confidence {route.confidence:.2f}.{rivals}"
        return _from_playbook(state, task, route.playbook, _opening(route) + reason)
    closest = f"Nearest: {', '.join(route.candidates[:3])}." if route.candidates else "No playbook has examples."
    unsure = f"The text fits no playbook. {closest}"
    if state.planning.capacity.available and _has_apps(state):
        raise _ask_for_plan(state, task, unsure, settings.mode)
    if not state.registry.playbooks:
        raise _Obstacle("no_playbook", "No playbook is known, so the text cannot be routed.", may_pass=True)
    if settings.unsure == "ask":
        names = dict.fromkeys([*route.candidates, *state.registry.catalogue.playbooks])
        consult(state.tasks, task, "choose", unsure, playbooks=list(names))
        raise _NotYet
    raise _Obstacle("no_playbook", unsure)


def _opening(route: Route | None) -> str:
    return _LEARNED if route and route.learned else ""


def _has_apps(state: State) -> bool:
    return any(manifest.app != BUILT_IN_APP for manifest in state.registry.manifests)


def _route(state: State, task: Task) -> Route:
    if not state.registry.playbooks:
        return Route(None, 0.0, [])
    if (route := state.planning.unplanned.setdefault(task, None)) is None:
        state.planning.to_route[task.id] = task.request
        raise _NotYet
    return route


def _ask_for_plan(state: State, task: Task, reason: str, mode: Mode) -> _NotYet:
    if state.planning.capacity.ask(task):
        consult(state.tasks, task, "plan", reason, mode=mode)
    else:
        _wait(state, task, ForPlanner(), task.deadline_at)
    return _NotYet()


def _from_consultation(state: State, task: Task) -> Planned:
    *_, step = task.consultations.values()
    asked = step.consults
    assert asked is not None
    if not step.finished:
        raise _NotYet
    if step.failure:
        raise _refusal(step, step.failure)
    match asked.purpose:
        case "choose":
            return _from_playbook(state, task, step.value, f"{asked.reason} A person chose the playbook.")
        case "fill":
            filled = msgspec.convert(step.value, Filled)
            return _from_playbook(state, task, asked.playbooks[0], f"{asked.reason} {filled.reason}", filled)
        case _:
            proposal = msgspec.convert(step.value, Proposal)
            reason, agenda = f"{asked.reason} {proposal.reason}", proposal.agenda
            guess = confirmation.about_model_plan(task, reused=bool(agenda.reused))
            return Planned(reason, proposal.plan, "", proposal.parameters, agenda, guess)


def _refusal(step: Step, failure: Failure) -> _Obstacle:
    assert step.consults is not None
    if step.consults.purpose == "choose":
        return _Obstacle("no_playbook", f"{step.consults.reason} {failure.message}")
    return _Obstacle(failure.code, failure.message)


def _stop_at(faults: list[Fault]) -> None:
    if faults:
        raise _Obstacle(faults[0].code, " ".join(fault.message for fault in faults), may_pass=faults[0].may_pass)
