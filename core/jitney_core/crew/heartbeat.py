"""A process's presence, which is its lease on the work that it holds."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from jitney_core.bus import Bus, Lane, Outgoing, open_bus
from jitney_core.crew.health import BEATS_PER_LEASE, Health
from jitney_core.errors import JitneyError
from jitney_core.plans.manifest import Manifest, manifest_hash
from jitney_core.process import clock
from jitney_core.process.background import wait_for_event
from jitney_core.settings import Settings
from jitney_core.wire import Address, AgentMessage, Lifeline, Presence


class Heartbeat:
    def __init__(
        self,
        bus: Bus,
        lane: Lane,
        settings: Settings,
        address: Address,
        health: Health,
        fill: Callable[[Presence], None],
    ) -> None:
        """`fill` adds what is particular to the role to each presence."""
        self._bus = bus
        self._lane = lane
        self._settings = settings
        self._interval_seconds = settings.lease_seconds / BEATS_PER_LEASE
        self._fill = fill
        self._health = health
        self._base = Presence(address=address, role=health.role, lease_seconds=settings.lease_seconds)
        self._base.started_at, self._base.pool = clock.now(), settings.rollout.pool
        self._latest = self._base
        self._manifest = b""
        self._manifest_is_due = False
        self._wake = asyncio.Event()
        health.observers.append(self.hurry)

    def describe(self, manifest: Manifest) -> None:
        self._manifest = manifest.pack()
        self._base.app, self._base.version = manifest.app, manifest.version
        self._base.manifest_hash = manifest_hash(self._manifest)
        self.send_manifest()

    def offer(self, lifeline: Lifeline) -> None:
        self._base.lifeline.CopyFrom(lifeline)
        self.hurry()

    def send_manifest(self) -> None:
        self._manifest_is_due = True
        self.hurry()

    def hurry(self) -> None:
        self._wake.set()

    def drain(self) -> None:
        self._base.condition = Presence.DRAINING
        self.hurry()

    async def beat(self) -> None:
        self._wake.clear()
        presence = Presence(sent_at=clock.now(), manifest=self._manifest if self._manifest_is_due else b"")
        self._manifest_is_due = False
        presence.MergeFrom(self._base)
        presence.monotonic = clock.monotonic()
        if self._health.fault and presence.condition != Presence.GONE:
            presence.condition = Presence.CUT_OFF
        self._fill(presence)
        self._latest = presence
        await self._publish(self._bus, presence)

    async def keep_beating(self) -> None:
        while True:
            await wait_for_event(self._wake, self._interval_seconds)
            await self.beat()

    async def say_goodbye(self) -> None:
        """Announce that this process has gone, so that the others need not wait for its lease to run out."""
        self._base.condition = Presence.GONE
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self.beat()

    async def guard_against_stalls(self) -> None:
        """Keep the lease from a thread whenever users' code blocks the event loop."""
        stopped = threading.Event()
        ticked_at = time.monotonic()

        def stalled() -> bool:
            return time.monotonic() - ticked_at > 1.5 * self._interval_seconds and not stopped.is_set()

        def watch() -> None:
            while not stopped.wait(self._interval_seconds / 2):
                if stalled() and not self._health.fault:
                    with suppress(JitneyError, TimeoutError):
                        asyncio.run(self._beat_while_stalled(stalled))

        threading.Thread(target=watch, name="jitney-heartbeat", daemon=True).start()
        try:
            while True:
                await asyncio.sleep(self._interval_seconds / 2)
                ticked_at = time.monotonic()
        finally:
            stopped.set()

    async def _beat_while_stalled(self, stalled: Callable[[], bool]) -> None:
        bus = await open_bus(self._settings)  # The process's own connection belongs to the blocked loop.
        try:
            while stalled():
                presence = Presence()
                presence.CopyFrom(self._latest)
                presence.condition, presence.manifest, presence.sent_at = Presence.STALLED, b"", clock.now()
                async with asyncio.timeout(self._settings.lease_seconds):
                    await self._publish(bus, presence)
                await asyncio.sleep(self._interval_seconds)
        finally:
            await bus.close()

    async def _publish(self, bus: Bus, presence: Presence) -> None:
        message = AgentMessage(sender_id=presence.address.id, presence=presence)
        await bus.publish([Outgoing(self._lane, presence.address.id.encode(), message.SerializeToString())])
