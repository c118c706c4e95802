"""Read a batch, signals first; decide; commit; publish. One batch is finished before the next begins."""

import asyncio
from functools import partial

import structlog

from jitney_core.bus import SUPERVISED, Record, Topic
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.settings import Settings
from jitney_core.tasks.repository import TaskRepository, read_manifests
from jitney_core.tasks.requests import Request
from jitney_supervisor.decisions.interface import ClockStepped, Input, ManifestsFound, TasksLoaded, TextRouted, Tick
from jitney_supervisor.routing.route import Route
from jitney_supervisor.routing.router import Router
from jitney_supervisor.shell.deaths import DeathWatch
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.expiry import Expiry
from jitney_supervisor.shell.feed import Prefetcher
from jitney_supervisor.shell.intake import Intake
from jitney_supervisor.shell.partitions import OwnedPartitions
from jitney_supervisor.shell.presence_reader import PresenceReader
from jitney_supervisor.shell.routes_file import RoutesFile
from jitney_supervisor.shell.suspects import Suspects

_log = structlog.get_logger()

_IDLE_SECONDS = 1.0
_STARTING_SECONDS = 0.05
_OUTBOX_SECONDS = 0.5
_LEAST_CLOCK_STEP_SECONDS = 0.1
"""Two clocks cannot be read at the same instant, so they always seem to differ a little."""
_BACKLOG_BATCH = 25
"""Of new tasks, while more are waiting. Each signal then meets a batch, and waits for its end."""
_URGENCY = {topic: rank for rank, topic in enumerate(SUPERVISED)}


