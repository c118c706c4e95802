"""The partitions that this supervisor owns: taking them, reading them, committing to them and losing them."""

import asyncio
from contextlib import suppress

import structlog

from jitney_core.bus import Bus, Lane, Membership, Topic
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.store import Change
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.world import Share
from jitney_supervisor.shell import halting
from jitney_supervisor.shell.catching_up import Backlog
from jitney_supervisor.shell.committing import Committer, Tenure
from jitney_supervisor.shell.feed import Feed
from jitney_supervisor.shell.observers import Observer
from jitney_supervisor.shell.takeover import Takeover, lanes_of
from jitney_supervisor.shell.telemetry.logs import narrate

_log = structlog.get_logger()

_RETAKE_SECONDS = 2.0
"""A supervisor that was fenced has probably been replaced. This gives the group time to tell it so."""
_MARK_SECONDS = 0.2


class Partitions:
    def __init__(
        self, decider: Decider, bus: Bus, takeover: Takeover, committer: Committer, *, urgent: Feed, tasks: Feed
    ) -> None:
        self.wanted: frozenset[int] = frozenset()
        self.observers: list[Observer] = []
        self._decider = decider
        self._world = decider.world
        self._bus = bus
        self._takeover = takeover
        self._committer = committer
        self._urgent = urgent
        self._tasks = tasks
        self._retake_at = 0.0
        self._backlog = Backlog(bus, urgent)
        self._unmarked: dict[Lane, int] = {}
        self._marks_due = asyncio.Event()

    async def rebalance(self) -> bool:
        """Between batches, when nothing is uncommitted. Says whether it took over any open task."""
        shares = self._world.shares
        if self.wanted == shares.keys():
            return False
        surplus = [share for number, share in shares.items() if number not in self.wanted]
        missing = sorted(self.wanted - shares.keys()) if clock.now() >= self._retake_at else []
        if surplus:
            await self.empty_outboxes(surplus)
            for number in shares.keys() - self.wanted:
                self._drop(number)
        before = len(self._world.tasks)
        for taken in await self._takeover.take(missing) if missing else ():
            self._world.now = clock.now()
            self._committer.tenures[taken.partition] = Tenure(taken.row, 0.0 if taken.had_outbox else None)
            self._decider.take(taken.partition, taken.ownership, taken.tasks)
            self._world.shares[taken.partition].dirty = True  # The commit renews the marks.
        if surplus or missing:
            await self._follow()
            _log.info("partitions changed", owned=sorted(shares), open_tasks=len(self._world.tasks))
        return len(self._world.tasks) > before

    def fall_behind(self) -> None:
        lanes = (lane for partition in self._world.shares for lane in lanes_of(partition))
        self._backlog.expect([lane for lane in lanes if lane.topic is not Topic.TASKS])

    async def caught_up(self) -> bool:
        return await self._backlog.is_read()

    async def check_tenure(self) -> None:
        """Only a commit shows that a partition was taken, or the store wiped. So an idle owner makes one now and then.

        It also renews the marks, which the bus drops if they come during a rebalance.
        """
        for share in self._world.shares.values():
            share.dirty = True
        await self.commit()

    async def keep_checking_topics(self) -> None:
        """To a reader, a topic that was made anew looks quiet, and then grows past the records that it never read."""
        while True:
            await asyncio.sleep(self._world.settings.lease_seconds)
            positions = self._positions()  # Before the ends, which only rise.
            with suppress(Unreachable):
                await self._bus.check_layout()
                for lane, kept in (await self._bus.extents(positions) if positions else {}).items():
                    if positions[lane] > kept.stop:
                        raise halting.topic_recreated(lane, halting.ends_early(positions[lane], kept.stop))

    async def commit(self, extras: dict[int, Change] | None = None) -> None:
        world, extras = self._world, extras or {}
        shares = [share for share in world.shares.values() if share.dirty or share.number in extras]
        fenced = await self._committer.commit(shares, extras) if shares else []
        changed = [task for share in shares for task in share.changed]
        for share in shares:
            if share not in fenced:
                narrate(share, everything=world.settings.log_level == "debug")
                for observe in self.observers:
                    observe(share)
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

    def _positions(self) -> dict[Lane, int]:
        return {lane: self._position(lane) for partition in self._world.shares for lane in lanes_of(partition)}

    async def _follow(self) -> None:
        positions = self._positions()
        await self._urgent.follow({lane: at for lane, at in positions.items() if lane.topic is not Topic.TASKS})
        await self._tasks.follow({lane: at for lane, at in positions.items() if lane.topic is Topic.TASKS})
        self.fall_behind()
