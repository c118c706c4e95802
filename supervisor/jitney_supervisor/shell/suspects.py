"""Finding the task that kills supervisors, so that it costs only itself.

A task that is too much for a process dies with it uncommitted, and meets the next owner of its partition. So for a
short while after a takeover from an owner that died, suspects are tried alone. The task's id is stored, a spare decider
decides on it, and that decision is thrown away. An id that is still there at the next takeover may be chance, since
processes also die of other causes. So the task is set aside only if its decision had been noted as heavy, or if the
same happens once more.

After one death the suspects are the unread records that are large or bring their own plan, so an ordinary takeover is
hardly slower. After two in a row every task is one. While nobody has died, nothing is written for any task.

The owner that follows exactly two deaths makes its trials in a child process, which dies in its place. A later one does
not, since the child's death may have taken its whole container along.
"""

import asyncio
import copy
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Set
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
from jitney_supervisor.shell.child_process import ChildProcess

_log = structlog.get_logger()

_WATCH_SECONDS = 2.0
"""Of working normally, with every task loaded. What killed the last owner was due, so the next one meets it at once."""
_HEAVY_SECONDS = 0.2
"""An ordinary decision takes about a millisecond."""
_RELEASE_SECONDS = 1.0
_LARGE_BYTES = 64 * 1024
_TRIALS_IN_A_CHILD = 200

_Trial = Callable[[], None]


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
        return [_set_aside(id) for culprits in await asyncio.gather(*map(self._take, taken)) for id in culprits]

    async def try_alone(self, inputs: list[Input], *, caught_up: bool) -> None:
        """Called with each batch, before the real decider gets it. A culprit's `SetAside` is put at its front."""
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
            untried = await self._repository.awake_ids(partition, clock.now()) if crashes.deaths > 1 else []
            self._watches[partition] = _Watch(crashes.deaths, clock.now(), crashes.culprits, untried)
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

            async def prepare(id: str) -> _Trial:
                return await self._prepare(partition, id, list(manifests.values()), deliveries[id])

            while suspects and watch.deaths == 2 and await self._note(partition, ""):
                control = await self._prepare(partition, "", list(manifests.values()), [])
                trials = {id: await prepare(id) for id in suspects[:_TRIALS_IN_A_CHILD]}
                if (culprits := await self._find_in_child(partition, control, trials)) is None:
                    break
                watch.culprits += tuple(culprits)
                inputs[:0] = map(_set_aside, culprits)
                del suspects[:_TRIALS_IN_A_CHILD]
            for id in suspects:
                if not await self._note(partition, id):
                    watch.until = 0.0
                    break
                await self._run_here(partition, id, await prepare(id))
            await self._note(partition, "")

    async def _note(self, partition: int, trying: str, *, is_heavy: bool = False) -> bool:
        """False if the last owner has since said that it is alive."""
        crashes = await retry_until_reachable(partial(self._records.note, partition, trying, is_heavy=is_heavy))
        return crashes.deaths > 0

    async def _run_here(self, partition: int, id: str, trial: _Trial) -> None:
        # In a thread, so that this process can still say that the decision is heavy before it runs out of memory.
        running = asyncio.get_running_loop().run_in_executor(None, trial)
        await asyncio.wait([running], timeout=_HEAVY_SECONDS)
        if not running.done():
            await self._note(partition, id, is_heavy=True)
        await running

    async def _find_in_child(self, partition: int, control: _Trial, trials: Mapping[str, _Trial]) -> list[str] | None:
        """The tasks that kill two children. None if a child cannot get through `control`, which has no task."""
        left, doubted, culprits = list(trials), "", []
        while left:
            child = ChildProcess([control, *(trials[id] for id in left)])
            await self._run_child(partition, child, ["", *left, ""])
            if not child.finished:
                return None
            del left[: child.finished - 1]
            if left and left[0] == doubted:
                culprits.append(left.pop(0))
            elif left:
                doubted = left[0]
        return culprits

    async def _run_child(self, partition: int, child: ChildProcess, ids: list[str]) -> None:
        """`ids` has the task that the child is at, for each count of finished trials."""
        running, noted = asyncio.get_running_loop().run_in_executor(None, child.run), ""
        while not running.done():
            before = child.finished
            await asyncio.wait([running], timeout=_HEAVY_SECONDS)
            heavy = ids[before] if child.finished == before and not running.done() else ""
            if heavy != noted:
                await self._note(partition, noted := heavy, is_heavy=bool(heavy))
        await running

    async def _prepare(self, partition: int, id: str, manifests: list[Manifest], deliveries: list[Delivery]) -> _Trial:
        count, now = self._repository.partitions, clock.now()
        ids = sorted({id, *(it.retry_of for it in deliveries)} - {""})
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
        return partial(_decide, decider, inputs, now, clock.monotonic())

    async def _release(self, partition: int) -> None:
        self._watches.pop(partition, None)
        with suppress(Unreachable):
            await self._records.release(partition)


def _set_aside(id: str) -> SetAside:
    _log.warning("a task that kills supervisors is set aside", task=id)
    return SetAside(id)


def _decide(decider: Decider, inputs: list[Input], now: float, monotonic: float) -> None:
    decider.step(inputs, now, monotonic)
    decider.drain()
