"""A retry that follows today's playbooks, with the parameters that the failed task had.

Steps are paired by their ids. A step keeps its result only if it is declared as it was, and so are all those that it
comes after. Any other runs afresh, and three rules keep it from repeating a write unasked:

- It inherits the writes of the earlier step with its id. The same call gets the recorded result, and another call in
  its place is put to a person, as when an agent's code has changed.
- A call to a tool that any other step has written with is put to a person.
- If a step that wrote is gone, or now does other work, then every write is, since another tool may do the same.
"""

from functools import cache

from msgspec.structs import replace

from jitney_core.errors import InputError
from jitney_core.plans.model import PlanSpec, StepSpec
from jitney_core.tasks import events
from jitney_core.tasks.awaited import NamedSignal
from jitney_core.tasks.state import Group, Mail, Phase, Step, Task
from jitney_core.values import Json
from jitney_supervisor.decisions import confirmation, mail, retries
from jitney_supervisor.decisions.planning.consulting import senders_day
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.state import State, Tasks
from jitney_supervisor.routing.parameters import bind
from jitney_supervisor.scheduling.fleet import home_of


def refusal(state: State, task: Task, earlier: Task) -> tuple[str, str] | None:
    """Why today's playbooks cannot take up this task."""
    try:
        if earlier.root:
            _as_today(state, task, earlier.root)
    except InputError as error:
        return "cannot_replan", f"Task {earlier.id!r} cannot be replanned. {error}"
    return None


def inherit(state: State, task: Task, earlier: Task) -> None:
    if earlier.root is None:
        retries.inherit(state.tasks, task, earlier)
        return
    retries.inherit_undone(state.tasks, task, earlier)
    plan, parameters = _as_today(state, task, earlier.root)
    reason = f"It retries task {earlier.id!r}, with today's playbooks."
    guess = confirmation.inherited(earlier)
    state.tasks.record(task, events.Planned(reason, plan, earlier.root.playbook, parameters, earlier.agenda, guess))
    for guard in earlier.guards:
        state.tasks.record(task, guard)
    assert task.root is not None
    afresh = _carry_over(state, earlier.root, task.root)
    _keep_used_signals(state.tasks, task, earlier)
    mail.inherit(state.tasks, task, earlier)

    # An earlier guard holds writes whose steps had gone before this plan, and they may be repeated here too.
    orphans = [write for guard in earlier.guards if guard.any_arguments or guard.under for write in guard.writes]
    others: list[events.Write] = []
    for write in earlier.writes:
        old, new = earlier.steps.get(write.step), task.steps.get(write.step)
        if task.undone_before.get(write.call_id) or (old and old.undoes):
            continue  # An undone write is meant to be made again.
        (others if old and new and _work(new.spec) == _work(old.spec) else orphans).append(replace(write, result=None))
    for writes in (others, orphans):
        if writes and afresh:
            state.tasks.record(task, events.WritesGuarded(writes, any_arguments=writes is orphans, changed=afresh))


def _as_today(state: State, task: Task, group: Group) -> tuple[PlanSpec, dict[str, Json]]:
    """A plan that came from no playbook stays as it is."""
    assert group.plan is not None
    if not group.playbook:
        return group.plan, group.parameters
    home = home_of(group.owner) if group.owner else group.plan.app
    if (playbook := playbook_for(state, task, group.playbook, home)) is None:
        raise InputError(f"There is no playbook {group.playbook!r} any more.")
    if faults := state.registry.faults(playbook):
        raise InputError(" ".join(fault.message for fault in faults))
    return playbook.plan, bind(playbook, group.parameters, text="", today=senders_day(state, task))


def _carry_over(state: State, old: Group, new: Group) -> list[str]:
    """Give the new steps what still holds of the old ones. Returns the ids of those that run afresh."""

    @cache
    def is_unchanged(name: str) -> bool:
        spec, before = new.steps[name].spec, old.steps.get(name)
        if before is None or replace(before.spec, retries=spec.retries, timeout=spec.timeout) != spec:
            return False
        return new.plan is None or all(map(is_unchanged, spec.after))

    afresh = []
    for name, step in new.steps.items():
        before = old.steps.get(name)
        if before and is_unchanged(name):
            afresh += _resume(state, before, step)
        else:
            if before:
                retries.inherit_calls(state.tasks, before, step)
            afresh.append(step.id)
    return afresh


def _resume(state: State, old: Step, new: Step) -> list[str]:
    if old.children is None or old.stale or old.phase is Phase.SUCCEEDED:
        retries.copy(state.tasks, old, new)
        return []
    retries.inherit_calls(state.tasks, old, new)
    if old.children.plan is None:
        state.tasks.record(new.task, events.StepFannedOut(new.id, [it.item for it in old.children.steps.values()]))
    else:
        try:
            plan, parameters = _as_today(state, new.task, old.children)
        except InputError:
            return [new.id]  # It enters its playbook anew, and fails there with the cause.
        state.tasks.record(new.task, events.StepExpanded(new.id, plan, old.children.playbook, parameters))
    assert new.children is not None
    return _carry_over(state, old.children, new.children)


def _keep_used_signals(tasks: Tasks, task: Task, earlier: Task) -> None:
    """A step that is gone or runs afresh gives back the signals that it used, since nobody will send them again."""
    for old in earlier.steps.values():
        if not old.history or old.stale or ((new := task.steps.get(old.id)) and new.has_value):
            continue
        for wait, winner in old.history.winners.items():
            option = old.history.waits[wait].get(winner.label)
            if not (isinstance(option, NamedSignal) and winner.signal):
                continue
            if not (task.mail and Mail.key(option.name, winner.signal) in task.mail):
                tasks.record(task, events.SignalReceived(winner.signal, option.name, winner.value))


def _work(spec: StepSpec) -> tuple[object, ...]:
    return set(spec.skills), spec.tool, spec.playbook
