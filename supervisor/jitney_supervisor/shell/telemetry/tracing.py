"""Following each open task's trace, and exporting its spans as they end. Nothing here holds up the loop."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process.background import Background, stop_tasks
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.events import TaskEvent, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.state import Task
from jitney_core.values.functions import in_thread
from jitney_supervisor.decisions.interface import Decision
from jitney_supervisor.shell.telemetry.spans import Span, Trace

_MOST_WAITING = 20_000
_UNSENT_SECONDS = 10.0
"""Spans this close to the end of an inherited journal are sent again, as its last owner may have died with them."""
_FLUSH_SECONDS = 3.0


class Tracer:
    def __init__(self, store: Store, partitions: int, settings: Settings, export: Callable[[Span], None]) -> None:
        self._repository = TaskRepository(store, partitions)
        self._settings = settings
        self._export = export
        self._traces: WeakKeyDictionary[Task, Trace] = WeakKeyDictionary()
        """The keys are weak, since a task that another supervisor takes never ends here."""
        self._waiting: deque[tuple[Task, int, float, list[TaskEvent]]] = deque(maxlen=_MOST_WAITING)
        self._woken = asyncio.Event()

    def observe(self, change: PartitionChange, decision: Decision) -> None:
        for changed in change.tasks:
            self._waiting.append((changed.task, changed.sealed[0].number - 1, decision.at, changed.events))
            self._woken.set()

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            await self.catch_up()

    async def catch_up(self) -> None:
        while self._waiting:
            task, before, at, new = self._waiting.popleft()
            with suppress(Unreachable):
                trace = self._traces.pop(task, None)
                if trace is None or trace.length != before:
                    trace = await self._inherit(task.id, before)
                for event in new:
                    for span in trace.add(event, at):
                        self._export(span)
                if trace.is_open:
                    self._traces[task] = trace

    async def _inherit(self, task_id: str, length: int) -> Trace:
        trace = Trace(task_id, self._settings)
        if length:
            journal = await self._repository.journal(task_id)
            past = journal[:length]
            spans = [span for it in past for span in trace.add(decode_event(it.kind, it.payload), it.at)]
            for span in spans if trace.is_open else ():
                if span.end >= past[-1].at - _UNSENT_SECONDS:
                    self._export(span)
        return trace


@asynccontextmanager
async def tracing(store: Store, partitions: int, settings: Settings, background: Background) -> AsyncIterator[Tracer]:
    try:
        from jitney_supervisor.shell.telemetry.otlp import Exporter
    except ImportError as error:
        raise SettingsError(f"telemetry.otlp_url needs an extra ({error}): pip install 'jitney[telemetry]'") from None
    assert settings.telemetry.otlp_url
    exporter = Exporter(settings.telemetry.otlp_url, settings)
    tracer = Tracer(store, partitions, settings, exporter.export)
    running = background.spawn(tracer.run())
    try:
        yield tracer
    finally:
        await stop_tasks(running)
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await tracer.catch_up()
                await in_thread(exporter.close, "flush-spans")
