"""Taking a partition over from its last owner, who may be dead, frozen or still at work.

The order of the steps is what makes it safe:

1. Compare the store with the bus. A loss is stored and halts the supervisor, unless an operator has named it.
2. Raise the epoch, on condition that nothing was committed since that look. The last owner's commits fail from here on.
   The same commit records what an accepted loss means for the partition. The halt is cleared only when all have it.
3. Publish the last owner's outbox again, since it may have died between its commit and its publish. What a lane
   does not take in time stays in the outbox, and is sent later.
4. Read the list of open tasks, which nobody else can change any more, and load those that cannot wait. The decider
   asks for the others once it is at work.
"""

import asyncio
from functools import partial

import structlog

from jitney_core.bus import Bus, Lane, Membership, Topic
from jitney_core.crew.losses import Cause, Halted, Loss, Losses
from jitney_core.crew.write_log import WriteLog
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.key_lines import read_places
from jitney_core.tasks.repository.ownership import LostSignals, Ownership
from jitney_core.tasks.repository.schedules import read_schedules
from jitney_supervisor.decisions.interface import PartitionTaken
from jitney_supervisor.shell.inspection import Findings, Inspection, inspect, lanes_of
from jitney_supervisor.shell.sender import Sender

_log = structlog.get_logger()

_COPIED = (
    "The state folder is a copy, and knows nothing of what was done after it was made. "
    "A person will be asked about each write of the tasks in it."
)


class Takeover:
    def __init__(
        self, bus: Bus, sender: Sender, tasks: TaskRepository, membership: Membership, owner: str, accepted_loss: str
    ) -> None:
        self._bus = bus
        self._sender = sender
        self._tasks = tasks
        self._writer = tasks.writer
        self._losses = Losses(tasks.store)
        self._inspect = partial(inspect, bus, membership, tasks.writer)
        self._owner = owner
        self._accepted_loss = accepted_loss
        self._copies: int | None = None

    async def take(self, partitions: list[int]) -> list[PartitionTaken]:
        """A loss is accepted in every partition at once, so all are then taken, to be shared out after a commit."""
        write_log = WriteLog(self._bus, self._tasks.store)
        try:
            await retry_until_reachable(write_log.audit)
            claimed, loss = await self._claim(partitions)
            if loss:
                _log.error("going on after a loss of data", loss=loss.name, reason=loss.evidence)
                await retry_until_reachable(partial(write_log.accept, loss))
        finally:
            await write_log.close()
        numbers = sorted(claimed)
        outboxes = await asyncio.gather(*(self._writer.unsent([number]) for number in numbers))
        await self._sender.send(dict(zip(numbers, outboxes, strict=True)))
        return [await self._load(it, claimed[it]) for it in sorted(claimed)]

    async def halt_on_loss(self, findings: Findings) -> Loss | None:
        """Store these findings, if any. It raises if anyone has stored a loss, unless that is the accepted one."""
        loss = await retry_until_reachable(partial(self._losses.record, findings) if findings else self._losses.current)
        if loss and loss.name != self._accepted_loss:
            raise Halted(str(loss))
        return loss

    async def _load(self, partition: int, ownership: Ownership) -> PartitionTaken:
        store = self._tasks.store
        return PartitionTaken(
            partition,
            ownership,
            *await self._tasks.load_open(partition),
            key_places=await retry_until_reachable(partial(read_places, store, partition)),
            schedules=await retry_until_reachable(partial(read_schedules, store, [partition])),
        )

    async def _claim(self, partitions: list[int]) -> tuple[dict[int, Ownership], Loss | None]:
        """A last owner that is still at work may commit first. The partition is then inspected again."""
        claimed: dict[int, Ownership] = {}
        accepted = None
        while left := [partition for partition in partitions if partition not in claimed]:
            loss = await retry_until_reachable(self._losses.current)
            found = await self._inspect(left)
            if loss or found.findings():
                # A loss is named for all its causes, and a partition that shows none may have had them too.
                left = partitions = list(range(self._bus.partitions))
                found = await self._inspect(left)
                if await retry_until_reachable(self._losses.current) != loss:
                    continue  # Another supervisor has found or accepted it meanwhile.
                if accepted := await self.halt_on_loss(found.findings()):
                    claimed = {}
                    _accept(accepted, found)
            await self._note_copy(found)
            claimed |= {it: found.stored[it] for it in await self._writer.claim(found.stored, self._owner)}
        return claimed, accepted

    async def _note_copy(self, found: Inspection) -> None:
        """A copy may be no more than a folder that was moved, so it halts nobody. Its writes are in doubt even so."""
        if self._copies is None:
            self._copies = await retry_until_reachable(self._tasks.store.copies)
        if copied := [partition for partition, ownership in found.stored.items() if ownership.copies < self._copies]:
            _log.warning(_COPIED, partitions=copied)
        for partition in copied:
            found.stored[partition].copies = self._copies
            _doubt_history(found, partition)


def _accept(loss: Loss, found: Inspection) -> None:
    """Change each partition to what it is once the loss is accepted."""
    ends = [found.extents[Lane(Topic.TASKS, partition)].stop for partition in found.stored]
    # A signal may be sent to any partition, and is then forwarded.
    lost_signals = any(found.on_the_bus(Lane(Topic.CONTROL, partition)) for partition in found.stored)
    for partition, ownership in found.stored.items():
        if loss.findings.keys() & {Cause.ROLLED_BACK, Cause.EVICTED}:
            _doubt_history(found, partition)
        if lost_signals:
            ownership.lost_signals = LostSignals(clock.now(), ends)
        ownership.serial = max(ownership.serial, found.serials.get(partition, 0))
        ownership.lost_marks = {lane.topic.value: found.marks.get(lane, 0) for lane in lanes_of(partition)}
        for lane in lanes_of(partition):
            _resume_at_oldest(found, lane)


def _doubt_history(found: Inspection, partition: int) -> None:
    ownership = found.stored[partition]
    ownership.lost_before = found.extents[Lane(Topic.TASKS, partition)].stop
    ownership.lost_at, ownership.loss_pending = clock.now(), True


def _resume_at_oldest(found: Inspection, lane: Lane) -> None:
    if not (causes := found.on_the_bus(lane)):
        return
    ownership, topic, oldest = found.stored[lane.partition], lane.topic.value, found.extents[lane].start
    if Cause.EXPIRED in causes:
        ownership.expired[topic] = ownership.offsets.get(topic, 0), oldest
    elif lane.topic is Topic.TASKS:  # These speak of the old topic's offsets.
        ownership.lost_before, ownership.standing = 0, []
    ownership.offsets[topic] = oldest
    ownership.published_at.pop(topic, None)
