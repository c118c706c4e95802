"""A memory service without a bus. Requests and replies still pass through JSON, as they do on the wire."""

import itertools
from contextlib import asynccontextmanager

from jitney_core import values
from jitney_core.services.memory import Remember
from jitney_core.services.memory_facade import AgentMemory, Curator, Memory
from jitney_core.services.operations import Caller, decoder_of
from jitney_core.settings import Settings
from jitney_memory.service import MemoryService
from tests.support.stores import opened_store

PARTITIONS = 4
_calls = itertools.count()


class Rig:
    def __init__(self, service, store):
        self.service = service
        self.store = store
        self.memory = self.client()
        self.curator = Curator(self.memory)

    async def remember_all(self, texts, **details):
        memories = [Remember(text, **details) for text in texts]
        return [id async for batch in self.curator.remember_all(memories) for id in batch]

    def client(self, **caller):
        return Memory(self._asker(caller))

    def agent(self, task_id="t1", step="s", attempt=1, **caller):
        return AgentMemory(self._asker({"task_id": task_id, "step": step, "attempt": attempt, **caller}))

    def _asker(self, caller):
        async def ask(operation, request):
            received = decoder_of(operation.request).decode(values.encode(request))
            sender = Caller(**{"call_id": f"call-{next(_calls)}", **caller})
            return decoder_of(operation.reply).decode(
                values.encode(await self.service.handlers[operation](sender, received))
            )

        return ask


@asynccontextmanager
async def running(place, bus=None, **settings):
    chosen = Settings(**place, **settings)
    async with opened_store(chosen) as store, MemoryService(store, chosen, PARTITIONS, bus=bus) as service:
        yield Rig(service, store)


def texts(hits):
    return [hit.text for hit in hits]
