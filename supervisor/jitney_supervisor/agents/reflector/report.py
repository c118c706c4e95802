"""The report on a task that has ended, as far as code can tell it from the journal."""

from typing import Literal

from msgspec import Struct

from jitney_core.errors import shorten
from jitney_core.process import logs
from jitney_core.tasks.calls import Failure
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.view import needs_of
from jitney_core.values import schemas

FailureCause = Literal["plan", "tool_choice", "arguments", "environment"]
Severity = Literal["none", "low", "medium", "high"]

_SUBGOALS = 50
_CHARACTERS = 500

_CODES: dict[FailureCause, str] = {
    "plan": """bad_plan no_plan no_playbook bad_result cycle missing_step duplicate_step too_deep too_many_steps
        too_many_rounds criteria_not_met precondition_failed contradiction rejected over_budget""",
    "tool_choice": "unknown_tool unknown_skill unknown_playbook forbidden not_allowed",
    "arguments": """bad_input invalid_input invalid_arguments input_mismatch missing_parameter ambiguous_parameter
        bad_parameter unknown_parameter bad_request""",
    "environment": """timeout deadline_exceeded pause_expired worker_crashed unavailable internal_error expired
        too_many_tasks cancelled""",
}
_CAUSES = {code: cause for cause, codes in _CODES.items() for code in codes.split()}
_FIXES: dict[FailureCause, str] = {
    "plan": "Change the steps, their order or their criteria.",
    "tool_choice": "Give the step to another tool or skill.",
    "arguments": "Correct the step's input, or look it up in an earlier step.",
    "environment": "Try again once the service, the worker or the person is available.",
}


class Reflection(Struct, kw_only=True):
    status: Literal["success", "partial", "failure"]
    """`partial`: it succeeded without an optional step, or failed after some steps had succeeded."""
    goal: str
    step: str = ""
    """Where it went wrong, even if it then recovered."""
    achieved: list[str]
    failed: list[str]
    expected: str = ""
    actual: str = ""
    cause: FailureCause | None = None
    fix: str = ""
    severity: Severity = "none"
    confidence: float = 1.0
    """In the cause."""
    lesson: str = ""
    trace_id: str = ""
    source: Literal["journal", "model"] = "journal"


def derive(task: Task) -> Reflection:
    ended = task.ended
    assert ended is not None
    work = [step for step in task.steps.values() if not step.consults]
    succeeded = ended.state is TaskState.SUCCEEDED
    achieved = [step.id for step in work if step.phase is Phase.SUCCEEDED]
    failed = [step for step in work if step.phase is Phase.FAILED]
    without = [step for step in failed if step.spec.optional]
    is_partial = without if succeeded else achieved
    report = Reflection(
        status="partial" if is_partial else "success" if succeeded else "failure",
        goal=shorten(task.request.text or task.playbook or "Run the plan that was submitted.", _CHARACTERS),
        achieved=achieved[:_SUBGOALS],
        failed=[step.id for step in failed[:_SUBGOALS]],
        actual=schemas.show(ended.value, _CHARACTERS),
        trace_id=logs.trace_id(task.request.traceparent) or task.id,
    )
    if not succeeded:
        step = task.steps.get(ended.step)
        _explain(report, step, (step and step.failure) or Failure(ended.code, ended.message, True))
        report.severity = "high" if task.writes else "low" if ended.state is TaskState.CANCELLED else "medium"
    elif task.plan_failures:
        step = task.steps[task.plan_failures[0].step]
        _explain(report, step, task.plan_failures[0].failure)
        assert task.root is not None
        way = ", then ".join(dict.fromkeys(needs_of(it.spec) for it in task.root.steps.values()))
        report.fix, report.severity = shorten(f"What worked: {way}.", _CHARACTERS), "low"
    elif without and without[0].failure:
        _explain(report, without[0], without[0].failure)
        report.severity = "low"
    if report.step and report.cause != "environment":
        report.lesson = f"A step with {needs_of(task.steps[report.step].spec)} went wrong: {report.actual} {report.fix}"
    return report


def _explain(report: Reflection, step: Step | None, failure: Failure) -> None:
    if cause := _CAUSES.get(failure.code):
        report.confidence = 0.9
    else:  # The code is the app's own. One that was worth retrying says nothing against the plan.
        cause, report.confidence = "arguments" if failure.final else "environment", 0.5
    report.cause, report.fix, report.actual = cause, _FIXES[cause], shorten(failure.message, _CHARACTERS)
    if step and not step.consults:
        report.step = step.id
        report.expected = step.spec.expects or step.spec.done_when or f"A value from {needs_of(step.spec)}."
