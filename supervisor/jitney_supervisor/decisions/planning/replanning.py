"""A model-planned task after its first plan: the next round, and the replan after a step has failed.

The planner is asked only once no step is under way, so it sees every value and every write that there is.
"""

import msgspec

from jitney_core import limits
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.events import Ended, PlanRevised, WritesGuarded
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_supervisor.agents.planner.briefs import Proposal
from jitney_supervisor.decisions.planning.consulting import consult
from jitney_supervisor.decisions.state import State, Tasks

_NO_REPLAN = frozenset({"rejected", "expired", "over_budget", "too_many_steps"})
"""After these failures, another plan could only get round a person's refusal or a limit."""


def may_replan(state: State, task: Task, failure: Failure) -> bool:
    return (
        task.agenda is not None
        and state.planning.capacity.available
        and task.replans < state.settings.planner.max_replans
        and failure.code not in _NO_REPLAN
    )


def advance(state: State, task: Task) -> None:
    assert task.root is not None
    if not task.awaits_planner or not all(step.finished for step in task.root.steps.values()):
        return
    step = task.consultations.get("plan")
    if step is None:
        _ask(state, task)
    elif step.failure and step.finished:
        _give_up(state.tasks, task, step.failure)
    elif step.finished:
        _revise(state, task, msgspec.convert(step.value, Proposal))


def _ask(state: State, task: Task) -> None:
    most = state.settings.planner.max_rounds
    if task.unhandled_failures:
        failed = task.unhandled_failures[0]
        consult(state.tasks, task, "plan", f"Step {failed.step!r} set the task back: {failed.failure.message}")
    elif task.rounds - task.replans >= most:
        message = f"The planner had not finished after {most} rounds, which is planner.max_rounds."
        _give_up(state.tasks, task, Failure("too_many_rounds", message))
    else:
        consult(state.tasks, task, "plan", "The steps so far are done, and there is more to plan.")


def _revise(state: State, task: Task, proposal: Proposal) -> None:
    if len(task.steps) + len(proposal.plan.steps) > limits.STEPS_PER_TASK:
        _give_up(state.tasks, task, Failure("too_many_steps", f"A task may have {limits.STEPS_PER_TASK:,} steps."))
        return
    if writes := task.writes:
        unsettled = [msgspec.structs.replace(write, result=None) for write in writes]
        state.tasks.record(task, WritesGuarded(unsettled, any_arguments=bool(task.unhandled_failures)))
    state.tasks.record(task, PlanRevised(proposal.reason, proposal.plan, proposal.agenda, proposal.parameters))


def _give_up(tasks: Tasks, task: Task, failure: Failure) -> None:
    """The failure of a step matters more than why the planner could not mend it."""
    if task.unhandled_failures:
        failed = task.unhandled_failures[0]
        message = f"{failed.failure.message} Replanning did not help: {failure.message}"
        tasks.end(task, Ended(TaskState.FAILED, code=failed.failure.code, message=message, step=failed.step))
    else:
        tasks.end(task, Ended(TaskState.FAILED, code=failure.code, message=failure.message))
