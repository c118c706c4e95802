"""One attempt at one step: what it was assigned, and how it ended.

An attempt ends once: when the agent's code returns or raises, or when it is interrupted, whichever comes first. Code
that carries on after that cannot change the final report or make another call.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from jitney_core.crew.watching import EmittedKind
from jitney_core.errors import shorten
from jitney_core.process import clock
from jitney_core.process.tracing import call_traceparent
from jitney_core.services.files import FileExchange
from jitney_core.services.operations import Caller, Operation, Reply, Request
from jitney_core.tasks.calls import Failure, attempt_digest
from jitney_core.values import Json
from jitney_core.wire import AgentMessage
from jitney_workers.reports import Reports, WorkerResources
from jitney_workers.transcript import Transcript

Final = dict[str, bytes | str | bool | list[str]]


class Attempt:
    def __init__(
        self, message: AgentMessage, resources: WorkerResources, on_interrupt: Callable[["Attempt"], None]
    ) -> None:
        """`on_interrupt` is called if the attempt is ended from outside."""
        self.assignment = assignment = message.assignment
        self.task_id = message.task_id
        self.step = assignment.step
        self.number = assignment.attempt
        self.priority = message.priority
        self.arrived_at = clock.monotonic()
        self.declared = resources.declared
        self.app = resources.declared.app
        """The app whose tools its bare names mean."""
        self.services = resources.services
        self.models = resources.models
        self.settings = resources.settings
        self.reports = Reports(resources, self.task_id, self.step, self.number)
        self.files = FileExchange(self.request)
        self.final: Final | None = None
        """The fields of its final report. An attempt that was stopped has none."""
        self.interrupted = False
        self.ended = False
        self.is_aborting = resources.is_aborting
        self.code: asyncio.Task[Any] | None = None
        """The task that is running the agent's code. An interruption cancels it."""
        self.callers: set[asyncio.Task[Any]] = set()
        """The tasks that are waiting for a call. They are cancelled however the attempt ends."""
        self.transcript: Transcript | None = None
        """Made when the attempt first emits."""
        self.may_know_secrets = assignment.task.discreet
        self.last_checkpoint = 0, ""
        """Of the checkpoints that have been sent, the number and id of the one that the journal will get last."""
        self._streams = resources.streams
        self._on_interrupt = on_interrupt

    @property
    def digest(self) -> int:
        return attempt_digest(self.task_id, self.step, self.number)

    async def request(
        self, operation: Operation[Request, Reply], request: Request, call_id: str = "", tool: str = ""
    ) -> Reply:
        """Send a request to a service on behalf of this attempt. Nothing is recorded."""
        task = self.assignment.task
        caller = Caller(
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
            has_secrets=task.discreet,
            call_id=call_id,
            shadow=task.shadow,
            app=self.app,
            earlier_tasks=tuple(task.earlier_tasks),
        )
        return await self.services.request(operation, request, caller, tool=tool)

    def emit(self, kind: EmittedKind, data: Json = None) -> None:
        if self.ended:
            return  # Code that runs on after an interruption must not be heard.
        if self.transcript is None:
            self.transcript = self._streams.open(self.assignment.task.tenant, self.task_id, self.step, self.number)
        self.transcript.add(kind, data, self._after_call)

    def end(self, final: Final | None) -> None:
        """Cancel the calls in flight and refuse any more. A write that was sent is shielded, and goes on."""
        if self.transcript and not self.ended:
            self.transcript.close("succeeded" in (final or ()), self._after_call)
            self._streams.retire(self.assignment.task.tenant, self.task_id, self.step, self.transcript)
        self.ended, self.final = True, final
        for caller in self.callers:
            caller.cancel()

    def stop(self) -> None:
        self._interrupt(None)
        self.final = None

    def hand_back(self, reason: str, *, idle: bool = False) -> None:
        self._interrupt({"handed_back": shorten(reason), "idle": idle})

    def fail(self, failure: Failure) -> None:
        self._interrupt({"failed": msgspec.json.encode(failure)})

    @property
    def _after_call(self) -> str | None:
        return self.last_checkpoint[1] if self.may_know_secrets else None

    def _interrupt(self, final: Final | None) -> None:
        if self.ended:
            return
        self.interrupted = True
        if self.code:
            self.code.cancel()
        self.end(final)
        self._on_interrupt(self)
