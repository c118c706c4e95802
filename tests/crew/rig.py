"""A crew that serves the depot, and the ways in which the tests look at it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import jitney
from jitney_core.bus import Bus, Topic, open_bus
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.chain import first_fault
from jitney_core.tasks.events import decode_event
from jitney_core.tasks.repository import TaskRepository
from tests.support.crew import Crew, messages_on
from tests.support.stores import opened_store
from tests.support.waiting import until

DEPOT = Path(__file__).with_name("depot.py")


@dataclass
class Scene:
    crew: Crew
    client: object
    bus: Bus
    store: Store

    def notes(self, book):
        path = self.crew.folder / f"{book}.notes"
        return path.read_text().splitlines() if path.exists() else []

    def open_gate(self, gate):
        (self.crew.folder / f"{gate}.open").touch()

    async def journal(self, task_id, kind=None):
        """The task's events, or those of one kind. The chain must be whole."""
        entries = await TaskRepository(self.store, self.bus.partitions).journal(task_id)
        assert first_fault(task_id, entries) is None
        return [decode_event(entry.kind, entry.payload) for entry in entries if kind in (None, entry.kind)]

    async def recorded(self, task_id, kind):
        return await until(lambda: self.journal(task_id, kind))

    async def outcome(self, task_id):
        """The task's result on the bus. It may be there more than once, but only ever as the same message."""

        async def results():
            return [message for message in await messages_on(self.bus, Topic.RESULTS) if message.task_id == task_id]

        first, *repeats = await until(results)
        assert all(repeat == first for repeat in repeats)
        return first.task_result

    async def dead_letters(self):
        """By the topic, partition and offset that each came from."""
        letters = [message.dead_letter for message in await messages_on(self.bus, Topic.DEAD_LETTERS)]
        return {(letter.origin.topic, letter.origin.partition, letter.origin.offset): letter for letter in letters}


@asynccontextmanager
async def scene_of(crew):
    settings = Settings(**crew.settings)
    bus = await open_bus(settings)
    try:
        async with opened_store(settings) as store, jitney.connect(**crew.settings) as client:
            yield Scene(crew, client, bus, store)
    finally:
        await bus.close()
