"""`jitney audit export`. The first file is all that the store holds. Each later one is what `events` said since.

The topic's ends are noted before the store is read, so an event may be exported twice, and none is missed.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from jitney.operations.audit.bus_records import records_between
from jitney.operations.audit.segments import Closing, Segment, closing_of, files_in
from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.mailbox import parse
from jitney_core.errors import InputError, Unreachable
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.chain import public_payload
from jitney_core.tasks.repository import TaskRepository


class Export:
    def __init__(self, folder: Path, bus: Bus, store: Store, settings: Settings) -> None:
        self._folder = folder
        self._bus = bus
        self._tasks = TaskRepository(store, bus.partitions, settings.audit.accepted_keys)
        self._settings = settings
        self._lanes = [Lane(Topic.EVENTS, partition) for partition in range(bus.partitions)]

    async def catch_up(self) -> Closing | None:
        """Write one file, unless nothing has happened since the last."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with closing(Segment(self._folder)) as segment:
                return await self._fill(segment, self._last_closing())
        except OSError as error:
            raise InputError(f"Cannot write to the folder {self._folder}: {error.strerror or error}.") from None

    async def follow(self, every_seconds: float, on_file: Callable[[Closing], None]) -> None:
        while True:
            with suppress(Unreachable):  # The next file starts where the last one ended.
                if written := await self.catch_up():
                    on_file(written)
            await asyncio.sleep(every_seconds)

    def _last_closing(self) -> Closing | None:
        files = files_in(self._folder)
        last = closing_of(files[-1]) if files else None
        if last and (last.namespace, len(last.offsets)) != (self._settings.namespace, len(self._lanes)):
            raise InputError(f"{self._folder} holds the export of another crew ({last.namespace!r}). Use a new folder.")
        return last

    async def _fill(self, segment: Segment, last: Closing | None) -> Closing | None:
        kept = await self._bus.extents(self._lanes)
        starts = dict(zip(self._lanes, last.offsets, strict=True)) if last else {}
        if last and all(kept[lane].start <= start <= kept[lane].stop for lane, start in starts.items()):
            await self._copy_topic(segment, {lane: range(start, kept[lane].stop) for lane, start in starts.items()})
            if not segment.events:
                return None
        else:
            async for task_id, journal in self._tasks.every_chain():
                for event in journal:
                    segment.add(task_id, event)
        offsets = [kept[lane].stop for lane in self._lanes]
        return segment.finish(self._settings.namespace, offsets, last, self._settings.audit.sealing_key)

    async def _copy_topic(self, segment: Segment, extents: dict[Lane, range]) -> None:
        async for record in records_between(self._bus, extents):
            message = parse(record)
            events = list(message.events.events)
            if not all(map(public_payload, events)):  # Too large for the bus.
                [journal] = await self._tasks.chains([message.task_id])
                stored = {event.hash: event for event in journal}
                events = [stored.get(event.hash, event) for event in events]
            for event in events:
                segment.add(message.task_id, event)
