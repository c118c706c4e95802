"""The supervisor role: the decider, the shell that drives it, and the work that runs beside them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.erasures import BeingErased
from jitney_core.crew.health import Health
from jitney_core.crew.heartbeat import Heartbeat
from jitney_core.crew.losses import rolled_back
from jitney_core.crew.mailbox import fresh_id
from jitney_core.plans.manifest import Manifest
from jitney_core.process import clock
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.metrics import Source
from jitney_core.process.upkeep import repeat
from jitney_core.services.blob_erasure import erase_large_values
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.services.file_store import StoredFiles
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.chain import new_salt
from jitney_core.tasks.repository import TaskRepository, read_manifests
from jitney_core.tasks.repository.packing import PACKED_AFTER_SECONDS
from jitney_core.tasks.repository.writing import CommitLost
from jitney_core.wire import Address, Presence
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.interface import ManifestsFound
from jitney_supervisor.shell.degradation import DegradationMonitor
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.expiry import Expiry
from jitney_supervisor.shell.feed import Prefetcher
from jitney_supervisor.shell.feedback import FeedbackCollector
from jitney_supervisor.shell.indexing import Indexing
from jitney_supervisor.shell.intake import Intake
from jitney_supervisor.shell.loop import SupervisorLoop
from jitney_supervisor.shell.membership import HealthyMembership, read_own_heartbeats
from jitney_supervisor.shell.partitions import OwnedPartitions
from jitney_supervisor.shell.presence_reader import PresenceReader
from jitney_supervisor.shell.retirement import Retirement
from jitney_supervisor.shell.sender import Sender
from jitney_supervisor.shell.sources import reading_sources
from jitney_supervisor.shell.takeover import Takeover
from jitney_supervisor.shell.telemetry.logs import log_change
from jitney_supervisor.shell.telemetry.metrics import Meter
from jitney_supervisor.shell.telemetry.tracing import tracing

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
        accepted_loss: str = "",
        verify: bool = False,
    ) -> None:
        """`manifests` are those of the roles in this process. They replace what is remembered of their apps."""
        self.id = fresh_id("supervisor")
        self.metrics: list[Source] = []
        self.health = Health("supervisor", settings.lease_seconds, store)
        self._bus = bus
        self._store = store
        self._settings = settings
        self._background = background
        self._manifests = list(manifests)
        self._accepted_loss = accepted_loss
        self._blobs = Blobs(StoredChunks(store))
        self._repository = TaskRepository(store, bus.partitions, settings.audit.accepted_keys)
        self._writer = self._repository.writer
        self._writer.erasers.append(partial(erase_large_values, StoredChunks(store)))
        self._feedback = FeedbackCollector(store)
        self._writer.erasers.append(self._feedback.erase)
        decider = Decider(settings, bus.partitions, self.id, clock.now(), new_salt=new_salt, verify=verify)
        self._sender = Sender(bus, background, settings.lease_seconds / 2)
        self.driver = Driver(decider, self._writer, self._sender, self._blobs, settings)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out it finishes its batch, so that whoever takes over has nothing to repeat."""
        bus, store, settings, driver, writer = self._bus, self._store, self._settings, self.driver, self._writer
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._sender.close)
            heartbeats, urgent, tasks = [
                await self._feed(stack, size) for size in (_URGENT_BATCH, _URGENT_BATCH, _TASK_BATCH)
            ]
            expiry = Expiry(driver, self._repository, settings)
            self._spawn(stack, expiry.stand_by())  # First, since a full store holds up the start too.
            stored = ManifestsFound(list((await read_manifests(store)).values()), stored=True)
            await driver.decide([stored, ManifestsFound(self._manifests, stored=False)])
            presence = PresenceReader(bus, self._background, heartbeats, self.id, settings.lease_seconds)
            await presence.start()

            membership = HealthyMembership(bus, self.id, await bus.join(self.id), self.health)
            stack.push_async_callback(membership.leave)
            takeover = Takeover(bus, self._sender, self._repository, membership, self.id, self._accepted_loss)
            partitions = OwnedPartitions(driver, writer, bus, membership, takeover, urgent=urgent, tasks=tasks)
            stack.push_async_callback(_finish_briefly, partitions.mark)
            await self._observe(stack)

            address = Address(id=self.id, partition=-1)  # It has no inbox.
            heartbeat = Heartbeat(bus, Lane(Topic.PRESENCE, 0), settings, address, self.health, self._describe)
            await heartbeat.beat()
            stack.push_async_callback(heartbeat.say_goodbye)
            self._spawn(stack, self.health.watch(), read_own_heartbeats(bus, self.id, self.health))
            self._spawn(stack, heartbeat.keep_beating(), partitions.follow_group(), partitions.keep_marking())
            self._spawn(stack, self._keep_checking_for_loss(partitions))
            self._spawn(
                stack, repeat(PACKED_AFTER_SECONDS, lambda: writer.pack(clock.now(), settings.retention_seconds))
            )
            retirement = Retirement(driver, self._repository, presence, settings)
            self._spawn(stack, retirement.keep_following(), retirement.keep_retiring())

            loop = SupervisorLoop(
                driver,
                self._repository,
                settings,
                self._background,
                urgent=urgent,
                tasks=tasks,
                presence=presence,
                partitions=partitions,
                intake=Intake(
                    bus, self._blobs, StoredFiles(self._repository, settings.retention_seconds), BeingErased(store)
                ),
                expiry=expiry,
            )
            stack.push_async_callback(self._stop, loop, self._background.spawn(_run(loop, takeover)))
            await stack.enter_async_context(
                reading_sources(bus, store, settings, self._background, self.id, self.health)
            )
            yield

    def owns(self, partition: int) -> bool:
        return partition in self._writer.owned

    async def finish_reflecting(self) -> None:
        """For a program that is about to leave, so that its next start knows what this one learned."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFLECTION_SECONDS):
                while self.driver.decision.reflecting and not self._background.crash.done():
                    await asyncio.sleep(0.02)

    async def _observe(self, stack: AsyncExitStack) -> None:
        """Start what hears of each commit. What is not configured is not started."""
        settings, driver, partitions = self._settings, self.driver, self._bus.partitions
        monitor = DegradationMonitor(driver, self._store, partitions, settings, self.id)
        driver.observers += [lambda change, _: log_change(change, settings.log_level == "debug"), monitor.observe]
        await monitor.agree_on_levels()
        self._spawn(stack, monitor.run())
        indexing = Indexing(self._repository, settings.retention_seconds)
        driver.observers.append(indexing.observe)
        self._spawn(stack, indexing.keep_indexing(), indexing.keep_sweeping())
        if settings.routing.learn:
            driver.observers.append(self._feedback.observe)
            stack.push_async_callback(_finish_briefly, self._feedback.save)
            self._spawn(stack, self._feedback.keep_saving())
        if settings.models:
            self._spawn(stack, monitor.keep_probing())
        if settings.telemetry.port:
            meter = Meter(driver)
            driver.observers.append(meter.observe)
            self.metrics.append(meter.collect)
        if settings.telemetry.otlp_url:
            tracer = await stack.enter_async_context(tracing(self._store, partitions, settings, self._background))
            driver.observers.append(tracer.observe)

    async def _keep_checking_for_loss(self, partitions: OwnedPartitions) -> None:
        while True:
            await asyncio.sleep(self._settings.lease_seconds)
            await partitions.check_for_loss()

    def _spawn(self, stack: AsyncExitStack, *works: Coroutine[Any, Any, None]) -> None:
        for work in works:
            stack.push_async_callback(stop_tasks, self._background.spawn(work))

    async def _feed(self, stack: AsyncExitStack, batch: int) -> Prefetcher:
        feed = Prefetcher(await self._bus.reader(), batch, self.driver.woken, self._background)
        stack.push_async_callback(feed.close)
        return feed

    def _describe(self, presence: Presence) -> None:
        presence.partitions.extend(self._writer.owned)
        presence.load = self.driver.decision.tasks_held

    async def _stop(self, loop: SupervisorLoop, running: "asyncio.Task[None]") -> None:
        loop.stopping = True
        self.driver.woken.set()
        try:
            await asyncio.wait([running], timeout=_STOP_SECONDS)
        finally:
            await stop_tasks(running)


async def _run(loop: SupervisorLoop, takeover: Takeover) -> None:
    try:
        await loop.run()
    except CommitLost as lost:
        await takeover.halt_on_loss(rolled_back(f"it no longer holds the last commit to partition {lost.partition}"))
        raise


async def _finish_briefly(work: Callable[[], Awaitable[object]]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(2):
            await work()
