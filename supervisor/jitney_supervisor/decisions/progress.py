"""After any event or timer: take a task as far as it can go without a worker.

Everything here looks only at the task's state and the time, so it is safe to call at any moment and any number of
times. That is all that recovery does.
"""

import functools
import math

from jitney_core import limits, values
from jitney_core.crew.degradation import Level
from jitney_core.errors import InputError
from jitney_core.plans import templates
from jitney_core.tasks import events
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.state import Group, Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForModel, ForOneOf, ForRetry
from jitney_core.values import Json
from jitney_core.wire import AgentMessage, Reorder
from jitney_supervisor.decisions import (
    confirmation,
    criteria,
    delayed_start,
    leases,
    reflection,
    reviews,
    steps,
    undoing,
    waiting,
)
from jitney_supervisor.decisions.conversations import questions
from jitney_supervisor.decisions.keys import claims
from jitney_supervisor.decisions.planning import first_plan, replanning
from jitney_supervisor.decisions.state import State, Tasks
from jitney_supervisor.routing.parameters import ParameterError


def settle(state: State) -> None:
    while state.tasks.unsettled:
        tasks, state.tasks.unsettled = state.tasks.unsettled, {}
        for task in tasks:
            state.tasks.guard(task, _advance, state, task)


def wake(state: State) -> None:
    """Have `settle` look again at whatever has come due, and at whatever a new manifest may help."""
    for due in state.timers.pop_due(state.now):
        task = due if isinstance(due, Task) else due.task
        state.tasks.unsettled[task] = None
        if not isinstance(due, Task):
            task.touched.append(due)
    if state.registry.changed:
        state.registry.changed = False
        state.tasks.unsettled.update(dict.fromkeys(task for task in state.planning.unplanned if task.wait))


def follow_clock(state: State, seconds: float) -> None:
    """The wall clock has been set. Timeouts and retry delays that are under way keep their lengths."""
    for task in state.tasks.by_id.values():
        if task.open and (moved := state.clock_steps.note(task, seconds)):
            task.touched += moved
            state.tasks.unsettled[task] = None


def resume(state: State) -> None:
    """Go on with the steps that earlier decisions had no room for. They have a share of their own."""
    state.turn.begin()
    for step in state.turn.resume():
        step.task.touched.append(step)
        state.tasks.unsettled[step.task] = None
        settle(state)


def _advance(state: State, task: Task) -> None:
    if task.open and not task.undoing:
        _end_if_due(state, task)
    if (stored := state.planning.stored_answers.pop(task.id, None)) and task.open and task.root is None:
        state.tasks.record(task, stored.reused)
        state.tasks.end(task, stored.ended)
    if task.open and task.reviews and state.caught_up:
        reviews.expire(state.tasks, state.outbox, task)
    confirmation.end_if_refused(state.tasks, task)
    awaits_key = claims.awaits_key(state, task)
    if not awaits_key:
        _plan(state, task)
    while task.touched and not awaits_key:
        touched, task.touched = task.touched, []
        for step in dict.fromkeys(touched):
            if not _is_costly(step):
                _advance_step(state, step)
            elif state.turn.allows(task):
                _advance_costly_step(state, step)
            else:
                state.turn.put_off(step)
                state.queue.discard(step)
                state.fleet.release(step)
                continue
            _place(state, step)
        _plan(state, task)
    questions.ask_next(state, task)
    if task.reviews:  # No process should wait for a reflection that waits for a person.
        state.reflecting.discard(task.id)
    if task.ended:
        claims.release(state, task)
    if task.ended and not task.end_handled:
        task.end_handled = True
        state.planning.forget(task)
        reflection.follow(state, task)
    state.timers.set(task, _next_due(state, task) if task.open else None)
    state.tasks.unsettled.pop(task, None)


