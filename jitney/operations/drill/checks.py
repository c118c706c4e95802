"""What the journals of a disturbed run show, beside those of the undisturbed one."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec import Struct

from jitney_core import values
from jitney_core.settings import Settings
from jitney_core.tasks import chain, events
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.status import TaskState
from jitney_core.wire import Event
from jitney_supervisor.shell.telemetry.spans import Trace
from jitney_tools.invocation.tool_run import BAD_RESULT

Fault = Literal["latency", "null", "malformed", "timeout"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

_CODES = {"null": {BAD_RESULT}, "malformed": {BAD_RESULT}, "timeout": {"timeout", "circuit_open"}, "latency": set()}
_CRASHES = {"agent_error", "invalid_input", "invalid_result", "bad_input", "internal_error"}
_LEAKS = {"null": re.compile(r"\bNone\b|\bnull\b"), "malformed": re.compile("unterminated")}


class DrillResult(Struct):
    fault: str
    check: str
    passed: bool | None
    """None where there was nothing to judge."""
    detail: str


@dataclass
class TaskRun:
    """One task, once."""

    task_id: str
    journal: list[Event]
    calls: list[Checkpoint]
    """To the chosen tool."""
    doubts: int
    ended: events.Ended

    @property
    def outcome(self) -> str:
        return f"{self.ended.state}{f' ({self.ended.code})' if self.ended.code else ''}"


def is_hit(run: TaskRun, before: TaskRun) -> bool:
    return bool(run.calls or run.doubts or before.calls)


def classed(fault: Fault, pairs: list[tuple[TaskRun, TaskRun]]) -> DrillResult:
    runs = [run for run, _ in pairs]
    usual_errors = errors_in([before for _, before in pairs])
    seen = {_class_of(call) for run in runs for call in run.calls if not run.doubts} - usual_errors
    if wrong := seen - _CODES[fault] - ({""} if fault != "timeout" else set()):
        return DrillResult(
            fault, "classed", False, f"Calls ended as: {', '.join(sorted(it or 'sound' for it in wrong))}."
        )
    words = sorted(seen - {""})
    if any(run.doubts for run in runs):
        words.append("a question for a person")
    if words:
        return DrillResult(fault, "classed", True, f"As {', '.join(words)}.")
    if usual_errors and not seen:
        return DrillResult(fault, "classed", None, f"The calls fail undisturbed, as {', '.join(sorted(usual_errors))}.")
    if fault == "latency":
        return DrillResult(fault, "classed", True, "A slow answer was still an answer.")
    return DrillResult(fault, "classed", None, "The tool's return type allows it, so it reached the app.")


def errors_in(runs: list[TaskRun]) -> set[str]:
    return {_class_of(call) for run in runs for call in run.calls} - {""}


def _class_of(call: Checkpoint) -> str:
    if recovery := call.details.get("stale") or call.details.get("fallback"):
        return str(recovery["because"])
    return call.error.code if call.error else ""


def degraded(fault: Fault, pairs: list[tuple[TaskRun, TaskRun]]) -> DrillResult:
    for run, before in pairs:
        ended, trouble = run.ended, ""
        if ended.state is TaskState.CANCELLED:
            trouble = "A task never ended."
        elif ended.code in _CRASHES or (fault == "latency" and run.outcome != before.outcome):
            trouble = f"Step {ended.step!r} ended as {ended.code or ended.state}: {ended.message}"
        elif (leak := _LEAKS.get(fault)) and _mentions(leak, ended.value) > _mentions(leak, before.ended.value):
            trouble = f"The bad result went into the answer: {values.canonical(ended.value).decode()[:200]}"
        if trouble:
            return DrillResult(fault, "degraded", False, trouble)
    outcomes = ", ".join(dict.fromkeys(run.outcome for run, _ in pairs))
    is_weak = not any(before.ended.state is TaskState.SUCCEEDED for _, before in pairs)
    advice = " None succeeds even undisturbed, so give one that does." if is_weak else ""
    return DrillResult(fault, "degraded", True, f"Tasks that use the tool ended as: {outcomes}.{advice}")


def _mentions(leak: re.Pattern[str], value: values.Json) -> int:
    """Only in text. A field that is null is a fair way to say that nothing is known."""
    if isinstance(value, dict | list):
        return sum(_mentions(leak, it) for it in (value.values() if isinstance(value, dict) else value))
    return len(leak.findall(value)) if isinstance(value, str) else 0


def same(fault: Fault, check: str, pairs: list[tuple[TaskRun, TaskRun]]) -> DrillResult:
    for run, before in pairs:
        if run.outcome != before.outcome:
            return DrillResult(
                fault, check, False, f"A task that had {before.outcome} has {run.outcome}. {run.ended.message}"
            )
    if not pairs:
        return DrillResult(fault, check, None, "Every task uses the tool.")
    return DrillResult(fault, check, True, f"{len(pairs)} of {len(pairs)} ended as they do undisturbed.")


def traced(fault: Fault, runs: list[TaskRun], settings: Settings) -> DrillResult:
    for run in runs:
        trace = Trace(run.task_id, settings)
        spans = [span for it in run.journal for span in trace.add(events.decode_event(it.kind, it.payload), it.at)]
        known = {span.context for span in spans}
        if broken := chain.first_fault(run.task_id, run.journal, settings.audit.accepted_keys):
            return DrillResult(fault, "traced", False, broken)
        if sum(span.parent not in known for span in spans) != 1:
            return DrillResult(fault, "traced", False, "A task's spans are not one tree.")
    return DrillResult(fault, "traced", True, "Each journal verifies, and each trace is one tree.")
