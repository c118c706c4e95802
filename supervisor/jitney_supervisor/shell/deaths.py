"""Holding each worker's lifeline, and telling the decider of those that die."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from jitney_core.crew import lifeline
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import Background, wait_for_event
from jitney_core.wire import Lifeline, Presence
from jitney_supervisor.decisions.interface import WorkersDied
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.partitions import OwnedPartitions

_GATHER_LEASES = 0.1
"""Workers often die together. A step that was passed from each to the next would be blamed for killing them."""
_SILENT_LEASES = 3


class DeathWatch:
    def __init__(
        self, driver: Driver, partitions: OwnedPartitions, background: Background, lease_seconds: float
    ) -> None:
        self._driver = driver
        self._partitions = partitions
        self._background = background
        self._lease_seconds = lease_seconds
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._wanted_until: dict[str, float] = {}
        self._most = lifeline.most_connections()
        self._dead: list[str] = []
        self._found = asyncio.Event()

    def hear(self, heartbeats: Iterable[Presence]) -> None:
        for presence in heartbeats:
            id = presence.address.id
            is_new = id not in self._watches and presence.HasField("lifeline") and len(self._watches) < self._most
            if is_new and lifeline.is_in_reach(presence.lifeline):
                self._watches[id] = self._background.spawn(self._watch(id, presence.lifeline))
            if id in self._watches:
                self._wanted_until[id] = clock.monotonic() + _SILENT_LEASES * presence.lease_seconds

    async def run(self) -> None:
        try:
            while True:
                await wait_for_event(self._found, self._lease_seconds)
                if self._dead:
                    await self._tell()
                # A host that has lost its power never hangs up.
                for id in [id for id, until in self._wanted_until.items() if until < clock.monotonic()]:
                    del self._wanted_until[id]
                    self._watches.pop(id).cancel()
        finally:
            for watch in self._watches.values():
                watch.cancel()

    async def _watch(self, id: str, line: Lifeline) -> None:
        await lifeline.wait_for_death(line)
        self._dead.append(id)
        self._found.set()

    async def _tell(self) -> None:
        """Only once their last reports are decided on, or a finished step would run again. Else the lease decides."""
        await asyncio.sleep(_GATHER_LEASES * self._lease_seconds)
        dead, self._dead = self._dead, []
        self._found.clear()
        with suppress(Unreachable, TimeoutError):
            async with asyncio.timeout(self._lease_seconds):
                await self._partitions.reports_decided()
                self._driver.submit(WorkersDied(dead))
