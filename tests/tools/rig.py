"""Tool services on a real bus and store, called at their handlers."""

import asyncio
import uuid
from contextlib import AsyncExitStack

import msgspec

from jitney_core.bus import Lane, Topic, open_bus
from jitney_core.errors import Unreachable
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, Permit, ToolCall
from jitney_core.settings import Settings
from jitney_core.settings.services import ToolSettings
from jitney_core.store import Change, open_store
from jitney_core.tasks.repository.fences import Fence
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.reviews import Question
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from jitney_tools.registry.keys import Keys
from jitney_tools.service import ToolService
from jitney_tools.sources.python import PythonTool

PERMIT = Permit()


class Rig(AsyncExitStack):
    def __init__(self, backend):
        super().__init__()
        self.backend = backend
        self.settings = Settings(**backend, backoff_seconds=0.001)

    async def __aenter__(self):
        self.bus = await open_bus(self.settings)
        self.push_async_callback(self.bus.close)
        self.store = await open_store(self.settings)
        self.push_async_callback(self.store.close)
        await Keys.load(self.store)  # So that a service's first commit is that of its first call.
        return self

    def service(self, function, *, store=None, lease_seconds=5, retention_seconds=3_600, **options):
        settings = self.settings.model_copy(
            update={"lease_seconds": lease_seconds, "retention_seconds": retention_seconds}
        )
        tools = [PythonTool(function, **options)]
        return ToolService("desk", "1", tools, bus=self.bus, store=store or self.store, settings=settings)

    async def serve(self, function, **options):
        return await self.enter_async_context(self.service(function, **options))

    async def serve_tools(self, *tools, **settings):
        """`settings` are those of the `[tools]` table."""
        given = self.settings.model_copy(update={"tools": ToolSettings(**settings), "lease_seconds": 1})
        return await self.enter_async_context(
            ToolService("desk", "1", tools, bus=self.bus, store=self.store, settings=given)
        )

    async def revoke(self, task="t1", attempt=1):
        tables = task_tables(task, self.bus.partitions)
        await self.store.commit(
            Change(tables.shard).put(tables.fences, task, msgspec.json.encode(Fence({"s": attempt})))
        )

    async def doubts(self, task="t1"):
        """The questions published for the task's supervisor."""
        lane = Lane(Topic.REPORTS, partition_of(task, self.bus.partitions))
        extent = (await self.bus.extents([lane]))[lane]
        if not extent:
            return []
        reader = await self.bus.reader()
        reader.follow({lane: extent.start})
        records = []
        while not records or records[-1].offset < extent[-1]:
            records += await reader.read(100, 1)
        await reader.close()
        messages = [AgentMessage.FromString(record.value) for record in records]
        return [msgspec.json.decode(m.report.doubt, type=Question) for m in messages if m.task_id == task]


async def call(service, arguments=None, *, id="c1", task="t1", attempt=1, tenant="acme", permit=PERMIT, tool=None):
    caller = Caller(tenant=tenant, user="ana", task_id=task, step="s", attempt=attempt)
    request = ToolCall(id, tool or service.manifest.tools[0].name, {} if arguments is None else arguments, permit)
    reply = await service.handlers[CALL](caller, request)
    return msgspec.json.decode(msgspec.json.encode(reply), type=CALL.reply)


async def use(service, tool, who=None, /, **arguments):
    """A new call each time."""
    caller = Caller(**{"tenant": "acme", "task_id": "t1", "step": "s", "attempt": 1, **(who or {})})
    return await service.handlers[CALL](caller, ToolCall(uuid.uuid4().hex, tool, arguments, PERMIT))


def start(service, *args, **options):
    return asyncio.create_task(call(service, *args, **options))


class FaultyStore:
    """One instance's link to the real store, which a test can cut."""

    def __init__(self, store, *, cut_at_commit=None, after_applying=False, for_good=False):
        self.down = False
        self.refused = 0
        self._store = store
        self._commits = 0
        self._cut = (cut_at_commit, after_applying, for_good)

    def __getattr__(self, name):
        async def operation(*args, **options):
            self._check()
            return await getattr(self._store, name)(*args, **options)

        return operation

    async def commit(self, *changes):
        self._check()
        self._commits += 1
        at, after_applying, for_good = self._cut
        if self._commits != at:
            return await self._store.commit(*changes)
        if after_applying:
            await self._store.commit(*changes)
        self.down = for_good
        self.refused += 1
        raise Unreachable("The store did not answer.")

    def _check(self):
        if self.down:
            self.refused += 1
            raise Unreachable("The store did not answer.")
