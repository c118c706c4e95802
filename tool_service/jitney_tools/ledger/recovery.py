"""Making sure that a person hears of every write in doubt, even if its caller and its instance are both gone."""

import asyncio

import msgspec
import structlog

from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.process import clock
from jitney_core.process.upkeep import repeat
from jitney_core.settings import Settings
from jitney_core.store import Change, Store, expire_rows
from jitney_core.tasks.repository import TaskRepository
from jitney_core.wire import AgentMessage, Report
from jitney_core.wire.partitioning import partition_of
from jitney_tools.ledger.entries import DIRECT, DIRECT_STARTS, LedgerEntry, Place, unsettled
from jitney_tools.protection.instance_leases import LEASES, LeaseWatch

log = structlog.get_logger()


async def report_doubt(bus: Bus, entry: LedgerEntry) -> None:
    """Tell the task's supervisor, which opens each question once however often it is told."""
    report = Report(step=entry.step, attempt=entry.attempt, doubt=msgspec.json.encode(entry.doubt))
    message = AgentMessage(
        task_id=entry.task_id, sender_id=entry.instance, message_id=f"doubt:{entry.run}", report=report
    )
    lane = Lane(Topic.REPORTS, partition_of(entry.task_id, bus.partitions))
    await bus.publish([Outgoing(lane, entry.task_id.encode(), message.SerializeToString())])


class Recovery:
    """Every instance runs one. They may overlap or die at any point, since each step is safe to repeat."""

    def __init__(self, instance: str, bus: Bus, store: Store, settings: Settings) -> None:
        self._instance = instance
        self._bus = bus
        self._store = store
        self._tasks = TaskRepository(store, bus.partitions)
        self._retention_seconds = settings.retention_seconds
        self._interval_seconds = settings.lease_seconds / BEATS_PER_LEASE
        self._watch = LeaseWatch(store, self._interval_seconds)

    async def run(self) -> None:
        # Two loops, because a backlog of expired calls shortens the pause, and `LeaseWatch` needs a steady one.
        seconds = self._interval_seconds
        await asyncio.gather(repeat(seconds, self._wind_up_lapsed), repeat(seconds, self._expire_direct_calls))

    async def _wind_up_lapsed(self) -> None:
        for instance, lease in (await self._watch.lapsed()).items():
            if instance != self._instance:
                await self._recover(instance, lease)

    async def _recover(self, instance: str, lease: bytes) -> None:
        tables = [unsettled(shard, instance) for shard in self._tasks.shards]
        for table, runs in zip(tables, await self._store.rows(tables), strict=True):
            for run, row in runs.items():
                task_id, call_id = msgspec.json.decode(row, type=tuple[str, str])
                await self._doubt(Place(self._tasks.ledger_of(task_id), call_id), run)
                await self._store.commit(Change(table.shard).delete(table, run))
        # Delete the lease last, so that a crash here repeats the recovery. Without it, other entries count as lost.
        await self._store.commit(Change(LEASES.shard).expect(LEASES, instance, lease).delete(LEASES, instance))

    async def _doubt(self, place: Place, run: str) -> None:
        while True:
            [row] = await self._store.get([place])
            if row is None or (entry := LedgerEntry.decode(row)).run != run or entry.state == "done":
                return
            if entry.state == "unknown":
                log.warning("A tool service died during a write.", task_id=entry.task_id, step=entry.step)
                await report_doubt(self._bus, entry)
                return
            await place.lose(self._store, row)

    async def _expire_direct_calls(self) -> bool:
        cutoff = clock.now() - self._retention_seconds
        return await expire_rows(self._store, DIRECT_STARTS, cutoff, lambda change, call: change.delete(DIRECT, call))
