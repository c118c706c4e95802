"""Carries one source's events to `tasks`.

Tasks are published before the position passes their events, so a crash repeats an event and never skips one. A repeat
has the same task id, and makes no second task. That is also why nothing here is fenced: supervisors share the topic's
partitions through a consumer group, and two that overlap for a moment only repeat each other.

Positions live in the store, as Kafka forgets those of a group that has been away. The group gets a copy, for lag tools.
"""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

import structlog

from jitney_core.bus import Bus, Lane, Membership, Reader
from jitney_core.bus.kafka.foreign import ForeignTopic
from jitney_core.errors import JitneyError
from jitney_core.process.background import stop_tasks
from jitney_core.settings import Settings
from jitney_core.store import Change, Store, Table
from jitney_supervisor.shell.sources.translation import Translator

_EVENTS_AT_ONCE = 100
"""Few, since the supervisor's loop waits while they are translated."""
_READ_SECONDS = 0.5


class Relay:
    def __init__(self, name: str, bus: Bus, store: Store, settings: Settings, supervisor_id: str) -> None:
        self._source = source = settings.sources[name]
        self._bus = bus
        self._store = store
        self._topic = ForeignTopic(settings, source.topic)
        self._translator = Translator(name, source, bus.partitions)
        self._table = Table(f"source-{name}", f"positions:{source.topic}")
        self._group = f"{settings.namespace}.sources.{name}"
        self._supervisor_id = supervisor_id
        self._check_seconds = settings.lease_seconds
        self._log = structlog.get_logger().bind(source=name, topic=source.topic)
        self._last_error = ""

    async def try_to_begin(self) -> None:
        with suppress(JitneyError):  # `run` meets it again, and reports it.
            await self._begin(await self._topic.extents())

    async def run(self) -> None:
        """A source in trouble says so and keeps trying. It does not take its supervisor down."""
        while True:
            try:
                await self._begin(extents := await self._topic.extents())
                if not extents:
                    raise JitneyError("The topic does not exist.")
                await self._consume(len(extents))
            except JitneyError as error:
                if str(error) != self._last_error:
                    self._log.error("A source cannot be read, and will be tried again.", reason=str(error))
                self._last_error = str(error)
                await asyncio.sleep(self._check_seconds)

    async def close(self) -> None:
        await self._topic.close()

    async def _begin(self, extents: list[range]) -> None:
        """Fix the starting point, once for all supervisors. A partition that comes later is read from its start."""
        change = Change(self._table.shard).expect(self._table, "begun", None).put(self._table, "begun", b"")
        for partition, kept in enumerate(extents):
            start = kept.stop if self._source.start == "latest" else kept.start
            change.put(self._table, str(partition), b"%d" % start)
        await self._store.commit(change)

    async def _consume(self, partitions: int) -> None:
        """Returns when the topic has changed its shape."""
        async with AsyncExitStack() as stack:
            membership = self._topic.join(self._group, self._supervisor_id, partitions)
            stack.push_async_callback(membership.leave)
            reader = self._topic.reader(partitions)
            stack.push_async_callback(reader.close)
            positions: dict[Lane, int] = {}
            work = [
                asyncio.create_task(self._follow_group(membership, reader, partitions, positions)),
                asyncio.create_task(self._wait_for_change(partitions, positions)),
            ]
            stack.push_async_callback(stop_tasks, *work)
            done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)

    async def _follow_group(
        self, membership: Membership, reader: Reader, partitions: int, positions: dict[Lane, int]
    ) -> None:
        rebalance = asyncio.create_task(membership.changed())
        try:
            while True:
                if rebalance.done():
                    # The group's leader may have heard of new partitions before this member has.
                    resumed = await self._resume(rebalance.result() & frozenset(range(partitions)))
                    rebalance = asyncio.create_task(membership.changed())
                    positions.clear()
                    positions.update(resumed)
                    reader.follow(positions)
                    await membership.mark(positions)
                    self._last_error = ""
                    self._log.info("reading a source", partitions=sorted(lane.partition for lane in positions))
                await self._relay_batch(reader, membership, positions)
        finally:
            await stop_tasks(rebalance)

    async def _relay_batch(self, reader: Reader, membership: Membership, positions: dict[Lane, int]) -> None:
        events = await reader.read(_EVENTS_AT_ONCE, _READ_SECONDS)
        moved = {lane: offset for lane in positions if (offset := reader.position(lane)) != positions[lane]}
        await self._bus.publish([task for event in events if (task := self._translator.translate(event))])
        if moved:
            await self._save(moved)
            positions.update(moved)
            await membership.mark(moved)

    async def _resume(self, assigned: frozenset[int]) -> dict[Lane, int]:
        (stored,) = await self._store.rows([self._table])
        extents, positions = await self._topic.extents(), {}
        for lane in self._topic.lanes(assigned & frozenset(range(len(extents)))):
            kept = extents[lane.partition]
            positions[lane] = int(stored.get(str(lane.partition), kept.start))
            if positions[lane] > kept.stop:
                self._log.error("A source's topic was made anew, and is read from its start.", partition=lane.partition)
                positions[lane] = kept.start
        await self._save(positions)
        return positions

    async def _wait_for_change(self, partitions: int, positions: Mapping[Lane, int]) -> None:
        while True:
            await asyncio.sleep(self._check_seconds)
            before = dict(positions)  # Before the ends, which only rise.
            extents = await self._topic.extents()
            if len(extents) != partitions or any(at > extents[lane.partition].stop for lane, at in before.items()):
                return

    async def _save(self, positions: Mapping[Lane, int]) -> None:
        change = Change(self._table.shard)
        for lane, offset in positions.items():
            change.put(self._table, str(lane.partition), b"%d" % offset)
        await self._store.commit(change)
