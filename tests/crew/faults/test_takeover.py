"""Two supervisors that both believe a partition is theirs must not take it from each other in a tight loop."""

import asyncio
from contextlib import AsyncExitStack

from jitney_core.bus import open_bus
from jitney_core.process import clock
from jitney_core.process.background import Background, stop_tasks
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.settings import Settings
from jitney_core.store import open_store
from jitney_core.tasks.chain import new_salt
from jitney_core.tasks.repository import TaskRepository
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.feed import Prefetcher
from jitney_supervisor.shell.partitions import OwnedPartitions
from jitney_supervisor.shell.sender import Sender
from jitney_supervisor.shell.takeover import Takeover


async def test_a_supervisor_that_is_fenced_at_its_first_commit_does_not_retake_at_once(sqlite_backend, monkeypatch):
    settings, background = Settings(**sqlite_backend), Background()
    async with AsyncExitStack() as stack:
        bus, store = await open_bus(settings), await open_store(settings)
        stack.push_async_callback(bus.close)
        stack.push_async_callback(store.close)
        membership = await bus.join("ours")
        stack.push_async_callback(membership.leave)
        membership.is_assigned = True
        ours, rival = TaskRepository(store, bus.partitions), TaskRepository(store, bus.partitions).writer
        attempts = []

        class Contested(Takeover):
            async def take(self, partitions):
                attempts.append(partitions)
                taken = await super().take(partitions)
                await rival.claim(await rival.inspect(partitions), "rival")
                return taken

        decider = Decider(settings, bus.partitions, "ours", clock.now(), new_salt=new_salt)
        sender = Sender(bus, Background(), 5)
        driver = Driver(decider, ours.writer, sender, Blobs(StoredChunks(store)), settings)
        urgent, tasks = [Prefetcher(await bus.reader(), 10, asyncio.Event(), background) for _ in range(2)]
        stack.push_async_callback(urgent.close)
        stack.push_async_callback(tasks.close)
        takeover = Contested(bus, sender, ours, membership, "ours", "")
        partitions = OwnedPartitions(driver, ours.writer, bus, membership, takeover, urgent=urgent, tasks=tasks)
        stack.push_async_callback(stop_tasks, background.spawn(partitions.follow_group()))
        await driver.woken.wait()

        monkeypatch.setattr("jitney_supervisor.shell.partitions._RETAKE_SECONDS", 3_600)
        await partitions.rebalance()
        await partitions.rebalance()

    assert len(attempts) == 1
    assert not ours.writer.owned
