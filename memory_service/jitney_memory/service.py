"""The memory service. Until long-term memory is used, it loads no index and no model."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self

import structlog

from jitney_core.errors import JitneyError
from jitney_core.journal.tables import task_tables
from jitney_core.services.fences import change_if_current
from jitney_core.services.memory import (
    FORGET,
    READ_WORKING,
    RECALL,
    REMEMBER,
    UPDATE_WORKING,
    Forget,
    Recall,
    Recalled,
    Remember,
)
from jitney_core.services.operations import Caller, Handlers
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_memory.archive import Archive
from jitney_memory.callers import call_key, superseded, tenant_for
from jitney_memory.embeddings import Embeddings
from jitney_memory.replica import Replica
from jitney_memory.working import Working

log = structlog.get_logger()

FOLLOW_SECONDS = 2
UPKEEP_SECONDS = 60


class MemoryService:
    def __init__(self, store: Store, settings: Settings, partitions: int) -> None:
        self._store = store
        self._partitions = partitions
        self._working = Working(store, partitions)
        self._archive = Archive(store)
        self._embeddings = Embeddings(settings.embedding)
        self._replica = Replica(self._archive, self._embeddings, settings.memory)
        self._chores: list[asyncio.Task[None]] = []
        self.handlers: Handlers = {
            REMEMBER: self._remember,
            RECALL: self._recall,
            FORGET: self._forget,
            READ_WORKING: self._working.read,
            UPDATE_WORKING: self._working.update,
        }

    async def __aenter__(self) -> Self:
        self._chores = [asyncio.create_task(self._follow()), asyncio.create_task(self._keep_up())]
        return self

    async def __aexit__(self, *_: object) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        await self._embeddings.close()
        await self._replica.close()

    async def _remember(self, caller: Caller, request: Remember) -> str:
        tenant = tenant_for(caller, request.tenant) or ""
        vectors = await self._embeddings.embed([request.text])
        await self._check_current(caller)
        id = await self._archive.remember(tenant, request, vectors[0] if vectors else None, call_key(caller))
        self._replica.in_use.set()
        return id

    async def _recall(self, caller: Caller, request: Recall) -> Recalled:
        return await self._replica.recall(tenant_for(caller, request.tenant) or "", request)

    async def _forget(self, caller: Caller, request: Forget) -> int:
        tenant = tenant_for(caller, request.tenant)
        await self._check_current(caller)
        if request.id is not None:
            return await self._archive.forget_one(request.id, tenant, request.scope, call_key(caller))
        return await self._archive.forget_all(tenant or "", request.scope, call_key(caller))

    async def _check_current(self, caller: Caller) -> None:
        """The fence is in another shard than long-term memory, so a write that has passed this check goes through."""
        if caller.task_id:
            tables = task_tables(caller.task_id, self._partitions)
            if await change_if_current(self._store, tables, caller) is None:
                raise superseded(caller)

    async def _follow(self) -> None:
        await _attempt(self._replica.follow)
        await self._replica.in_use.wait()
        while True:
            await asyncio.sleep(FOLLOW_SECONDS)
            await _attempt(self._replica.follow)

    async def _keep_up(self) -> None:
        while True:
            await _attempt(self._working.expire)
            await _attempt(self._archive.expire_receipts)
            await asyncio.sleep(UPKEEP_SECONDS)


async def _attempt(chore: Callable[[], Awaitable[None]]) -> None:
    try:
        await chore()
    except JitneyError as error:  # An outage, which the requests that meet it report.
        log.debug("memory upkeep put off", reason=str(error))
    except Exception:
        log.exception("memory upkeep failed")
