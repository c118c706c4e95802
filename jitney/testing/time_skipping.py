"""Moves a test crew's time of day forward, from one timer to the next, and only while the crew has nothing to do.

Every role shares one event loop, and so one clock. Leases and `asyncio.sleep` go by the monotonic one, as before.
"""

import asyncio
import math
import time

from jitney.client.direct.backlog import unread_of
from jitney_core.bus import SUPERVISED, Bus, Lane
from jitney_core.bus.layout import lanes_of
from jitney_core.store import Store
from jitney_core.tasks.dormant import only_waits
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_supervisor.decisions.interface import Census, Decision
from jitney_supervisor.shell.driver import Driver

_POLL_SECONDS = 0.002


class TimeSkipper:
    def __init__(self) -> None:
        """Make it on the crew's event loop, before any role starts."""
        self._skipped_seconds = 0.0
        self._waiting: set[str] = set()
        self._census: Census | None = None
        setattr(asyncio.get_running_loop(), "wall_time", self.now)  # noqa: B010

    def now(self) -> float:
        return time.time() + self._skipped_seconds

    def follow(self, driver: Driver, bus: Bus, store: Store) -> None:
        self._driver, self._bus, self._store = driver, bus, store
        driver.observers.append(self._observe)

    async def skip(self, seconds: float) -> None:
        """Let this much time pass from when the crew is idle, with all that falls due in it."""
        due_at = await self._idle()
        end = self.now() + seconds
        while self.now() < end:
            self._jump_to(min(due_at, end))
            due_at = await self._idle()

    async def skip_waits_of(self, task_id: str) -> None:
        """Skip time whenever the task only waits. It returns if the crew has no timer left that could end that wait."""
        while True:
            if task_id not in self._waiting:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            due_at = await self._idle()
            if task_id in self._waiting:
                if due_at == math.inf:
                    return
                self._jump_to(due_at)

    def _jump_to(self, at: float) -> None:
        self._skipped_seconds += max(at - self.now(), 0.0)
        setattr(asyncio.get_running_loop(), "skipped_seconds", self._skipped_seconds)  # noqa: B010

    async def _idle(self) -> float:
        """Wait until only time can bring more work, and return when that is."""
        while True:
            ends = await self._ends()
            # A census is taken before its own turn publishes anything, so only a second one shows that all is out.
            is_quiet = not await unread_of(ends, self._bus, self._store) and await self._rests() and await self._rests()
            due_at = self._driver.decision.wake_at or math.inf
            if is_quiet and ends == await self._ends() and due_at > self.now():
                return due_at
            await asyncio.sleep(_POLL_SECONDS)

    async def _ends(self) -> dict[Lane, int]:
        extents = await self._bus.extents(lanes_of(self._bus.partitions, SUPERVISED))
        return {lane: offsets.stop for lane, offsets in extents.items()}

    async def _rests(self) -> bool:
        last, self._census = self._census, await self._driver.census()
        if (census := self._census) is last:
            return False  # The supervisor was too busy to take a new one.
        is_at_work = census.running or census.taken_slots or census.servable or census.unrouted_tasks
        return not (is_at_work or self._driver.decision.to_load)

    def _observe(self, change: PartitionChange, _: Decision) -> None:
        for task in (changed.task for changed in change.tasks):
            (self._waiting.add if only_waits(task) else self._waiting.discard)(task.id)
