"""Finding the task that kills supervisors, so that it costs only itself.

A task that is too much for a process dies with it uncommitted, and meets the next owner of its partition. So for a
short while after a takeover from an owner that died, suspects are tried alone. The task's id is stored, a spare decider
decides on it, and that decision is thrown away. An id that is still there at the next takeover may be chance, since
processes also die of other causes. So the task is set aside only if its decision had been noted as heavy, or if the
same happens once more.

After one death the suspects are the unread records that are large or bring their own plan, so an ordinary takeover is
hardly slower. After two in a row every task is one. While nobody has died, nothing is written for any task.
"""

import asyncio
import copy
import math
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog

from jitney_core.crew.mailbox import fresh_id
from jitney_core.errors import Unreachable
from jitney_core.plans.manifest import Manifest
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.settings import Settings
from jitney_core.tasks.chain import new_salt
from jitney_core.tasks.repository import TaskRepository, read_manifests
from jitney_core.tasks.repository.crashes import CrashRecords
from jitney_core.tasks.repository.ownership import Ownership
from jitney_core.wire import Presence
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.interface import (
    Delivery,
    Input,
    ManifestsFound,
    PartitionTaken,
    SetAside,
    TasksLoaded,
    Tick,
)

_log = structlog.get_logger()

_WATCH_SECONDS = 2.0
"""Of working normally, with every task loaded. What killed the last owner was due, so the next one meets it at once."""
_HEAVY_SECONDS = 0.2
"""An ordinary decision takes about a millisecond."""
_RELEASE_SECONDS = 1.0
_LARGE_BYTES = 64 * 1024


@dataclass(slots=True)
class _Watch:
    deaths: int
    taken_at: float
    culprits: tuple[str, ...]
    untried: list[str] = field(default_factory=list)
    until: float = math.inf

    def suspects(self, delivery: Delivery) -> bool:
        message = delivery.message
        is_unusual = bool(message.task_request.plan) or message.ByteSize() > _LARGE_BYTES
        return self.deaths > 1 or (is_unusual and delivery.record.at <= self.taken_at)


class Suspects:
    def __init__(self, repository: TaskRepository, settings: Settings) -> None:
        self._repository = repository
        self._settings = settings
        self._records = CrashRecords(repository.store, fresh_id("supervisor"))
        self._owned: set[int] = set()
        self._watches: dict[int, _Watch] = {}
        self._workers: dict[str, Presence] = {}
        """A heartbeat from each app, so that a trial goes as far as assigning steps."""

    async def follow(self, owned: Set[int]) -> list[SetAside]:
        """Note the partitions that have been taken or given up. No `Tick` may come between a takeover and this."""
        if owned == self._owned:
            return []
        taken, given_up, self._owned = sorted(owned - self._owned), sorted(self._owned - owned), set(owned)
        with suppress(TimeoutError):  # If a release fails, the next owner only takes more care than it needs to.
            async with asyncio.timeout(_RELEASE_SECONDS):
                await asyncio.gather(*map(self._release, given_up))
        return [SetAside(id) for culprits in await asyncio.gather(*map(self._take, taken)) for id in culprits]

    async def try_alone(self, inputs: list[Input], *, caught_up: bool) -> None:
        """Called with each batch, before the real decider gets it."""
        self._workers.update((it.app, it) for it in inputs if isinstance(it, Presence) and it.role == "worker")
        for partition, watch in list(self._watches.items()):
            if clock.monotonic() > watch.until:
                del self._watches[partition]
                await retry_until_reachable(partial(self._records.clear, partition))
                continue
            await self._try_suspects(partition, watch, inputs)
            if caught_up:
                watch.until = min(watch.until, clock.monotonic() + _WATCH_SECONDS)

    async def _take(self, partition: int) -> tuple[str, ...]:
        crashes = await retry_until_reachable(partial(self._records.take, partition))
        if crashes.deaths:
            untried = await self._repository.awake_ids(partition) if crashes.deaths > 1 else []
            self._watches[partition] = _Watch(crashes.deaths, clock.now(), crashes.culprits, untried)
        for id in crashes.culprits:
            _log.warning("a task that kills supervisors is set aside", task=id)
        return crashes.culprits

    async def _try_suspects(self, partition: int, watch: _Watch, inputs: list[Input]) -> None:
        deliveries: dict[str, list[Delivery]] = defaultdict(list)
        for it in inputs:
            if isinstance(it, Delivery) and it.record.lane.partition == partition:
                deliveries[it.message.task_id].append(it)
        suspects = [*watch.untried, *(id for id, its in deliveries.items() if id and any(map(watch.suspects, its)))]
        watch.untried = []
        if suspects := [id for id in dict.fromkeys(suspects) if id not in watch.culprits]:
            manifests = await retry_until_reachable(partial(read_manifests, self._repository.store))
            for id in suspects:
                if not (await retry_until_reachable(partial(self._records.note, partition, id))).deaths:
                    watch.until = 0.0  # The last owner has since said that it is alive.
                    break
                await self._try(partition, id, list(manifests.values()), deliveries[id])
            await retry_until_reachable(partial(self._records.note, partition, ""))

    async def _try(self, partition: int, id: str, manifests: list[Manifest], deliveries: list[Delivery]) -> None:
        count, now = self._repository.partitions, clock.now()
        ids = sorted({id, *(it.retry_of for it in deliveries if it.retry_of)})
        tasks = await self._repository.load(ids)
        own = [task for task in tasks if task.open and task.id == id and partition_of(id, count) == partition]
        inputs: list[Input] = [
            ManifestsFound(manifests, stored=True),
            PartitionTaken(partition, Ownership(count), own),
            TasksLoaded(ids, [task for task in tasks if task not in own]),
            *self._workers.values(),
            *copy.deepcopy(deliveries),
            Tick(caught_up=True),
        ]
        decider = Decider(self._settings, count, "trial", now, new_salt=new_salt)
        # In a thread, so that this process can still say that the decision is heavy before it runs out of memory.
        trial = asyncio.get_running_loop().run_in_executor(None, _decide, decider, inputs, now, clock.monotonic())
        await asyncio.wait([trial], timeout=_HEAVY_SECONDS)
        if not trial.done():
            await retry_until_reachable(partial(self._records.note, partition, id, is_heavy=True))
        await trial

    async def _release(self, partition: int) -> None:
        self._watches.pop(partition, None)
        with suppress(Unreachable):
            await self._records.release(partition)


def _decide(decider: Decider, inputs: list[Input], now: float, monotonic: float) -> None:
    decider.step(inputs, now, monotonic)
    decider.drain()
