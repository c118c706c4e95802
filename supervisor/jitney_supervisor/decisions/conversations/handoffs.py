"""An agent hands its step to another, which then has the conversation's later turns too.

The new agent runs as a step under the old one. Who has a conversation is kept with its history, by the memory service.
"""

from msgspec.structs import replace

from jitney_core import limits
from jitney_core.errors import shorten
from jitney_core.plans import feasibility, parsing
from jitney_core.plans.model import PlanSpec
from jitney_core.services.memory import InCharge
from jitney_core.tasks.calls import TOO_MANY_HANDOFFS, UNKNOWN_AGENT, Failure, Handoff
from jitney_core.tasks.events import Guess, HandedOff, Planned
from jitney_core.tasks.state import Step, Task
from jitney_core.values import Json
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.state import State


def accept(state: State, step: Step, handoff: Handoff, input: dict[str, Json]) -> PlanSpec | Failure:
    """Record the hand-off and return the plan that goes on from it, or say why it cannot be made."""
    assert step.assigned is not None
    agent, earlier = step.assigned.winner.agent, _before(step)
    if len(earlier) >= limits.HANDOFFS:
        path = ", ".join([*(it.agent for it in earlier), agent, handoff.to])
        message = f"The turn has been handed off {len(earlier)} times, which is the limit: {path}."
        return Failure(TOO_MANY_HANDOFFS, message, True)
    if (plan := _plan_for(state, handoff.app, handoff.to, input)) is None:
        return Failure(UNKNOWN_AGENT, f"Agent {agent!r} hands off to {handoff.to!r}, which no worker has.", True)
    reason, guessed = shorten(handoff.reason, 1_000), _is_guessed(state, step.task)
    state.tasks.record(step.task, HandedOff(step.id, agent, handoff.to, reason, handoff.app, guessed))
    return plan


def may_stand(state: State, task: Task) -> bool:
    """Whether an earlier turn may have handed off the conversation. If no agent can, memory need not be asked."""
    return task.turn is not None and any(agent.handoffs for _, agent in state.registry.catalogue.agents)


def stay(state: State, task: Task, in_charge: InCharge) -> Planned | None:
    """The plan of a message that names nothing. None if the agent is gone, and the text is then routed as usual."""
    if (plan := _plan_for(state, in_charge.app, in_charge.agent, task.request.parameters)) is None:
        return None
    guess = None
    if in_charge.guessed:
        guess = Guess(True, "The conversation came to this agent by a playbook that was inferred from text.")
    return Planned(f"An earlier turn handed the conversation to agent {in_charge.agent!r}.", plan, guess=guess)


def introduction(step: Step) -> str:
    """What an agent is told of the hand-off that brought it its step."""
    handoff = step.group.owner.handoff if step.group.owner else None
    return f"Agent {handoff.agent!r} handed this to you. {handoff.reason}" if handoff else ""


def _before(step: Step) -> list[HandedOff]:
    owner = step.group.owner
    return [*_before(owner), owner.handoff] if owner and owner.handoff else []


def _plan_for(state: State, app: str, name: str, input: dict[str, Json]) -> PlanSpec | None:
    """The name is that of one of the app's agents, or else a skill."""
    catalogue = state.registry.catalogue
    own = next((list(it.skills) for of, it in catalogue.agents if (of, it.name) == (app, name)), [name])
    plan = replace(parsing.single_step([name] if name in own else own, input), app=app)
    return None if feasibility.check(plan, catalogue) else plan


def _is_guessed(state: State, task: Task) -> bool:
    """Later turns have no playbook of their own, so they are confirmed if this turn's playbook could have been."""
    if not (task.planned and task.planned.guess):
        return False
    playbook = playbook_for(state, task, task.playbook, task.planned.plan.app) if task.playbook else None
    return playbook is None or playbook.confirm is not False
