"""The partitions that this supervisor owns: taking them, reading them and giving them up."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

import structlog

from jitney_core.bus import Bus, Lane, Record, Topic
from jitney_core.bus.contract import LaneRewritten
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository.writing import PartitionChange, TaskWriter
from jitney_supervisor.decisions.interface import CommitWanted, Decision
from jitney_supervisor.shell.driver import Driver
from jitney_supervisor.shell.feed import Backlog, Prefetcher
from jitney_supervisor.shell.inspection import lanes_of, out_of_range, recreated
from jitney_supervisor.shell.membership import HealthyMembership
from jitney_supervisor.shell.takeover import Takeover

_log = structlog.get_logger()

_RETAKE_SECONDS = 2.0
"""A supervisor that was fenced has probably been replaced. This gives the group time to tell it so."""
_MARK_SECONDS = 0.2
_POLL_SECONDS = 0.02
_PROBE_SECONDS = 2.0
"""How long a takeover waits for a partition's brokers before it goes ahead with the other partitions."""


class OwnedPartitions:
    def __init__(
        self,
        driver: Driver,
        writer: TaskWriter,
        bus: Bus,
        membership: HealthyMembership,
        takeover: Takeover,
        *,
        urgent: Prefetcher,
        tasks: Prefetcher,
    ) -> None:
        self._driver = driver
        self._writer = writer
        self._owned = writer.owned
        self._bus = bus
        self._membership = membership
        self._takeover = takeover
        self._urgent = urgent
        self._tasks = tasks
        self._wanted: frozenset[int] = frozenset()
        self._followed: set[int] = set()
        self._retake_at = 0.0
        self._probes: dict[int, asyncio.Task[object]] = {}
        """For partitions that are to be taken. Each ends when the bus has answered for all of its lanes."""
        self._backlog = Backlog(bus, urgent)
        self._was_behind = False
        self._unmarked: dict[Lane, int] = {}
        self._marks_due = asyncio.Event()
        driver.observers.append(self._note_offsets)

    async def rebalance(self) -> bool:
        """Own and read the partitions that the group gave. Says whether any open task was taken over."""
        if not self._membership.is_assigned:  # What another has taken meanwhile must not be taken back.
            self._wanted = self._wanted.intersection(self._owned)
        if unwanted := [self._probes.pop(number) for number in sorted(self._probes.keys() - self._wanted)]:
            await stop_tasks(*unwanted)
        if self._wanted == self._owned.keys() == self._followed:
            return False
        if self._followed - self._owned.keys():
            self._retake_at = clock.monotonic() + _RETAKE_SECONDS
        missing = sorted(self._wanted - self._owned.keys()) if clock.monotonic() >= self._retake_at else []
        if surplus := self._owned.keys() - self._wanted:
            await self.empty_outboxes(surplus)
            await self._driver.drop(sorted(self._owned.keys() - self._wanted))
        reachable = await self._reachable(missing)
        taken = await self._takeover.take(reachable) if reachable else []
        if taken:
            # After a loss every partition is taken, whether or not it was being probed.
            await stop_tasks(*(self._probes.pop(it.partition) for it in taken if it.partition in self._probes))
            await self._driver.decide(taken)
            if any(it.partition not in self._owned for it in taken):  # Its very first commit was fenced.
                self._retake_at = clock.monotonic() + _RETAKE_SECONDS
        if taken or self._followed != self._owned.keys():
            await self._follow()
            _log.info("partitions changed", owned=sorted(self._owned), open_tasks=self._driver.decision.tasks_held)
        return any(it.open_tasks or it.dormant for it in taken)

    def stop_probing(self) -> None:
        for probe in self._probes.values():
            probe.cancel()

    def fall_behind(self) -> None:
        self._was_behind = True
        self._backlog.expect([lane for lane in self._positions() if lane.topic is not Topic.TASKS])

    async def caught_up(self) -> bool:
        await self._check_after_absence()
        return await self._backlog.is_read()

    async def reports_decided(self) -> None:
        """Wait, beside the loop, until every report that is on the bus now has been decided on."""
        lanes = [Lane(Topic.REPORTS, partition) for partition in self._owned]
        for lane, kept in (await self._bus.extents(lanes) if lanes else {}).items():
            while (own := self._owned.get(lane.partition)) and own.offsets.get(lane.topic, 0) < kept.stop:
                await asyncio.sleep(_POLL_SECONDS)

    async def check_gaps(self, records: list[Record]) -> None:
        """Before these are decided on. A transaction leaves a harmless gap, and retention one that is a loss."""
        expected: dict[Lane, int] = {}
        gaps: dict[Lane, int] = {}
        for record in records:
            lane = record.lane
            offset = expected.get(lane) or self._owned[lane.partition].offsets.get(lane.topic, 0)
            if record.offset > offset:
                gaps.setdefault(lane, offset)
            expected[lane] = record.offset + 1
        if gaps:
            await retry_until_reachable(partial(self._check_kept, gaps))
        if records:
            await self._check_after_absence()

    async def renew(self) -> None:
        """Only a commit shows that a partition was taken, or the store wiped. So an idle owner makes one now and then.

        It also renews the bus's copy of the offsets, which the bus drops if they come during a rebalance.
        """
        await self._driver.decide([CommitWanted(list(self._owned), await self._passed())])

    async def empty_outboxes(self, among: Collection[int] | None = None, *, older_than: float = float("inf")) -> None:
        """The messages in them have been published. Deleting them only spares readers a repeat after a restart."""
        full = [number for number, it in self._owned.items() if it.outbox_at is not None and it.outbox_at < older_than]
        if full := [number for number in full if among is None or number in among]:
            await self._driver.decide([CommitWanted(full)])

    async def follow_group(self) -> None:
        while True:
            self._wanted = await self._membership.changed()
            self._driver.woken.set()

    async def check_for_loss(self) -> None:
        """To a reader, a topic that was made anew looks quiet, and then grows past the records that it never read."""
        await self._takeover.halt_on_loss({})
        with suppress(Unreachable):
            try:
                await self._bus.check_layout()
            except LaneRewritten as error:
                await self._takeover.halt_on_loss(recreated(error.lane, error.evidence))
            await self._check_kept(self._positions())

    async def keep_marking(self) -> None:
        """Copy committed offsets to the bus. A store that is later found behind these marks has lost data."""
        while True:
            await self._marks_due.wait()
            await self.mark()
            await asyncio.sleep(_MARK_SECONDS)

    async def mark(self) -> None:
        self._marks_due.clear()
        marks, self._unmarked = self._unmarked, {}
        if marks:
            await self._membership.mark(marks)

    async def _reachable(self, missing: list[int]) -> list[int]:
        """Those that can be taken now. A partition with a lane that has no leader is left until it has one."""
        await self._probe([number for number in missing if number not in self._probes], Topic.EVENTS)
        if not (reachable := [number for number in missing if self._is_answered(number)]):
            return []
        # After a takeover every owned lane is read to its end, which would wait for a lane that has no leader.
        await self._probe(list(self._owned))
        if stuck := [number for number in self._owned if not self._is_answered(number)]:
            await stop_tasks(*map(self._probes.pop, stuck))
            await self._driver.drop(stuck)
        if waiting := sorted([*self._probes, *stuck]):
            _log.warning("these partitions wait for a broker", partitions=waiting)
        return reachable

    async def _probe(self, partitions: list[int], *also: Topic) -> None:
        for number in partitions:
            lanes = [*lanes_of(number), *(Lane(topic, number) for topic in also)]
            self._probes[number] = asyncio.create_task(retry_until_reachable(partial(self._bus.extents, lanes)))
            self._probes[number].add_done_callback(lambda _: self._driver.woken.set())
        if partitions:
            await asyncio.wait([self._probes[number] for number in partitions], timeout=_PROBE_SECONDS)

    def _is_answered(self, partition: int) -> bool:
        """An answer counts once, so each takeover rests on a fresh one."""
        if is_done := self._probes[partition].done():
            self._probes.pop(partition).result()
        return is_done

    async def _passed(self) -> dict[Lane, int]:
        """The lanes whose reader is past offsets that hold no record. Left unsaved, those would later look expired."""
        stored = {lane: offset for lane, offset in self._positions().items() if lane.partition in self._followed}
        read = {lane: (self._tasks if lane.topic is Topic.TASKS else self._urgent).position(lane) for lane in stored}
        passed = {lane: offset for lane, offset in read.items() if offset > stored[lane]}
        try:
            await self._check_kept({lane: stored[lane] for lane in passed})
        except Unreachable:
            return {}
        return passed

    async def _check_after_absence(self) -> None:
        """A lane whose last records have expired shows no gap."""
        if self._was_behind:
            self._was_behind = False
            await retry_until_reachable(partial(self._check_kept, self._positions()))

    async def _check_kept(self, positions: Mapping[Lane, int]) -> None:
        before = self._positions()
        for lane, kept in (await self._bus.extents(positions) if positions else {}).items():
            findings = out_of_range(lane, positions[lane], kept)
            # A supervisor that was away may have been replaced, and the records that it missed read by the new owner.
            if not findings or await self._writer.is_taken_over(lane.partition):
                continue
            # A lane's start rises, so one that has been read on meanwhile is left for the next look.
            if positions[lane] > kept.stop or self._positions().get(lane) == before.get(lane):
                await self._takeover.halt_on_loss(findings)

    def _note_offsets(self, change: PartitionChange, _: Decision) -> None:
        offsets = change.ownership.offsets
        self._unmarked.update((lane, offsets.get(lane.topic, 0)) for lane in lanes_of(change.partition))
        self._marks_due.set()

    def _positions(self) -> dict[Lane, int]:
        return {lane: it.offsets.get(lane.topic, 0) for number, it in self._owned.items() for lane in lanes_of(number)}

    async def _follow(self) -> None:
        positions, self._followed = self._positions(), set(self._owned)
        await self._urgent.follow({lane: at for lane, at in positions.items() if lane.topic is not Topic.TASKS})
        await self._tasks.follow({lane: at for lane, at in positions.items() if lane.topic is Topic.TASKS})
        self.fall_behind()
