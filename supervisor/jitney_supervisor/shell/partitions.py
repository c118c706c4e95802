"""The partitions that this supervisor owns: taking them, reading them, committing to them and losing them."""

import asyncio
from functools import partial

import structlog

from jitney_core import clock
from jitney_core.bus import Bus, Lane, Membership, Topic
from jitney_core.store import Change
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.world import Share
from jitney_supervisor.shell.committing import Committer, Tenure
from jitney_supervisor.shell.feed import Feed
from jitney_supervisor.shell.narration import narrate
from jitney_supervisor.shell.patience import patiently
from jitney_supervisor.shell.takeover import Takeover, lanes_of

_log = structlog.get_logger()

_RETAKE_SECONDS = 2.0
"""A supervisor that was fenced has probably been replaced. This gives the group time to tell it so."""
_CATCH_UP_SECONDS = 5.0
_MARK_SECONDS = 0.2


class Partitions:
    def __init__(
        self, decider: Decider, bus: Bus, takeover: Takeover, committer: Committer, *, urgent: Feed, tasks: Feed
    ) -> None:
        self.wanted: frozenset[int] = frozenset()
        self._decider = decider
        self._world = decider.world
        self._bus = bus
        self._takeover = takeover
        self._committer = committer
        self._urgent = urgent
        self._tasks = tasks
        self._retake_at = 0.0
        self._backlog: dict[Lane, int] = {}
        self._backlog_until = 0.0
        self._unmarked: dict[Lane, int] = {}
        self._marks_due = asyncio.Event()

    async def rebalance(self) -> None:
        """Between batches, when nothing is uncommitted."""
        shares = self._world.shares
        if self.wanted == shares.keys():
            return
        surplus = [share for number, share in shares.items() if number not in self.wanted]
        missing = sorted(self.wanted - shares.keys()) if clock.now() >= self._retake_at else []
        if surplus:
            await self.empty_outboxes(surplus)
            for number in shares.keys() - self.wanted:
                self._drop(number)
        for taken in await self._takeover.take(missing) if missing else ():
            self._world.now = clock.now()
            self._committer.tenures[taken.partition] = Tenure(taken.row, 0.0 if taken.had_outbox else None)
            self._decider.take(taken.partition, taken.ownership, taken.tasks, history_lost=taken.history_lost)
            self._world.shares[taken.partition].dirty |= taken.history_lost
        if surplus or missing:
            await self._follow()
            self._backlog, self._backlog_until = await self._urgent_ends(), clock.now() + _CATCH_UP_SECONDS
            _log.info("partitions changed", owned=sorted(shares), open_tasks=len(self._world.tasks))

    async def caught_up(self) -> bool:
        """After a takeover, nothing starts until the signals and reports that were waiting have been read."""
        if self._backlog and clock.now() < self._backlog_until:
            if any(
                self._position(lane) < end
                for lane, end in self._backlog.items()
                if lane.partition in self._world.shares
            ):
                return False
            # Some of those signals may have been forwarded, and so be waiting again.
            self._backlog = {
                lane: end for lane, end in (await self._urgent_ends()).items() if lane.topic is Topic.CONTROL
            }
            return not self._backlog
        self._backlog = {}
        return True

    async def commit(self, extras: dict[int, Change] | None = None) -> None:
        world, extras = self._world, extras or {}
        shares = [share for share in world.shares.values() if share.dirty or share.number in extras]
        fenced = await self._committer.commit(shares, extras) if shares else []
        changed = [task for share in shares for task in share.changed]
        for share in shares:
            if share not in fenced:
                narrate(share, everything=world.settings.log_level == "debug")
                self._unmarked.update((lane, self._position(lane)) for lane in lanes_of(share.number))
                self._marks_due.set()
            share.dirty, share.changed, share.sendings, share.dead_letters = False, {}, [], []
        for task in changed:
            task.fresh.clear()
        self._decider.committed(changed)
        if fenced:
            _log.warning("another supervisor has taken over", partitions=[share.number for share in fenced])
            for share in fenced:
                self._drop(share.number)
            self._retake_at = clock.now() + _RETAKE_SECONDS
            await self._follow()

    async def empty_outboxes(self, shares: list[Share], *, older_than: float = float("inf")) -> None:
        """What is in them has been published. This only spares its readers a repeat after a restart."""
        for share in shares:
            filled_at = self._committer.tenures[share.number].outbox_at
            share.dirty |= filled_at is not None and filled_at < older_than
        await self.commit()

    async def keep_marking(self, membership: Membership) -> None:
        while True:
            await self._marks_due.wait()
            await self.mark(membership)
            await asyncio.sleep(_MARK_SECONDS)

    async def mark(self, membership: Membership) -> None:
        self._marks_due.clear()
        marks, self._unmarked = self._unmarked, {}
        if marks:
            await membership.mark(marks)

    def _drop(self, partition: int) -> None:
        self._decider.drop(partition)
        del self._committer.tenures[partition]

    def _position(self, lane: Lane) -> int:
        return self._world.shares[lane.partition].ownership.offsets.get(lane.topic, 0)

    async def _follow(self) -> None:
        positions = {lane: self._position(lane) for partition in self._world.shares for lane in lanes_of(partition)}
        await self._urgent.follow({lane: at for lane, at in positions.items() if lane.topic is not Topic.TASKS})
        await self._tasks.follow({lane: at for lane, at in positions.items() if lane.topic is Topic.TASKS})

    async def _urgent_ends(self) -> dict[Lane, int]:
        lanes = [lane for it in self._world.shares for lane in lanes_of(it) if lane.topic is not Topic.TASKS]
        extents = await patiently(partial(self._bus.extents, lanes)) if lanes else {}
        return {lane: kept.stop for lane, kept in extents.items() if kept and kept.stop > self._position(lane)}
