"""What follows the end of a task. Reflection is a task of its own, so nothing here delays a result."""

import msgspec

from jitney_core import values
from jitney_core.bus import Topic
from jitney_core.errors import shorten
from jitney_core.tasks.events import Reflected
from jitney_core.tasks.requests import Beside, Request
from jitney_core.tasks.state import REFLECTOR_SKILL, Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.view import needs_of
from jitney_core.values import schemas
from jitney_core.wire import AgentMessage, ControlSignal, Report
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.agents.reflector.briefs import DiscreditBrief, ReflectorBrief, ReviewBrief, SuccessfulPlan
from jitney_supervisor.agents.reflector.report import derive
from jitney_supervisor.decisions.state import State

_STEPS_TOLD = 30


def follow(state: State, task: Task) -> None:
    """Called once, in the commit that holds the task's final event."""
    assert task.ended is not None
    if other := task.request.beside:
        state.reflecting.discard(task.id)
        if other.role == "reflection" and task.ended.value:
            report = Report(reflection=values.encode([task.request.tenant, task.ended.value]))
            state.outbox.send_to_task(task, Topic.REPORTS, AgentMessage(task_id=other.task_id, report=report))
    elif task.ended.state is TaskState.CANCELLED:
        if task.routed and task.routed.shadow:
            signal = ControlSignal(type=ControlSignal.CANCEL, reason="The task that it shadows was cancelled.")
            state.outbox.send_to_task(task, Topic.CONTROL, AgentMessage(task_id=task.routed.shadow, control=signal))
    elif _deserves_reflection(state, task):
        _start(state, task, _review_brief(state, task), "reflection")


def hear(state: State, task: Task, encoded: bytes) -> None:
    tenant, reflected = msgspec.json.decode(encoded, type=tuple[str, Reflected])
    if task.ended and task.reflected is None and tenant == task.request.tenant:
        state.tasks.record(task, reflected)
        if task.has_low_feedback and (
            left := _left_by_success(task)
        ):  # The feedback came first, and could not know of these.
            _start(state, task, DiscreditBrief(left, []), "late-feedback")


def discredit(state: State, task: Task) -> None:
    """After low feedback, mark down the memories that the task used, except those that its failure already did."""
    cause = task.reflected.report["cause"] if task.reflected else derive(task).cause
    blamed = cause not in (None, "environment") and _deserves_reflection(state, task)
    experience = list(dict.fromkeys([*(() if blamed else task.experience), *_left_by_success(task)]))
    recalled = [] if task.state is TaskState.FAILED else [id for id in task.recalled if id not in task.experience]
    if (experience or recalled) and not task.request.beside:
        _start(state, task, DiscreditBrief(experience, recalled), "feedback")


def course_of(task: Task) -> SuccessfulPlan:
    assert task.agenda and task.root and task.root.plan
    doubt = ""
    if task.rounds > 1:
        doubt = "Its later steps were chosen in view of what the earlier ones gave."
    elif task.agenda.saw_conversation:
        doubt = "It may rest on earlier turns of its conversation."
    elif any(step.phase is Phase.FAILED and not step.consults for step in task.steps.values()):
        doubt = "One of its steps failed."
    return SuccessfulPlan(task.root.plan, task.root.parameters, task.request.parameters, doubt)


def _review_brief(state: State, task: Task) -> ReviewBrief:
    work = [step for step in task.steps.values() if not step.consults]
    failed_first = sorted(work, key=lambda step: step.phase is not Phase.FAILED)
    told = [_in_words(step) for step in failed_first[:_STEPS_TOLD]]
    text = shorten(task.request.text or task.playbook, 4_000)
    brief = ReviewBrief(task.id, text, derive(task), told, task.experience, state.planning.capacity.available)
    if task.state is TaskState.SUCCEEDED and task.agenda and not (task.agenda.reused and task.rounds == 1):
        brief.course = course_of(task)
    return brief


def _left_by_success(task: Task) -> list[str]:
    """The memories that a success left. Those of a failure stay, since a low score only confirms them."""
    return task.reflected.memories if task.reflected and task.state is TaskState.SUCCEEDED else []


def _deserves_reflection(state: State, task: Task) -> bool:
    wanted = state.settings.planner.reflect_on
    if task.agenda:
        return wanted != "nothing"
    return task.root is not None and (
        wanted == "everything" or (wanted == "failures" and task.state is TaskState.FAILED)
    )


def _start(state: State, task: Task, brief: ReflectorBrief, suffix: str) -> None:
    request = Request(
        skills=REFLECTOR_SKILL,
        parameters={"brief": msgspec.to_builtins(brief)},
        tenant=task.request.tenant,
        user=task.request.user,  # Its lessons and plans quote the request, so memory keeps them for that user alone.
        budget=task.request.budget,
        traceparent=task.request.traceparent,
        beside=Beside("reflection", task.id),
    )
    id = state.outbox.submit_beside(task, request, suffix)
    if partition_of(id, state.partitions.count) in state.partitions.owned:
        state.reflecting.add(id)


def _in_words(step: Step) -> str:
    outcome = step.failure.message if step.failure else values.canonical(step.value).decode()
    input = schemas.show(step.spec.input, 300)
    return f"{step.id} ({needs_of(step.spec)}, input {input}) {step.phase}: {shorten(outcome, 300)}"
