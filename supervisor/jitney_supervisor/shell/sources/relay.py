"""Carries one source's events to `tasks`.

Tasks are published before the position passes their events, so a crash repeats an event and never skips one. A repeat
has the same task id, and makes no second task. That is also why nothing here is fenced: supervisors share the topic's
partitions through a consumer group, and two that overlap for a moment only repeat each other.
The group gets a copy of the positions, for lag tools.
"""

import asyncio
from contextlib import AsyncExitStack, suppress

import structlog

from jitney_core.bus import Bus, Lane, Membership
from jitney_core.bus.kafka.cluster import Position
from jitney_core.bus.kafka.foreign import ForeignReader, ForeignTopic, Shape
from jitney_core.errors import JitneyError
from jitney_core.process.background import stop_tasks
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_supervisor.shell.sources.positions import Positions
from jitney_supervisor.shell.sources.translation import Translator

_EVENTS_AT_ONCE = 100
"""Few, since the supervisor's loop waits while they are translated."""
_READ_SECONDS = 0.5


class Relay:
    def __init__(self, name: str, bus: Bus, store: Store, settings: Settings, supervisor_id: str) -> None:
        source = settings.sources[name]
        self._bus = bus
        self._topic = ForeignTopic(settings, source.topic)
        self._translator = Translator(name, source, bus.partitions)
        self._positions = Positions(name, source, self._topic, store)
        self._group = f"{settings.namespace}.sources.{name}"
        self._supervisor_id = supervisor_id
        self._check_seconds = settings.lease_seconds
        self._log = structlog.get_logger().bind(source=name, topic=source.topic)
        self._last_error = ""

    async def try_to_begin(self) -> None:
        with suppress(JitneyError):  # `run` meets it again, and reports it.
            await self._positions.begin(await self._topic.shape())

    async def run(self) -> None:
        """A source in trouble says so and keeps trying. It does not take its supervisor down."""
        while True:
            try:
                await self._positions.begin(shape := await self._topic.shape())
                if not shape.partitions:
                    raise JitneyError("The topic does not exist.")
                await self._consume(shape)
            except JitneyError as error:
                if str(error) != self._last_error:
                    self._log.error("A source cannot be read, and will be tried again.", reason=str(error))
                self._last_error = str(error)
                await asyncio.sleep(self._check_seconds)

    async def close(self) -> None:
        await self._topic.close()

    async def _consume(self, shape: Shape) -> None:
        """Returns when the topic has changed its shape."""
        async with AsyncExitStack() as stack:
            membership = self._topic.join(self._group, self._supervisor_id, shape.partitions)
            stack.push_async_callback(membership.leave)
            reader = self._topic.reader(shape.partitions)
            stack.push_async_callback(reader.close)
            work = [
                asyncio.create_task(self._follow_group(membership, reader, shape)),
                asyncio.create_task(self._wait_for_change(shape)),
            ]
            stack.push_async_callback(stop_tasks, *work)
            done, _ = await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)

    async def _follow_group(self, membership: Membership, reader: ForeignReader, shape: Shape) -> None:
        saved: dict[Lane, Position] = {}
        rebalance = asyncio.create_task(membership.changed())
        try:
            while True:
                if rebalance.done():
                    # The group's leader may have heard of new partitions before this member has.
                    assigned = sorted(rebalance.result() & frozenset(range(shape.partitions)))
                    rebalance = asyncio.create_task(membership.changed())
                    saved = await self._positions.load(self._topic.lanes(assigned))
                    reader.resume(shape.id, saved)
                    await membership.mark({lane: position.offset for lane, position in saved.items()})
                    self._last_error = ""
                    self._log.info("reading a source", partitions=assigned)
                await self._relay_batch(reader, membership, saved)
        finally:
            await stop_tasks(rebalance)

    async def _relay_batch(self, reader: ForeignReader, membership: Membership, saved: dict[Lane, Position]) -> None:
        events = await reader.read(_EVENTS_AT_ONCE, _READ_SECONDS)
        moved = {lane: position for lane in saved if (position := reader.reached(lane)) != saved[lane]}
        await self._bus.publish([task for event in events if (task := self._translator.translate(event))])
        for event in events:
            self._positions.note_event(event.lane, event.at)
        if moved:
            await self._positions.save(moved)
            saved.update(moved)
            await membership.mark({lane: position.offset for lane, position in moved.items()})

    async def _wait_for_change(self, shape: Shape) -> None:
        while await self._topic.shape() == shape:
            await asyncio.sleep(self._check_seconds)
