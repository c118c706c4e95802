"""Growing a task's graph of steps, and moving a step through it."""

from collections.abc import Iterable

from jitney_core.plans.model import PlanSpec, Skill, StepSpec
from jitney_core.tasks.awaited import Run
from jitney_core.tasks.events import Consulted
from jitney_core.tasks.state import MOVES, PLANNER_SKILL, Group, Phase, Step, Task
from jitney_core.values import Json


def add_plan(task: Task, owner: Step | None, plan: PlanSpec, playbook: str, parameters: dict[str, Json]) -> Group:
    group = Group(owner, owner.scope.depth + 1 if owner else 1, plan, playbook, parameters, unfinished=len(plan.steps))
    prefix = f"{owner.id}/" if owner else ""
    for spec in plan.steps:
        group.steps[spec.id] = _add_step(task, prefix + spec.id, spec, group, group)
    for step in group.steps.values():
        for parent in step.spec.after:
            _link(group.steps[parent], step)
    _measure_heights(group)
    task.touched += [step for step in group.steps.values() if not step.blockers]
    return group


def revise_plan(task: Task, plan: PlanSpec, parameters: dict[str, Json]) -> Group:
    """A new group, which shares the steps that have a value. The others stay behind in the old one, as history."""
    assert task.root is not None
    group = Group(None, task.root.depth, plan, parameters=parameters)
    new = []
    for spec in plan.steps:
        if (kept := task.root.steps.get(spec.id)) and kept.has_value:
            group.steps[spec.id] = kept
        else:
            new.append(_add_step(task, spec.id, spec, group, group))
            group.steps[spec.id] = new[-1]
    for step in new:
        for name in step.spec.after:
            if not group.steps[name].finished:
                _link(group.steps[name], step)
    group.unfinished = len(new)
    task.touched += [step for step in new if not step.blockers]
    return group


def add_consultation(task: Task, asked: Consulted) -> Step:
    """The step is optional, so its failure does not end the task. The rule that consulted reads the failure."""
    spec = StepSpec(asked.step, {PLANNER_SKILL: Skill()}, optional=True)
    [step] = add_plan(task, None, PlanSpec([spec]), "", {}).steps.values()
    step.consults = asked
    return step


def add_run(owner: Step, name: str, run: Run) -> Step:
    spec = StepSpec(name, playbook=run.playbook, input={"$literal": run.parameters}, optional=True)
    group = add_plan(owner.task, owner, PlanSpec([spec], app=run.app), "", {})
    group.depth = owner.scope.depth  # Only the playbook's own plan counts towards the limit on nesting.
    return group.steps[name]


def add_elements(owner: Step, items: list[Json]) -> Group:
    """With `concurrency` n, the first n are free to start, and each that finishes frees the next."""
    group = Group(owner, owner.scope.depth, unfinished=len(items))
    limit = owner.spec.concurrency or len(items)
    for index, item in enumerate(items):
        step = group.steps[str(index)] = _add_step(owner.task, f"{owner.id}[{index}]", owner.spec, group, owner.scope)
        step.item, step.height = item, owner.height
        if index < limit:
            owner.task.touched.append(step)
        else:
            step.blockers = 1
    return group


def move(step: Step, phase: Phase, at: float) -> None:
    task, before = step.task, step.phase
    assert phase in MOVES.get(before, ()), f"step {step.id!r} cannot go from {before} to {phase}"
    step.phase, step.wait = phase, None
    task.running += (phase is Phase.RUNNING) - (before is Phase.RUNNING)
    task.parked += (phase is Phase.REVIEW) - (before is Phase.REVIEW)
    task.touched.append(step)
    if before is Phase.RUNNING and phase not in (Phase.SUCCEEDED, Phase.EXPANDED):
        task.revoked[step.id], task.fence_moved = step.attempt, True
    if step.id in task.waiting and (phase is Phase.EXPANDED or phase not in MOVES):
        del task.waiting[step.id]
        step.calls.open_waits.clear()
        abandon_with_descendants(step.runs, at)
    if phase not in MOVES:
        step.ended_at = at
        if task.reviews:
            _withdraw_reviews(step)


def abandon(steps: Iterable[Step], at: float) -> None:
    for step in steps:
        if not step.finished:
            move(step, Phase.CANCELLED, at)


def abandon_with_descendants(steps: Iterable[Step], at: float) -> None:
    for step in steps:
        if not step.finished:
            abandon([step, *step.descendants()], at)


def release_dependents(step: Step) -> None:
    """Unblock what waits for a step that now has a value, even if that is null."""
    task, group = step.task, step.group
    group.unfinished -= 1
    for dependent in step.dependents:
        dependent.blockers -= 1
        if not dependent.blockers:
            task.touched.append(dependent)
    if group.plan is None and step.spec.concurrency:
        turn = len(group.steps) - group.unfinished - 1 + step.spec.concurrency
        if waiting := group.steps.get(str(turn)):
            waiting.blockers = 0
            task.touched.append(waiting)
    if not group.unfinished and group.owner:
        task.touched.append(group.owner)


def _add_step(task: Task, id: str, spec: StepSpec, group: Group, scope: Group) -> Step:
    while id in task.steps:  # A plan may name a step "a/b" and also have a step "a" with a child "b".
        id += "'"
    step = task.steps[id] = Step(id, task, spec, group, scope)
    if task.unclaimed_calls:
        step.history = task.unclaimed_calls.pop(id, None)
    return step


def _link(parent: Step, child: Step) -> None:
    parent.dependents.append(child)
    child.blockers += 1


def _measure_heights(group: Group) -> None:
    unmeasured = {step: len(step.dependents) for step in group.steps.values()}
    measured = [step for step, count in unmeasured.items() if not count]
    for step in measured:
        step.height = group.owner.height if group.owner else 0
    for step in measured:  # It grows as the walk goes on.
        for name in step.spec.after:
            parent = group.steps[name]
            parent.height = max(parent.height, step.height + 1)
            unmeasured[parent] -= 1
            if not unmeasured[parent]:
                measured.append(parent)


def _withdraw_reviews(step: Step) -> None:
    """Close a finished step's reviews, except those of writes in doubt, which somebody must still settle."""
    task = step.task
    for review in list(task.reviews.values()):
        if review.step == step.id and review.question.kind != "in_doubt":
            del task.reviews[review.id]
            task.reviews_changed = True