def _plan(state: State, task: Task) -> None:
    """Give the task a plan, or more of one, or end it if its plan is done."""
    if task.undoing:
        state.planning.forget(task)
        undoing.end_if_done(state.tasks, task)
        return
    if not task.open or delayed_start.holds(state.tasks, task):
        return
    if task.agenda or "plan" in task.consultations:
        state.planning.capacity.hold(task)
    if task.root is None and state.caught_up:
        first_plan.plan(state, task)
        if task.cancel and task.open:
            _end_if_due(state, task)
    elif task.agenda and state.caught_up:
        replanning.advance(state, task)
    is_done = task.open and task.root and not (task.undoing or task.root.unfinished or task.awaits_planner)
    if is_done and task.root and undoing.writes_stand(state, task):
        _succeed(state.tasks, task, task.root)


def _end_if_due(state: State, task: Task) -> None:
    if task.damage:
        message = f"The task's journal is damaged: {task.damage}. It may have made writes that are not listed."
        state.tasks.end(task, events.Ended(TaskState.FAILED, code="damaged_journal", message=message))
        task.reviews_changed = True  # The stored list may name reviews that were opened in the lost part.
    elif cancel := task.cancel:
        message = f"Cancelled{f' by {cancel.by}' if cancel.by else ''}{f': {cancel.reason}' if cancel.reason else '.'}"
        state.tasks.end(task, events.Ended(TaskState.CANCELLED, code="cancelled", message=message))
    elif not state.caught_up:
        return
    elif task.deadline_stopped_at is None and state.now >= task.deadline_at:
        seconds = task.request.deadline_seconds or state.settings.deadline_seconds
        step = next((step.id for step in task.steps.values() if not (step.finished or step.blockers)), "")
        message = f"The task did not finish within its deadline of {seconds:g} s."
        state.tasks.end(task, events.Ended(TaskState.FAILED, code="deadline_exceeded", message=message, step=step))
    elif task.paused_until is not None and state.now >= task.paused_until:
        message = "The task was paused for longer than pause_seconds."
        state.tasks.end(task, events.Ended(TaskState.FAILED, code="pause_expired", message=message))


def _next_due(state: State, task: Task) -> float | None:
    times = [review.expires_at for review in task.reviews.values()]
    if task.undoing:
        return min(times, default=None)
    if (task.root is None or task.awaits_planner) and not state.caught_up:
        return state.now
    if task.deadline_stopped_at is None:
        times.append(task.deadline_at)
    if task.paused_until is not None:
        times.append(task.paused_until)
    if task.wait and task.wait_until > state.now:
        times.append(task.wait_until)
    return min(times, default=None)


def _succeed(tasks: Tasks, task: Task, root: Group) -> None:
    try:
        tasks.end(task, events.Ended(TaskState.SUCCEEDED, _result_of(root)))
    except InputError as error:
        tasks.end(task, events.Ended(TaskState.FAILED, code="bad_result", message=f"The plan's result: {error}"))


def _result_of(group: Group) -> Json:
    if group.plan is None:
        value = [step.value for step in group.steps.values()]
        functools.reduce(values.add_size, value, 0)
    else:
        value = templates.fill(group.plan.result, step=group.value_of, parameters=group.parameters)
    values.encode(value)  # Values that were each within the limits may not be together.
    return value


def _is_costly(step: Step) -> bool:
    """Whether advancing it evaluates a rule, or copies values into the journal."""
    spec = step.spec
    if step.phase is Phase.PENDING and not (step.blockers or step.assigned):
        return step.started_at is None and bool(spec.when or spec.requires or spec.playbook or step.fans_out)
    return step.phase is Phase.EXPANDED and step.children is not None and not step.children.unfinished


def _advance_costly_step(state: State, step: Step) -> None:
    with state.turn.counting(step.task) as account:
        if account.expanded_bytes <= limits.EXPANSION_BYTES:
            _advance_step(state, step)
            return
    message = (
        f"The task's `each` steps and playbook steps have copied more than {limits.EXPANSION_BYTES >> 20} MiB of "
        "values, which is the limit. Pass each only what it needs, or the address of a file."
    )
    state.tasks.end(step.task, events.Ended(TaskState.FAILED, code="too_large", message=message, step=step.id))


