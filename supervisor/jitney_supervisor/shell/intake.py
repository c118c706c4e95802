"""A batch of records goes to the core, with whatever the core will need from the store."""

import asyncio
from functools import partial

from google.protobuf.message import DecodeError

from jitney_core.bus import Bus, Lane, Record, Topic
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import ServiceError
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import Blobs
from jitney_core.store import Store
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.wire import AgentMessage, SignalAnswer
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.world import Letter
from jitney_supervisor.shell import envelopes
from jitney_supervisor.shell.envelopes import Unreadable
from jitney_supervisor.shell.loading import load_tasks

_PAGE = 200


class Intake:
    def __init__(self, decider: Decider, bus: Bus, store: Store, blobs: Blobs) -> None:
        self._decider = decider
        self._bus = bus
        self._store = store
        self._blobs = blobs

    async def open(self, records: list[Record]) -> list[Letter]:
        """The records count as read from here on. Those that cannot be used become dead letters."""
        world, letters = self._decider.world, []
        for record in records:
            share = world.shares[record.lane.partition]
            share.ownership.offsets[record.lane.topic.value], share.dirty = record.offset + 1, True
            share.ownership.published_at[record.lane.topic.value] = record.at
            try:
                message = envelopes.parse(record)
                if message.HasField("parcel"):
                    message = await self._unwrap(message)
                envelopes.check(record, message)
            except Unreadable as fault:
                world.refuse(record, fault.code, str(fault))
                if fault.code == "bad_signal":
                    world.answer(Letter(record, message), SignalAnswer(outcome="refused", reason=str(fault)))
            else:
                letters.append(Letter(record, message, await self._task_ends(record, message)))
        await self._fetch_tasks(letters)
        return letters

    async def _task_ends(self, record: Record, message: AgentMessage) -> dict[int, int] | None:
        if not message.control.HasField("selector") or message.control.selector.before:
            return None
        lanes = [Lane(Topic.TASKS, partition) for partition in range(self._bus.partitions)]
        extents = await retry_until_reachable(partial(self._bus.extents, lanes))
        ends = await asyncio.gather(*(self._end_at(lane, extents[lane], record.at) for lane in lanes))
        return dict(enumerate(ends))

    async def _end_at(self, lane: Lane, kept: range, at: float) -> int:
        """The first offset that was written after a time, by the bus's clock. The search goes back from the end."""
        end = kept.stop
        for stop in range(kept.stop, kept.start, -_PAGE):
            page = await retry_until_reachable(
                partial(read_once, self._bus, {lane: range(max(stop - _PAGE, kept.start), stop)})
            )
            for record in reversed(page):
                if record.at <= at:
                    return end
                end = record.offset
        return end

    async def _unwrap(self, message: AgentMessage) -> AgentMessage:
        try:
            return await retry_until_reachable(partial(self._blobs.unwrap, message))
        except (ServiceError, DecodeError) as error:
            raise Unreadable("lost_parcel", str(error)) from None

    async def _fetch_tasks(self, letters: list[Letter]) -> None:
        """Most ids that are not in memory are new, so ask first which have a summary."""
        world, wanted = self._decider.world, set()
        for record, message, _ in letters:
            wanted.add(message.task_id)
            if record.lane.topic is Topic.TASKS:
                request = message.task_request
                wanted.add(request.retry_of or request.parameters.get("jitney.retry_of", ""))
        ids = sorted(id for id in wanted if id and id not in world.tasks)
        if not ids:
            return
        keys = [(task_tables(id, world.partitions).summaries, id) for id in ids]
        stored = [
            id for id, row in zip(ids, await retry_until_reachable(partial(self._store.get, keys)), strict=True) if row
        ]
        self._decider.lend(await load_tasks(self._store, world.partitions, stored))
