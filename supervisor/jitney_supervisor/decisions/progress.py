"""After any event or timer: take a task as far as it can go without a worker.

Everything here looks only at the task's state and the time, so it is safe to call at any moment and any number of
times. That is all that recovery does.
"""

import math

from jitney_core import values
from jitney_core.crew.degradation import Level
from jitney_core.errors import InputError
from jitney_core.plans import templates
from jitney_core.tasks import events
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.state import Group, Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForModel, ForRetry
from jitney_core.values import Json
from jitney_core.values.rules import Rule
from jitney_core.wire import AgentMessage, Reorder
from jitney_supervisor.decisions import confirmation, criteria, leases, reflection, reviews, steps
from jitney_supervisor.decisions.planning import first_plan, replanning
from jitney_supervisor.decisions.world import World
from jitney_supervisor.routing.parameters import ParameterError


def settle(world: World) -> None:
    while world.unsettled:
        tasks, world.unsettled = world.unsettled, {}
        for task in tasks:
            world.guard(task, _advance, world, task)


def _advance(world: World, task: Task) -> None:
    if task.open:
        _end_if_due(world, task)
    if (stored := world.stored_answers.pop(task.id, None)) and task.open and task.root is None:
        world.record(task, stored[0])
        world.end(task, stored[1])
    if task.open and task.reviews and world.informed:
        reviews.expire(world, task)
    confirmation.end_if_refused(world, task)
    _plan(world, task)
    while task.touched:
        touched, task.touched = task.touched, []
        for step in dict.fromkeys(touched):
            _advance_step(world, step)
            _place(world, step)
        _plan(world, task)
    if task.ended and not task.followed_up:
        task.followed_up = True
        world.planner.release(task)
        reflection.follow(world, task)
    world.timers.set(task, _next_due(world, task) if task.open else None)
    world.unsettled.pop(task, None)


def _plan(world: World, task: Task) -> None:
    """Give the task a plan, or more of one, or end it if its plan is done."""
    if not task.open:
        return
    if task.agenda or "plan" in task.consultations:
        world.planner.hold(task)
    if task.root is None and world.informed:
        first_plan.plan(world, task)
        if task.cancel and task.open:
            _end_if_due(world, task)
    elif task.agenda and world.informed:
        replanning.advance(world, task)
    if task.open and task.root and not (task.root.unfinished or task.awaits_planner):
        _succeed(world, task, task.root)


def _end_if_due(world: World, task: Task) -> None:
    if cancel := task.cancel:
        message = f"Cancelled{f' by {cancel.by}' if cancel.by else ''}{f': {cancel.reason}' if cancel.reason else '.'}"
        world.end(task, events.Ended(TaskState.CANCELLED, code="cancelled", message=message))
    elif not world.informed:
        return
    elif task.still_since is None and world.now >= task.deadline_at:
        seconds = task.request.deadline_seconds or world.settings.deadline_seconds
        step = next((step.id for step in task.steps.values() if not (step.finished or step.blockers)), "")
        message = f"The task did not finish within its deadline of {seconds:g} s."
        world.end(task, events.Ended(TaskState.FAILED, code="deadline_exceeded", message=message, step=step))
    elif task.paused_until is not None and world.now >= task.paused_until:
        message = "The task was paused for longer than pause_seconds."
        world.end(task, events.Ended(TaskState.FAILED, code="pause_expired", message=message))


def _next_due(world: World, task: Task) -> float | None:
    if (task.root is None or task.awaits_planner) and not world.informed:
        return world.now
    times = [review.expires_at for review in task.reviews.values()]
    if task.still_since is None:
        times.append(task.deadline_at)
    if task.paused_until is not None:
        times.append(task.paused_until)
    if task.wait and task.wait_until > world.now:
        times.append(task.wait_until)
    return min(times, default=None)


def _succeed(world: World, task: Task, root: Group) -> None:
    try:
        world.end(task, events.Ended(TaskState.SUCCEEDED, _result_of(root)))
    except InputError as error:
        world.end(task, events.Ended(TaskState.FAILED, code="bad_result", message=f"The plan's result: {error}"))


