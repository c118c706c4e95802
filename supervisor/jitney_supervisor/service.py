"""The supervisor role."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from jitney_core.bus import Bus, Lane, Membership, Topic
from jitney_core.crew.heartbeat import Heartbeat
from jitney_core.crew.mailbox import HEARTBEATS, fresh_id, who_is_present
from jitney_core.plans.manifest import Manifest
from jitney_core.process import clock
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.metrics import Source
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.wire import Address, Presence
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.world import World
from jitney_supervisor.shell.committing import Committer
from jitney_supervisor.shell.feed import Feed
from jitney_supervisor.shell.intake import Intake
from jitney_supervisor.shell.loop import Loop
from jitney_supervisor.shell.observers import watching
from jitney_supervisor.shell.partitions import Partitions
from jitney_supervisor.shell.presence import RollCall
from jitney_supervisor.shell.sources import reading_sources
from jitney_supervisor.shell.takeover import Takeover

_URGENT_BATCH = 2_000
_TASK_BATCH = 200
"""Small, because a signal that arrives during a batch waits for its end."""
_STOP_SECONDS = 5.0
_REFLECTION_SECONDS = 30.0


class Supervisor:
    def __init__(
        self,
        *,
        bus: Bus,
        store: Store,
        settings: Settings,
        background: Background,
        manifests: Sequence[Manifest] = (),
        accept_data_loss: bool = False,
    ) -> None:
        """`manifests` are those of the roles in this process. They replace what is remembered of their apps."""
        self.world = World(settings, bus.partitions, fresh_id("supervisor"), clock.now())
        self.metrics: list[Source] = []
        self._bus = bus
        self._store = store
        self._background = background
        self._manifests = list(manifests)
        self._accept_data_loss = accept_data_loss
        self._woken = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out it finishes its batch, so that whoever takes over has nothing to repeat."""
        bus, store, world = self._bus, self._store, self.world
        decider, blobs = Decider(world), Blobs(StoredChunks(store))
        async with AsyncExitStack() as stack:
            heartbeats, urgent, tasks = [
                await self._feed(stack, size) for size in (_URGENT_BATCH, _URGENT_BATCH, _TASK_BATCH)
            ]
            roll_call = RollCall(decider, bus, store)
            await heartbeats.follow({lane: kept.stop for lane, kept in (await bus.extents(HEARTBEATS)).items()})
            await roll_call.start(await who_is_present(bus), self._manifests)

            membership = await bus.join(world.supervisor_id)
            stack.push_async_callback(membership.leave)
            takeover = Takeover(bus, store, membership, world.supervisor_id, self._accept_data_loss)
            partitions = Partitions(
                decider, bus, takeover, Committer(world, bus, store, blobs), urgent=urgent, tasks=tasks
            )
            stack.push_async_callback(_mark_last, partitions, membership)
            watch = watching(world, store, self._background, self._woken, self.metrics)
            partitions.observers += await stack.enter_async_context(watch)

            address = Address(id=world.supervisor_id, partition=-1)  # It has no inbox.
            heartbeat = Heartbeat(bus, Lane(Topic.PRESENCE, 0), world.settings, address, "supervisor", self._describe)
            await heartbeat.beat()
            stack.push_async_callback(heartbeat.say_goodbye)
            for work in (
                heartbeat.keep_beating(),
                self._follow_group(membership, partitions),
                partitions.keep_marking(membership),
                partitions.keep_checking_topics(),
            ):
                stack.push_async_callback(stop_tasks, self._background.spawn(work))

            intake, feeds = Intake(decider, bus, store, blobs), (heartbeats, urgent, tasks)
            loop = Loop(
                decider,
                store,
                self._background,
                self._woken,
                feeds=feeds,
                roll_call=roll_call,
                partitions=partitions,
                intake=intake,
            )
            stack.push_async_callback(self._stop, loop, self._background.spawn(loop.run()))
            sources = reading_sources(bus, store, world.settings, self._background, world.supervisor_id)
            await stack.enter_async_context(sources)
            yield

    async def finish_reflecting(self) -> None:
        """For a program that is about to leave, so that its next start knows what this one learned."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFLECTION_SECONDS):
                while self.world.reflecting and not self._background.crash.done():
                    await asyncio.sleep(0.02)

    async def _feed(self, stack: AsyncExitStack, batch: int) -> Feed:
        feed = Feed(await self._bus.reader(), batch, self._woken, self._background)
        stack.push_async_callback(feed.close)
        return feed

    def _describe(self, presence: Presence) -> None:
        presence.partitions.extend(self.world.shares)
        presence.load = len(self.world.tasks)

    async def _follow_group(self, membership: Membership, partitions: Partitions) -> None:
        while True:
            partitions.wanted = await membership.changed()
            self._woken.set()

    async def _stop(self, loop: Loop, running: "asyncio.Task[None]") -> None:
        loop.stopping = True
        self._woken.set()
        try:
            await asyncio.wait([running], timeout=_STOP_SECONDS)
        finally:
            await stop_tasks(running)


async def _mark_last(partitions: Partitions, membership: Membership) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(2):
            await partitions.mark(membership)
