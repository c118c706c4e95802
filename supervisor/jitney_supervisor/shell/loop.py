"""Read a batch, signals first; decide; commit; publish. One batch is finished before the next begins."""

import asyncio
from functools import partial

import structlog

from jitney_core.bus import SUPERVISED, Record, Topic
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import StoredChunks
from jitney_core.store import Store
from jitney_core.tasks.repository import expiry
from jitney_core.tasks.state import Task
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.routing.route import Route
from jitney_supervisor.routing.router import Router
from jitney_supervisor.shell.feed import Feed
from jitney_supervisor.shell.intake import Intake
from jitney_supervisor.shell.partitions import Partitions
from jitney_supervisor.shell.presence import RollCall
from jitney_supervisor.shell.routes_file import RoutesFile

_log = structlog.get_logger()

_IDLE_SECONDS = 1.0
_STARTING_SECONDS = 0.05
_OUTBOX_SECONDS = 0.5
_EXPIRY_SECONDS = 30.0
_URGENCY = {topic: rank for rank, topic in enumerate(SUPERVISED)}


class Loop:
    def __init__(
        self,
        decider: Decider,
        store: Store,
        background: Background,
        woken: asyncio.Event,
        *,
        feeds: tuple[Feed, Feed, Feed],
        roll_call: RollCall,
        partitions: Partitions,
        intake: Intake,
    ) -> None:
        self.stopping = False
        self._decider = decider
        self._world = decider.world
        self._store = store
        self._background = background
        self._woken = woken
        self._heartbeats, self._urgent, self._tasks = feeds
        self._roll_call = roll_call
        self._partitions = partitions
        self._intake = intake
        self._router = Router(store, decider.world.settings)
        self._routing: dict[Task, asyncio.Task[None]] = {}
        self._routes: list[tuple[Task, Route]] = []
        self._hurried = False
        self._expire_at = 0.0
        self._routes_file = RoutesFile(decider.world.settings.rollout.routes)
        decider.world.fleet.follow(self._routes_file.routes)
        self._check_at = decider.world.now + decider.world.settings.lease_seconds

    async def run(self) -> None:
        try:
            while True:
                last = self.stopping
                self._woken.clear()
                if await self._partitions.rebalance():
                    await retry_until_reachable(self._roll_call.recall)
                ready = await self._turn()
                if last:
                    break
                await self._tidy()
                await self._sleep(ready)
            await self._partitions.empty_outboxes(list(self._world.shares.values()))
        finally:
            for routing in self._routing.values():
                routing.cancel()

    async def _turn(self) -> bool:
        decider, world = self._decider, self._world
        ready = self._is_in_touch() and await self._partitions.caught_up()
        admitting = ready and not self.stopping and len(world.tasks) < world.settings.max_open_tasks
        heartbeats = self._heartbeats.take()
        records = sorted(self._urgent.take(), key=lambda record: _URGENCY[record.lane.topic])
        # A signal is committed without new tasks to slow it, though never twice running, or they could starve.
        self._hurried = not self._hurried and bool(records) and records[0].lane.topic is Topic.CONTROL
        if admitting and not self._hurried:
            records += _as_published(self._tasks.take(world.settings.max_open_tasks - len(world.tasks)))

        world.now = clock.now()
        letters = await self._intake.open(records)
        world.now = clock.now()  # That may have sat out an outage. Every event of one commit has this one time.
        ready = world.informed = ready and self._is_in_touch()
        if self._routes_file.reload(world.now):
            world.fleet.follow(self._routes_file.routes)
            world.registry.changed = True  # Tasks that wait for a version may have one now.
        for task, route in self._routes:
            decider.hear_route(task, route)
        self._routes.clear()
        decider.settle()
        for letter in letters:
            decider.hear(letter)
        if heartbeats:
            await self._roll_call.hear(heartbeats)
        if ready:
            decider.wake()
        if ready and not self.stopping:
            decider.assign()
        decider.settle()
        self._start_routing()
        await self._partitions.commit()
        return ready

    def _is_in_touch(self) -> bool:
        if self._roll_call.is_cut_off():
            self._partitions.fall_behind()
            return False
        return self._roll_call.complete

    async def _tidy(self) -> None:
        world, partitions = self._world, self._partitions
        await partitions.empty_outboxes(list(world.shares.values()), older_than=world.now - _OUTBOX_SECONDS)
        if world.now >= self._check_at:
            self._check_at = world.now + world.settings.lease_seconds
            await partitions.check_tenure()
        if world.now >= self._expire_at and world.shares:
            await self._expire()

    async def _expire(self) -> None:
        world = self._world
        retention_seconds, changes = world.settings.retention_seconds, {}
        self._expire_at = world.now + min(_EXPIRY_SECONDS, retention_seconds / 4)
        for number in world.shares:
            sweep = partial(expiry.expired, self._store, world.partitions, number, world.now, retention_seconds)
            change, more = await retry_until_reachable(sweep)
            if change.rows:
                changes[number] = change
            if more:
                self._expire_at = world.now
        await self._partitions.commit(changes)
        if 0 in world.shares and await retry_until_reachable(partial(StoredChunks(self._store).expire, world.now)):
            self._expire_at = world.now

    async def _sleep(self, ready: bool) -> None:
        world = self._world
        admitting = ready and self._tasks.records and len(world.tasks) < world.settings.max_open_tasks
        if admitting or self._urgent.records:
            self._woken.set()
        seconds = _IDLE_SECONDS if ready else _STARTING_SECONDS
        if ready and (due := world.timers.next_at) is not None:
            seconds = max(0.001, min(seconds, due - clock.now()))
        if self._woken.is_set():
            await asyncio.sleep(0)
            return
        alarm = asyncio.get_running_loop().call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            alarm.cancel()

    def _start_routing(self) -> None:
        for task in self._world.to_route:
            if task not in self._routing and task in self._world.unplanned:
                self._routing[task] = self._background.spawn(self._route(task))
        self._world.to_route.clear()

    async def _route(self, task: Task) -> None:
        try:
            route = await self._router.route(task.request.text, self._world.registry.playbooks)
        except Exception:
            _log.exception("routing crashed", task=task.id)
            route = Route(None, 0.0, [])
        del self._routing[task]
        self._routes.append((task, route))
        self._woken.set()


def _as_published(records: list[Record]) -> list[Record]:
    """Interleave the partitions by time. Each keeps its own order, whatever its producers' clocks say."""
    latest: dict[int, float] = {}
    times = []
    for record in records:
        at = latest[record.lane.partition] = max(record.at, latest.get(record.lane.partition, 0.0))
        times.append(at)
    return [records[index] for index in sorted(range(len(records)), key=times.__getitem__)]
