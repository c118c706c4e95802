"""The steps that undo a task's writes, and what came of them.

Each write that has an undo gets one step. They form a chain, newest write first. A step that succeeds has an
`UndoOutcome` as its value. One that fails leaves its write standing, and the chain goes on.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from jitney_core.plans.model import PlanSpec, StepSpec
from jitney_core.tasks.events import Undoing, Write
from jitney_core.tasks.graph import add_plan
from jitney_core.tasks.state import Group, Phase, Step, Task


def newest_first(task: Task) -> list[str]:
    """The ids of the calls that have an undo, and that took effect or may have."""
    numbered = [(write.undo.number, write.call_id) for write in task.writes if write.undo]
    return [call_id for _, call_id in sorted(numbered, reverse=True)]


def add_undo_steps(task: Task, event: Undoing) -> None:
    by_id = {write.call_id: write for write in task.writes}
    writes = [by_id[call_id] for call_id in event.calls]
    specs: list[StepSpec] = []
    for write in writes:
        assert write.undo is not None
        # A retry that undoes the same write gives the step the same id, so the ledger knows the undo as a repeat.
        id = f"undo:{write.step}:{write.undo.number}"
        specs.append(StepSpec(id, tool=write.undo.by, after=[spec.id for spec in specs[-1:]], optional=True))
        if origin := task.steps.get(write.step):
            # A step that succeeded may have left a write waiting at the tool service. It must not start now.
            task.revoked[origin.id], task.fence_moved = origin.attempt, True
    for step, write in zip(add_plan(task, None, PlanSpec(specs), "", {}).steps.values(), writes, strict=True):
        step.undoes = write


def is_done(task: Task) -> bool:
    """No step is added after the undo steps, so the task's last step ends their chain."""
    return next(reversed(task.steps.values())).finished


def undone(task: Task) -> list[Write]:
    """In the order in which they were undone."""
    return [replace(write, made=True, undo=None) for step, write in _undo_steps(task) if step.value == "undone"]


def standing(task: Task) -> list[Write]:
    """The writes that are in effect. One is not `made` if nobody knows whether it is."""
    gone = {write.call_id for step, write in _undo_steps(task) if step.value in ("undone", "not_made")}
    unsure = perhaps_undone(task)
    return [
        replace(write, made=write.made and write.call_id not in unsure, undo=None)
        for write in task.writes
        if write.call_id not in gone
    ]


def no_longer_held(task: Task) -> set[str]:
    """The calls whose results a retry must not rely on, because their undo steps found or left nothing of theirs."""
    return {write.call_id for step, write in _undo_steps(task) if step.phase is Phase.SUCCEEDED}


def perhaps_undone(task: Task) -> set[str]:
    """The calls whose undo started, and was then given up."""
    return {
        write.call_id
        for step, write in _undo_steps(task)
        if step.phase is not Phase.SUCCEEDED and step.history and step.history.writes
    }


def _undo_steps(task: Task) -> Iterator[tuple[Step, Write]]:
    return ((step, step.undoes) for step in task.steps.values() if step.undoes) if task.undoing else iter(())


def mark_stale(group: Group, calls: set[str]) -> bool:
    """Mark the steps that made these calls, and all that come after them. Returns whether the group has any."""
    affected = []
    for name, step in group.steps.items():
        ran_stale = [run for run in step.runs if mark_stale(run.group, calls)]
        step.stale = bool(ran_stale) or (step.history is not None and not calls.isdisjoint(step.history.writes))
        if (step.children and mark_stale(step.children, calls)) or step.stale:
            affected.append(name)
    later = defaultdict(list)
    for step in group.steps.values() if group.plan else ():
        for name in step.spec.after:
            later[name].append(step)
    for name in affected:  # It grows as the walk goes on.
        for step in later.pop(name, ()):
            step.stale = True
            affected.append(step.spec.id)
    return bool(affected)


def mark_reviews(task: Task) -> None:
    """A doubt about a write that is to be undone gives a person other choices."""
    for review in task.reviews.values():
        if task.undoing and review.question.kind == "in_doubt" and review.question.call_id in task.undoing.calls:
            review.question, task.reviews_changed = replace(review.question, undoing=True), True
