"""A task takes the first live route that has it inside, and the first such shadow route starts a shadow run."""

import msgspec

from jitney_core.plans.model import Playbook
from jitney_core.tasks.events import Routed
from jitney_core.tasks.requests import Beside, Choice
from jitney_core.tasks.state import Task
from jitney_supervisor.decisions.state import State
from jitney_supervisor.scheduling.routes import RouteRule, in_words


def choose(state: State, task: Task, playbook: str) -> None:
    """`playbook` is the one that the task would get with no routes, if any."""
    request, playbook = task.request, state.registry.catalogue.playbook_names.shorten(playbook)
    taken: dict[bool, RouteRule] = {}
    reasons, passed = [], []
    for rule in state.fleet.routes.rules:
        if rule.shadow in taken or not rule.holds(request, playbook):
            continue
        position = rule.position(task.id, request)
        if position < rule.percent:
            taken[rule.shadow] = rule
        else:
            passed.append(rule.choice.route)
        reasons.append(_reason(rule, position))
    if not reasons:
        return
    live, shadow, shadow_id = taken.get(False), taken.get(True), ""
    if shadow:
        twin = msgspec.structs.replace(
            request, retry_of="", replan=False, beside=Beside("shadow", task.id, shadow.choice)
        )
        shadow_id = state.outbox.submit_beside(task, twin, "shadow")
    state.tasks.record(task, Routed(" ".join(reasons), live.choice if live else Choice(), passed, shadow_id))


def playbook_for(state: State, task: Task, name: str, home: str = "") -> Playbook | None:
    """As the version of its app that may serve this task declares it. Raises `AmbiguousName`.

    It comes under its shortest name, which is the one for the journal.
    """
    registry, names = state.registry, state.registry.catalogue.playbook_names
    if (full := names.resolve(name, home)) is None:
        return None
    if not (state.fleet.routes.name_versions or task.choice.version):
        return registry.catalogue.playbooks[names.shortest(full)]
    having = [it for it in registry.manifests if it.app == full.app and full.name in (one.name for one in it.playbooks)]
    if not (eligible := state.fleet.routes.eligible(task.choice, having)):
        return None
    playbook = next(it for it in eligible[-1].playbooks if it.name == full.name)
    return msgspec.structs.replace(playbook, name=names.shortest(full))


def _reason(rule: RouteRule, position: float) -> str:
    grounds = [f"{rule.when.source} holds"] if rule.when else []
    if rule.percent < 100:
        grounds.append(f"its {rule.by} falls at {position:.2f}, and the route takes those below {rule.percent:g}")
    verb = "starts a shadow run with" if rule.shadow else "chooses"
    effect = f"{verb} {in_words(rule.choice)}" if position < rule.percent else "leaves it out"
    return f"Route {rule.choice.route!r} {effect}: {'; '.join(grounds) or 'it takes every task'}."
