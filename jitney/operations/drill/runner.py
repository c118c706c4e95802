"""The tasks run once undisturbed. Then, for each fault, they run with it and again without it."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from jitney.app import App
from jitney.client import Client, Task
from jitney.client.direct import open_back_ends
from jitney.operations.drill import checks
from jitney.operations.drill.checks import DrillResult, Fault, TaskRun
from jitney.operations.trial_settings import trial_settings
from jitney.roles import ROLES, run_roles
from jitney_core.errors import InputError, TaskError
from jitney_core.settings import Settings
from jitney_core.tasks import chain, events
from jitney_core.tasks.repository import TaskRepository
from jitney_tools.contracts.tool import Unsure
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Proceed
from jitney_tools.results.withheld import placeholder_result

Submit = Callable[[Client], Awaitable[Task]]

_LATENCY_SECONDS = 0.5
_MALFORMED = '<html>{"unterminated": [1, '
_BREAKER_SECONDS = 0.3
_RECOVERY_TRIES = 3


class _FaultInjector:
    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.fault: Fault | None = None
        self.seen: set[str] = set()

    async def __call__(self, call: CheckedCall, proceed: Proceed) -> object:
        self.seen.add(call.contract.name)
        if call.contract.name == self.tool and self.fault:
            if self.fault in ("null", "malformed"):
                return None if self.fault == "null" else _MALFORMED
            if self.fault == "timeout":  # At once, since a real one may take minutes.
                raise Unsure("It timed out.", code="timeout")
            await asyncio.sleep(_LATENCY_SECONDS)
        if call.contract.effect != "read" or call.approval():
            return placeholder_result(call.contract)
        return await proceed()


async def drill(
    app: App, settings: Settings, tool: str, tasks: Sequence[Submit], faults: Sequence[Fault], seconds: float
) -> AsyncIterator[DrillResult]:
    """A task that has not ended after `seconds` counts as stuck."""
    injector = _FaultInjector(tool)
    with tempfile.TemporaryDirectory(prefix="jitney-drill-") as folder:
        scratch = trial_settings(
            settings, folder, partitions=1, backoff_seconds=0.01, tools={"breaker_seconds": _BREAKER_SECONDS}
        )
        async with (
            run_roles(app, ROLES, scratch, embedded=True, interceptors=[injector]) as running,
            open_back_ends(scratch) as (bus, store),
        ):
            runner = _TaskRunner(running.client, TaskRepository(store, bus.partitions), tool, seconds)
            usual = await runner.run(tasks)
            if tool not in injector.seen:
                outcomes = ", ".join(dict.fromkeys(run.outcome for run in usual))
                called = ", ".join(sorted(injector.seen)) or "none"
                raise InputError(
                    f"No task called {tool!r}, so there is nothing to drill. The tasks ended as: {outcomes}. "
                    f"Give tasks that use it. Tools that were called: {called}."
                )
            for fault in faults:
                injector.fault = fault
                disturbed = await runner.run(tasks)
                injector.fault = None
                pairs = list(zip(disturbed, usual, strict=True))
                hit = [pair for pair in pairs if checks.is_hit(*pair)]
                spared = [pair for pair in pairs if not checks.is_hit(*pair)]
                yield checks.classed(fault, hit)
                yield checks.degraded(fault, hit)
                yield checks.same(fault, "unharmed", spared)
                yield await _recovered(fault, runner, tasks, usual)
                yield checks.traced(fault, disturbed, scratch)


@dataclass
class _TaskRunner:
    client: Client
    tasks: TaskRepository
    tool: str
    seconds: float

    async def run(self, tasks: Sequence[Submit]) -> list[TaskRun]:
        return await asyncio.gather(*map(self._run, tasks))

    async def _run(self, submit: Submit) -> TaskRun:
        task = await submit(self.client)
        try:
            async with asyncio.timeout(self.seconds):
                await self._answer_reviews(task)
        except TimeoutError:
            await task.cancel(f"It was stuck for {self.seconds:g} s.")
            with suppress(TaskError):
                await task.result()
        journal = await self.tasks.journal(task.id)
        decoded = [events.decode_event(it.kind, chain.public_payload(it)) for it in journal]
        calls = [it.call for it in decoded if isinstance(it, events.CallRecorded) and it.call.name == self.tool]
        asked = [it.question for it in decoded if isinstance(it, events.ReviewOpened) and it.question.tool == self.tool]
        doubts = sum(question.kind in ("in_doubt", "result") for question in asked)
        return TaskRun(task.id, journal, calls, doubts, next(it for it in decoded if isinstance(it, events.Ended)))

    async def _answer_reviews(self, task: Task) -> None:
        """In a person's place: approve calls, which are withheld anyway, and turn down everything else."""
        async for event in task.events():
            if event.kind == events.ReviewOpened.kind:
                for review in await self.client.reviews.list():
                    if review.id == event.data["review"]:
                        approves = review.kind in ("confirm", "approval")
                        await (review.approve if approves else review.reject)(by="drill")


async def _recovered(fault: Fault, runner: _TaskRunner, tasks: Sequence[Submit], usual: list[TaskRun]) -> DrillResult:
    for _ in range(_RECOVERY_TRIES):
        runs = await runner.run(tasks)
        finding = checks.same(fault, "recovered", list(zip(runs, usual, strict=True)))
        if finding.passed and (lasting := checks.errors_in(runs) - checks.errors_in(usual)):
            finding = DrillResult(fault, "recovered", False, f"Calls still end as {', '.join(sorted(lasting))}.")
        if finding.passed:
            break
        await asyncio.sleep(_BREAKER_SECONDS)
    return finding