def _advance_step(state: State, step: Step) -> None:
    if step.undoes:
        undoing.give_up_if_refused(state.tasks, step)
    try:
        if step.id in step.task.waiting:
            waiting.advance(state, step)
        if step.phase is Phase.PENDING and not (step.blockers or step.assigned):
            _open(state, step)
        elif step.phase is Phase.EXPANDED and step.children and not step.children.unfinished:
            steps.succeed(state, step, _result_of(step.children))
        elif (due := _timeout_at(state, step)) is not None and state.now >= due and state.caught_up:
            _time_out(state, step)
    except InputError as error:
        state.turn.charge_for_failure(step.task)
        steps.fail(
            state, step, Failure(error.code if isinstance(error, ParameterError) else "bad_input", str(error), True)
        )


def _open(state: State, step: Step) -> None:
    """Start a step whose parents are done."""
    spec = step.spec
    if spec.only_waits and step.started_at is not None:  # Its rules held when its wait began.
        waiting.run_step(state, step)
    elif spec.when is not None and not criteria.passes(step, state.turn.account_of(step.task).effort):
        state.tasks.record(step.task, events.StepSkipped(step.id, f"Its rule does not hold: {spec.when}"))
    elif spec.requires and (failure := criteria.unready(step, state.turn.account_of(step.task).effort)):
        steps.fail(state, step, failure)
    elif step.fans_out:
        steps.fan_out(state, step)
    elif spec.only_waits:
        waiting.run_step(state, step)
    elif spec.playbook:
        steps.enter_playbook(state, step, spec.playbook)


def _timeout_at(state: State, step: Step) -> float | None:
    is_running = step.phase is Phase.RUNNING and not step.queued
    is_timed_playbook = step.phase is Phase.EXPANDED and step.spec.timeout and step.spec.playbook and not step.fans_out
    if step.started_at is None or not (is_running or is_timed_playbook):
        return None
    return state.clock_steps.corrected(step, step.started_at) + _timeout_seconds(state, step)


def _timeout_seconds(state: State, step: Step) -> float:
    return step.spec.timeout or state.settings.step_timeout_seconds


def _time_out(state: State, step: Step) -> None:
    message = f"Step {step.id!r} did not finish within its timeout of {round(_timeout_seconds(state, step), 3):g} s."
    steps.stop(state.fleet, state.outbox, step)
    steps.fail_attempt(state, step, Failure("timeout", message, final=step.phase is Phase.EXPANDED))


def _place(state: State, step: Step) -> None:
    """Bring the queue, the slots and the timers into line with the step."""
    task, due = step.task, _timeout_at(state, step)
    if step.phase is Phase.RUNNING:
        _follow_signals(state, step)
    else:
        if step.phase is Phase.CANCELLED:
            # After a failure elsewhere, a write is better finished than left in doubt.
            interrupt = task.ended is not None and (task.cancel is not None or task.ended.code == "deadline_exceeded")
            steps.stop(state.fleet, state.outbox, step, interrupt_writes=interrupt)
        state.fleet.release(step)
    if (ready_at := _ready_at(state, step)) == math.inf:
        state.queue.discard(step)
    elif ready_at > state.now:
        due = ready_at
    else:
        state.queue.put(step, state.now)
        state.newly_queued.append(step)
    if step.id in task.waiting and (wakes_at := waiting.due_at(step)) is not None:
        due = wakes_at if due is None else min(due, wakes_at)
    state.timers.set(step, due)


def _ready_at(state: State, step: Step) -> float:
    """When the step may join the queue. Infinity means that time alone will not bring that about."""
    if step.phase is not Phase.PENDING or step.blockers or step.task.paused_until is not None:
        return math.inf
    match step.wait:
        case ForOneOf():
            return math.inf
        case ForRetry(until=until):
            return state.clock_steps.corrected(step, until)
        case ForModel() if Level.NO_MODEL in state.degraded:
            return math.inf
    return 0.0


def _follow_signals(state: State, step: Step) -> None:
    task = step.task
    slot = state.fleet.slots.get(step) or state.fleet.hold(step, state.now)
    if slot.priority != task.priority:
        slot.priority = task.priority
        state.outbox.tell(slot.agent.worker.address, task, AgentMessage(reorder=Reorder()))
    if step.queued and task.paused_until is not None:
        leases.recall(state.outbox, slot)