def _result_of(group: Group) -> Json:
    if group.plan is None:
        value = [step.value for step in group.steps.values()]
    else:
        value = templates.fill(group.plan.result, step=group.value_of, parameters=group.parameters)
    values.encode(value)  # Values that were each within the limits may not be together.
    return value


def _advance_step(world: World, step: Step) -> None:
    try:
        if step.phase is Phase.PENDING and not (step.blockers or step.assigned):
            _open(world, step)
        elif step.phase is Phase.EXPANDED and step.children and not step.children.unfinished:
            steps.succeed(world, step, _result_of(step.children))
        elif (due := _timeout_at(world, step)) is not None and world.now >= due and world.informed:
            _time_out(world, step, due)
    except InputError as error:
        steps.fail(
            world, step, Failure(error.code if isinstance(error, ParameterError) else "bad_input", str(error), True)
        )


def _open(world: World, step: Step) -> None:
    """Its parents are done. An `each` step whose rule reads the item leaves the rule to its elements."""
    spec = step.spec
    if spec.when is not None and not (step.fans_out and "item" in Rule(spec.when).names) and not _passes(step):
        world.record(step.task, events.StepSkipped(step.id, f"Its rule does not hold: {spec.when}"))
    elif failure := criteria.unready(step):
        steps.fail(world, step, failure)
    elif step.fans_out:
        steps.fan_out(world, step)
    elif spec.playbook:
        steps.enter_playbook(world, step, spec.playbook)


def _passes(step: Step) -> bool:
    return templates.passes(step.spec, step=step.scope.value_of, parameters=step.scope.parameters, item=step.item)


def _timeout_at(world: World, step: Step) -> float | None:
    if step.started_at is None:
        return None
    if step.phase is Phase.RUNNING and not step.queued:
        return step.started_at + (step.spec.timeout or world.settings.step_timeout_seconds)
    if step.phase is Phase.EXPANDED and step.spec.timeout and step.spec.playbook and not step.fans_out:
        return step.started_at + step.spec.timeout
    return None


def _time_out(world: World, step: Step, due: float) -> None:
    seconds = due - (step.started_at or due)
    message = f"Step {step.id!r} did not finish within its timeout of {round(seconds, 3):g} s."
    steps.stop(world, step)
    steps.fail_attempt(world, step, Failure("timeout", message, final=step.phase is Phase.EXPANDED))


def _place(world: World, step: Step) -> None:
    """Bring the queue, the slots and the timers into line with the step."""
    task, due = step.task, _timeout_at(world, step)
    if step.phase is Phase.RUNNING:
        _follow_signals(world, step)
    else:
        if step.phase is Phase.CANCELLED:
            # After a failure elsewhere, a write is better finished than left in doubt.
            interrupt = task.ended is not None and (task.cancel is not None or task.ended.code == "deadline_exceeded")
            steps.stop(world, step, interrupt_writes=interrupt)
        world.fleet.release(step)
    if (ready_at := _ready_at(world, step)) == math.inf:
        world.queue.discard(step)
    elif ready_at > world.now:
        due = ready_at
    else:
        world.queue.put(step, world.now)
        world.newly_queued.append(step)
    world.timers.set(step, due)


def _ready_at(world: World, step: Step) -> float:
    """When the step may join the queue. Infinity means that time alone will not bring that about."""
    if step.phase is not Phase.PENDING or step.blockers or step.task.paused_until is not None:
        return math.inf
    match step.wait:
        case ForRetry(until=until):
            return until
        case ForModel() if Level.NO_MODEL in world.degraded:
            return math.inf
    return 0.0


def _follow_signals(world: World, step: Step) -> None:
    task = step.task
    slot = world.fleet.slots.get(step) or world.fleet.hold(step, world.now)
    if slot.priority != task.priority:
        slot.priority = task.priority
        world.tell(slot.seat.worker.address, task, AgentMessage(reorder=Reorder()))
    if step.queued and task.paused_until is not None:
        leases.recall(world, slot)