class SupervisorLoop:
    def __init__(
        self,
        driver: Driver,
        repository: TaskRepository,
        settings: Settings,
        background: Background,
        *,
        urgent: Prefetcher,
        tasks: Prefetcher,
        presence: PresenceReader,
        partitions: OwnedPartitions,
        intake: Intake,
        expiry: Expiry,
    ) -> None:
        self.stopping = False
        self._driver = driver
        self._repository = repository
        self._writer = repository.writer
        self._store = repository.store
        self._settings = settings
        self._background = background
        self._urgent = urgent
        self._tasks = tasks
        self._presence = presence
        self._partitions = partitions
        self._intake = intake
        self._expiry = expiry
        self._suspects = Suspects(repository, settings)
        self._deaths = DeathWatch(driver, partitions, background, settings.lease_seconds)
        self._router = Router(self._store, settings)
        self._routing: dict[str, asyncio.Task[None]] = {}
        self._signals_only = False
        self._renew_at = clock.monotonic() + settings.lease_seconds
        self._clock_lead = clock.now() - clock.steady()
        self._routes_file = RoutesFile(settings.rollout.routes)
        driver.submit(self._routes_file.routes)

    async def run(self) -> None:
        watching = self._background.spawn(self._deaths.run())
        try:
            while True:
                last = self.stopping
                self._driver.woken.clear()
                if await self._partitions.rebalance():
                    # The last owner may have planned tasks around processes that this one never heard from.
                    stored = await retry_until_reachable(partial(read_manifests, self._store))
                    self._driver.submit(ManifestsFound(list(stored.values()), stored=True))
                caught_up = await self._turn()
                if last:
                    break
                await self._tidy()
                await self._sleep(caught_up)
            await self._partitions.empty_outboxes()
            await self._suspects.follow(set())
        except asyncio.CancelledError:
            await self._suspects.follow(set())
            raise
        finally:
            watching.cancel()
            self._partitions.stop_probing()
            for routing in self._routing.values():
                routing.cancel()

    async def _turn(self) -> bool:
        driver = self._driver
        set_aside = await self._suspects.follow(self._writer.owned.keys())
        caught_up = self._is_in_touch() and await self._partitions.caught_up()
        heartbeats = self._presence.take()
        taken = self._take_records(admitting=caught_up and not self.stopping)
        await self._partitions.check_gaps(taken)
        records = await self._intake.open(taken)
        inputs: list[Input] = [*set_aside, *driver.submitted, *records, *heartbeats]
        driver.submitted.clear()
        if self._routes_file.reload(clock.monotonic()):
            inputs.append(self._routes_file.routes)
        await self._suspects.try_alone(inputs, caught_up=caught_up and not driver.decision.loading)
        while True:
            caught_up = caught_up and self._is_in_touch()  # Whatever was awaited may have sat out an outage.
            decision = await driver.decide([*self._clock_steps(), *inputs, Tick(caught_up, self.stopping)])
            for task_id, request in decision.to_route.items():
                if task_id not in self._routing:
                    self._routing[task_id] = self._background.spawn(self._route(task_id, request))
            if not decision.records_left:
                break
            found = await self._repository.load(decision.to_load) if decision.to_load else []
            inputs = [TasksLoaded(decision.to_load, found)]
        if heartbeats:
            self._deaths.hear(heartbeats)
            self._presence.note(heartbeats, decision.strangers)
        return caught_up

    def _clock_steps(self) -> list[ClockStepped]:
        seconds = clock.now() - clock.steady() - self._clock_lead
        if abs(seconds) < _LEAST_CLOCK_STEP_SECONDS:
            return []
        self._clock_lead += seconds
        return [ClockStepped(seconds)]

    def _take_records(self, *, admitting: bool) -> list[Record]:
        records = sorted(self._urgent.take(), key=lambda record: _URGENCY[record.lane.topic])
        # A signal is committed without new tasks to slow it, though never twice running, or they could starve.
        self._signals_only = not self._signals_only and bool(records) and records[0].lane.topic is Topic.CONTROL
        if admitting and not self._signals_only and self._room > 0:
            if self._tasks.is_full:
                records += _as_published(self._tasks.take_from_few_lanes(min(self._room, _BACKLOG_BATCH)))
            else:
                records += _as_published(self._tasks.take(self._room))
        return records

    @property
    def _room(self) -> int:
        return self._settings.max_open_tasks - self._driver.decision.tasks_held

    def _is_in_touch(self) -> bool:
        if self._presence.is_cut_off():
            self._partitions.fall_behind()
            return False
        return self._presence.has_heard_everyone

    async def _tidy(self) -> None:
        """These write to owned partitions, so they run between batches and never beside one."""
        now, monotonic = clock.now(), clock.monotonic()
        await self._partitions.empty_outboxes(older_than=now - _OUTBOX_SECONDS)
        if monotonic >= self._renew_at:
            self._renew_at = monotonic + self._settings.lease_seconds
            await self._partitions.renew()
        await self._expiry.between_batches()

    async def _sleep(self, caught_up: bool) -> None:
        woken = self._driver.woken
        if woken.is_set() or self._urgent.records or (caught_up and self._tasks.records and self._room > 0):
            await asyncio.sleep(0)
            return
        seconds = _IDLE_SECONDS if caught_up else _STARTING_SECONDS
        if caught_up and (due := self._driver.decision.wake_at) is not None:
            seconds = max(0.001, min(seconds, due - clock.now()))
        alarm = asyncio.get_running_loop().call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            alarm.cancel()

    async def _route(self, task_id: str, request: Request) -> None:
        try:
            route = await self._router.route(request.text, self._driver.decision.playbooks, request.tenant)
        except Exception:
            _log.exception("routing crashed", task=task_id)
            route = Route(None, 0.0, [])
        del self._routing[task_id]
        self._driver.submit(TextRouted(task_id, route))


def _as_published(records: list[Record]) -> list[Record]:
    """Interleave the partitions by time. Each keeps its own order, whatever its producers' clocks say."""
    latest: dict[int, float] = {}
    times = []
    for record in records:
        at = latest[record.lane.partition] = max(record.at, latest.get(record.lane.partition, 0.0))
        times.append(at)
    return [records[index] for index in sorted(range(len(records)), key=times.__getitem__)]
