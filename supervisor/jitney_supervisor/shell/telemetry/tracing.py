"""Following each open task's trace, and exporting its spans as they end. Nothing here holds up the loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from jitney_core.errors import Unreachable
from jitney_core.store import Store
from jitney_core.tasks.events import TaskEvent, decode_event
from jitney_core.tasks.repository.reading import read_journals
from jitney_supervisor.decisions.world import Share, World
from jitney_supervisor.shell.telemetry.spans import Span, Trace

_MOST_WAITING = 20_000
_UNSENT_SECONDS = 10.0
"""Spans this close to the end of an inherited journal are sent again, as its last owner may have died with them."""
_SWEEP_SECONDS = 30.0


class Tracer:
    def __init__(self, world: World, store: Store, export: Callable[[Span], None]) -> None:
        self._world = world
        self._store = store
        self._export = export
        self._traces: dict[str, Trace] = {}
        self._waiting: deque[tuple[str, int, float, list[TaskEvent]]] = deque(maxlen=_MOST_WAITING)
        self._woken = asyncio.Event()

    def observe(self, share: Share) -> None:
        for task in share.changed:
            fresh = [event for event, _ in task.fresh]
            self._waiting.append((task.id, task.length - len(fresh), self._world.now, fresh))
            self._woken.set()

    async def run(self) -> None:
        swept_at = self._world.now
        while True:
            await self._woken.wait()
            self._woken.clear()
            await self.catch_up()
            if self._world.now - swept_at > _SWEEP_SECONDS:  # Of tasks that another supervisor has taken.
                swept_at = self._world.now
                self._traces = {id: trace for id, trace in self._traces.items() if id in self._world.tasks}

    async def catch_up(self) -> None:
        while self._waiting:
            task_id, before, at, fresh = self._waiting.popleft()
            with suppress(Unreachable):
                trace = self._traces.pop(task_id, None)
                if trace is None or trace.length != before:
                    trace = await self._inherit(task_id, before)
                for event in fresh:
                    for span in trace.add(event, at):
                        self._export(span)
                if trace.is_open:
                    self._traces[task_id] = trace

    async def _inherit(self, task_id: str, length: int) -> Trace:
        trace = Trace(task_id, self._world.settings)
        if length:
            [journal] = await read_journals(self._store, self._world.partitions, [task_id])
            past = journal[:length]
            spans = [span for it in past for span in trace.add(decode_event(it.kind, it.payload), it.at)]
            for span in spans if trace.is_open else ():
                if span.end >= past[-1].at - _UNSENT_SECONDS:
                    self._export(span)
        return trace
