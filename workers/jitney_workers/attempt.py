"""One attempt at one step: running its code, and deciding how it ended.

It ends once: by what the code returns or raises, or from outside, whichever comes first. Code that carries on after
that changes nothing, and can make no more calls.
"""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import structlog

from jitney_core import values
from jitney_core.crew.degradation import SHARE_UNDER_LOAD, Level
from jitney_core.errors import Fail, InputError, shorten
from jitney_core.plans.builder import Plan
from jitney_core.process import clock, logs
from jitney_core.process.exceptions import contained
from jitney_core.process.tracing import call_traceparent
from jitney_core.services.operations import Caller
from jitney_core.tasks.calls import Failure, attempt_digest
from jitney_core.values.functions import in_thread
from jitney_core.values.redaction import frames_only
from jitney_core.wire import AgentMessage
from jitney_workers.agents import Agent
from jitney_workers.calls.recorder import Recorder
from jitney_workers.context import Context
from jitney_workers.failures import failure_of
from jitney_workers.reports import Links, Reports

_log = structlog.get_logger()

Final = dict[str, bytes | str | list[str]]


class Attempt:
    def __init__(self, message: AgentMessage, links: Links, on_interrupt: Callable[["Attempt"], None]) -> None:
        """`on_interrupt` is called if the attempt is ended from outside."""
        self.assignment = assignment = message.assignment
        self.task_id = message.task_id
        self.step = assignment.step
        self.number = assignment.attempt
        self.priority = message.priority
        self.arrived_at = clock.now()
        self.declared = links.declared
        self.app = links.declared.app
        """The app whose tools its bare names mean."""
        self.services = links.services
        self.models = links.models
        self.settings = links.settings
        self.reports = Reports(links, self.task_id, self.step, self.number)
        self.calls = Recorder(self)
        self.final: Final | None = None
        """The fields of its final report. An attempt that was stopped has none."""
        self.interrupted = False
        self._links = links
        self._on_interrupt = on_interrupt
        self._code: asyncio.Task[Any] | None = None

    @property
    def digest(self) -> int:
        return attempt_digest(self.task_id, self.step, self.number)

    def caller(self, call_id: str) -> Caller:
        task = self.assignment.task
        return Caller(
            tenant=task.tenant,
            user=task.user,
            conversation=task.conversation,
            task_id=self.task_id,
            step=self.step,
            attempt=self.number,
            agent=self.assignment.agent,
            priority=self.priority,
            traceparent=call_traceparent(task.traceparent, call_id) if task.traced else task.traceparent,
            degraded=tuple(task.degraded),
            discreet=task.discreet,
            call_id=call_id,
            shadow=task.shadow,
            app=self.app,
            earlier_tasks=tuple(task.earlier_tasks),
        )

    def missed_writes(self) -> list[str]:
        """The writes of earlier attempts that this one has not come to so far."""
        return [write for write in self.assignment.writes if write not in self.calls.reached]

    def stop(self) -> None:
        self._interrupt(None)
        self.final = None

    def hand_back(self, reason: str) -> None:
        self._interrupt({"handed_back": shorten(reason)})

    def fail(self, failure: Failure) -> None:
        self._interrupt({"failed": msgspec.json.encode(failure)})

    async def run(self, agent: Agent) -> None:
        """Returns when the code does, even if that is long after an interruption."""
        if self.interrupted:
            return
        trace = logs.trace_id(self.assignment.task.traceparent)
        structlog.contextvars.bind_contextvars(task=self.task_id, step=self.step, trace=trace)
        self._code = asyncio.current_task()
        self.models.reply_share = SHARE_UNDER_LOAD if Level.LOAD in self.assignment.task.degraded else 1.0
        try:
            async with contained():
                with self.declared.speaking():
                    final = self._report_of(await self._run_code(agent), agent)
        except (Exception, asyncio.CancelledError) as error:
            if self.interrupted:
                return
            if self._links.is_cut():
                self.calls.close()
                raise  # Not the agent's fault, so it is not reported as a failure.
            failure = failure_of(error)
            if failure.code == "agent_error":
                shown = frames_only(failure.traceback) if self.assignment.task.discreet else failure.traceback
                _log.warning("an agent raised", agent=agent.name, attempt=self.number, exception=shown)
            final = {"failed": msgspec.json.encode(failure)}
        finally:
            self._code = None
        if not self.interrupted:
            self.final = final
            self.calls.close()

    async def _run_code(self, agent: Agent) -> object:
        self.calls.load(self.assignment.checkpoints)
        code = partial(agent.code.function, **agent.code.arguments(self.assignment.input or b"{}", Context(self)))
        if agent.code.is_async:
            return await code()
        thread = in_thread(code, f"agent {agent.name}")
        try:
            result = await asyncio.shield(thread)
        except asyncio.CancelledError:
            if not self.interrupted:
                raise
            await thread  # A thread cannot be stopped, so it keeps its slot.
            raise
        # A plain decorator hides that the function under it is async.
        return await result if inspect.isawaitable(result) else result

    def _interrupt(self, final: Final | None) -> None:
        if self.calls.closed:
            return
        self.interrupted, self.final = True, final
        if self._code:
            self._code.cancel()
        self.calls.close()
        self._on_interrupt(self)

    def _report_of(self, result: object, agent: Agent) -> Final:
        try:
            if isinstance(result, Plan):
                plan = self.declared.adopt(result.build())
                return {"expanded": values.encode(plan), "missed_writes": self.missed_writes()}
            return {"succeeded": values.encode(agent.code.result(result))}
        except InputError as error:
            raise Fail(f"The result of agent {agent.name!r} cannot be used. {error}", code="invalid_result") from None
