"""`jitney drill`: the user's app, on scratch state, with its writes withheld and one tool made to misbehave.

The tasks run once undisturbed. Then, for each fault, they run with it and again without it. Each run is judged by its
journals, against the undisturbed one.
"""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

from msgspec import Struct

from jitney.app import App
from jitney.client import Client, Task
from jitney.client.direct import open_back_ends
from jitney.roles import ROLES, run_roles
from jitney_core import values
from jitney_core.calls import Checkpoint
from jitney_core.errors import InputError, TaskError
from jitney_core.journal import chain, events
from jitney_core.journal.reading import read_journals
from jitney_core.journal.summary import TaskState
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.wire import Event
from jitney_supervisor.oversight.spans import Trace
from jitney_tools.calls import Call
from jitney_tools.results.stand_ins import stand_in
from jitney_tools.runs import BAD_RESULT, Proceed
from jitney_tools.sources import Unsure

Fault = Literal["latency", "null", "malformed", "timeout"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
CHECKS = ("classed", "degraded", "unharmed", "recovered", "traced")

Submit = Callable[[Client], Awaitable[Task]]

LATENCY_SECONDS = 0.5
_MALFORMED = '<html>{"unterminated": [1, '
_BREAKER_SECONDS = 0.3
_RECOVERY_TRIES = 3
_CODES = {"null": {BAD_RESULT}, "malformed": {BAD_RESULT}, "timeout": {"timeout", "circuit_open"}, "latency": set()}
_CRASHES = {"agent_error", "invalid_input", "invalid_result", "bad_input", "internal_error"}
_LEAKS = {"null": re.compile(r"\bNone\b|\bnull\b"), "malformed": re.compile("unterminated")}


class Finding(Struct):
    fault: str
    check: str
    passed: bool | None
    """None where there was nothing to judge."""
    detail: str


@dataclass
class _Run:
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


class _Saboteur:
    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.fault: Fault | None = None
        self.seen: set[str] = set()

    async def __call__(self, call: Call, proceed: Proceed) -> object:
        self.seen.add(call.contract.name)
        if call.contract.name == self.tool and self.fault:
            if self.fault in ("null", "malformed"):
                return None if self.fault == "null" else _MALFORMED
            if self.fault == "timeout":  # At once, since a real one may take minutes.
                raise Unsure("It timed out.", code="timeout")
            await asyncio.sleep(LATENCY_SECONDS)
        if call.contract.effect != "read" or call.approval():
            return stand_in(call.contract)
        return await proceed()


async def drill(
    app: App, settings: Settings, tool: str, tasks: Sequence[Submit], faults: Sequence[Fault], seconds: float
) -> AsyncIterator[Finding]:
    """A task that has not ended after `seconds` counts as stuck."""
    saboteur = _Saboteur(tool)
    with tempfile.TemporaryDirectory(prefix="jitney-drill-") as folder:
        scratch = _scratch_settings(settings, folder)
        async with (
            run_roles(app, ROLES, scratch, embedded=True, interceptors=[saboteur]) as running,
            open_back_ends(scratch) as (bus, store),
        ):
            ground = _Ground(running.client, store, bus.partitions, tool, seconds)
            usual = await ground.run(tasks)
            if tool not in saboteur.seen:
                outcomes = ", ".join(dict.fromkeys(run.outcome for run in usual))
                called = ", ".join(sorted(saboteur.seen)) or "none"
                raise InputError(
                    f"No task called {tool!r}, so there is nothing to drill. The tasks ended as: {outcomes}. "
                    f"Give tasks that use it. Tools that were called: {called}."
                )
            for fault in faults:
                saboteur.fault = fault
                disturbed = await ground.run(tasks)
                saboteur.fault = None
                hit = [(run, before) for run, before in zip(disturbed, usual, strict=True) if _is_hit(run, before)]
                spared = [
                    (run, before) for run, before in zip(disturbed, usual, strict=True) if not _is_hit(run, before)
                ]
                yield _classed(fault, hit)
                yield _degraded(fault, hit)
                yield _same(fault, "unharmed", spared)
                yield await _recovered(fault, ground, tasks, usual)
                yield _traced(fault, disturbed, scratch)


def _scratch_settings(settings: Settings, folder: str) -> Settings:
    """Nothing of the real crew's is written to: not its bus, its store, its search index or its telemetry."""
    scratch = {
        "bus": f"sqlite:///{folder}",
        "store": f"sqlite:///{folder}",
        "partitions": 1,
        "backoff_seconds": 0.01,
        "tools": settings.tools.model_copy(update={"breaker_seconds": _BREAKER_SECONDS}),
        "memory": settings.memory.model_copy(update={"keyword_url": None}),
        "rollout": settings.rollout.model_copy(update={"routes": None, "pool": ""}),
        "telemetry": settings.telemetry.model_copy(update={"port": None, "otlp_url": None, "sample": 1.0}),
        "degradation": settings.degradation.model_copy(update={"automatic": False}),
    }
    return settings.model_copy(update=scratch)


@dataclass
class _Ground:
    client: Client
    store: Store
    partitions: int
    tool: str
    seconds: float

    async def run(self, tasks: Sequence[Submit]) -> list[_Run]:
        return await asyncio.gather(*map(self._run, tasks))

    async def _run(self, submit: Submit) -> _Run:
        task = await submit(self.client)
        try:
            async with asyncio.timeout(self.seconds):
                await self._attend(task)
        except TimeoutError:
            await task.cancel(f"It was stuck for {self.seconds:g} s.")
            with suppress(TaskError):
                await task.result()
        [journal] = await read_journals(self.store, self.partitions, [task.id])
        told = [events.decode_event(it.kind, chain.public_payload(it)) for it in journal]
        calls = [it.call for it in told if isinstance(it, events.CallRecorded) and it.call.name == self.tool]
        asked = [it.question for it in told if isinstance(it, events.ReviewOpened) and it.question.tool == self.tool]
        doubts = sum(question.kind in ("in_doubt", "result") for question in asked)
        return _Run(task.id, journal, calls, doubts, next(it for it in told if isinstance(it, events.Ended)))

    async def _attend(self, task: Task) -> None:
        """In a person's place: approve calls, which are withheld anyway, and turn down everything else."""
        async for event in task.events():
            if event.kind == events.ReviewOpened.kind:
                for review in await self.client.reviews.list():
                    if review.id == event.data["review"]:
                        await (review.approve if review.kind == "approval" else review.reject)(by="drill")


def _is_hit(run: _Run, before: _Run) -> bool:
    return bool(run.calls or run.doubts or before.calls)


def _classed(fault: Fault, pairs: list[tuple[_Run, _Run]]) -> Finding:
    runs = [run for run, _ in pairs]
    usual_errors = {_class_of(call) for _, before in pairs for call in before.calls} - {""}
    seen = {_class_of(call) for run in runs for call in run.calls if not run.doubts} - usual_errors
    if wrong := seen - _CODES[fault] - ({""} if fault != "timeout" else set()):
        return Finding(fault, "classed", False, f"Calls ended as: {', '.join(sorted(it or 'sound' for it in wrong))}.")
    words = sorted(seen - {""}) + ["a question for a person"] * any(run.doubts for run in runs)
    if words:
        return Finding(fault, "classed", True, f"As {', '.join(words)}.")
    if usual_errors and not seen:
        return Finding(fault, "classed", None, f"The calls fail undisturbed, as {', '.join(sorted(usual_errors))}.")
    if fault == "latency":
        return Finding(fault, "classed", True, "A slow answer was still an answer.")
    return Finding(fault, "classed", None, "The tool's return type allows it, so it reached the app.")


def _class_of(call: Checkpoint) -> str:
    recovery = call.details.get("stale") or call.details.get("fallback")
    return str(recovery["because"]) if recovery else call.error.code if call.error else ""


def _degraded(fault: Fault, pairs: list[tuple[_Run, _Run]]) -> Finding:
    for run, before in pairs:
        ended, trouble = run.ended, ""
        if ended.state is TaskState.CANCELLED:
            trouble = "A task never ended."
        elif ended.code in _CRASHES or (fault == "latency" and run.outcome != before.outcome):
            trouble = f"Step {ended.step!r} ended as {ended.code or ended.state}: {ended.message}"
        elif (leak := _LEAKS.get(fault)) and _mentions(leak, ended.value) > _mentions(leak, before.ended.value):
            trouble = f"The bad result went into the answer: {values.canonical(ended.value).decode()[:200]}"
        if trouble:
            return Finding(fault, "degraded", False, trouble)
    outcomes = ", ".join(dict.fromkeys(run.outcome for run, _ in pairs))
    is_weak = not any(before.ended.state is TaskState.SUCCEEDED for _, before in pairs)
    advice = " None succeeds even undisturbed, so give one that does." if is_weak else ""
    return Finding(fault, "degraded", True, f"Tasks that use the tool ended as: {outcomes}.{advice}")


def _mentions(leak: re.Pattern[str], value: values.Json) -> int:
    """Only in text. A field that is null is a fair way to say that nothing is known."""
    if isinstance(value, dict | list):
        return sum(_mentions(leak, it) for it in (value.values() if isinstance(value, dict) else value))
    return len(leak.findall(value)) if isinstance(value, str) else 0


def _same(fault: Fault, check: str, pairs: list[tuple[_Run, _Run]]) -> Finding:
    for run, before in pairs:
        if run.outcome != before.outcome:
            return Finding(
                fault, check, False, f"A task that had {before.outcome} has {run.outcome}. {run.ended.message}"
            )
    if not pairs:
        return Finding(fault, check, None, "Every task uses the tool.")
    return Finding(fault, check, True, f"{len(pairs)} of {len(pairs)} ended as they do undisturbed.")


async def _recovered(fault: Fault, ground: _Ground, tasks: Sequence[Submit], usual: list[_Run]) -> Finding:
    for _ in range(_RECOVERY_TRIES):
        runs = await ground.run(tasks)
        finding = _same(fault, "recovered", list(zip(runs, usual, strict=True)))
        errors = [{_class_of(call) for run in each for call in run.calls} for each in (runs, usual)]
        if finding.passed and (lasting := errors[0] - errors[1] - {""}):
            finding = Finding(fault, "recovered", False, f"Calls still end as {', '.join(sorted(lasting))}.")
        if finding.passed:
            break
        await asyncio.sleep(_BREAKER_SECONDS)
    return finding


def _traced(fault: Fault, runs: list[_Run], settings: Settings) -> Finding:
    for run in runs:
        trace = Trace(run.task_id, settings)
        spans = [span for it in run.journal for span in trace.add(events.decode_event(it.kind, it.payload), it.at)]
        known = {span.context for span in spans}
        if broken := chain.first_fault(run.task_id, run.journal, settings.audit.accepted_keys):
            return Finding(fault, "traced", False, broken)
        if sum(span.parent not in known for span in spans) != 1:
            return Finding(fault, "traced", False, "A task's spans are not one tree.")
    return Finding(fault, "traced", True, "Each journal verifies, and each trace is one tree.")
