"""Working memory: keys that one task's steps share.

It lives in the task's own shard, so one commit checks the fence, changes the value and records the call's receipt.
"""

import asyncio
import math
import reprlib
from collections.abc import Iterable
from weakref import WeakValueDictionary

from jitney_core import values
from jitney_core.errors import InputError, ServiceError
from jitney_core.process import clock
from jitney_core.services.memory import ReadWorking, UpdateWorking, is_number
from jitney_core.services.operations import UNAVAILABLE, Caller
from jitney_core.store import Change, Store, Table, due_rows, time_key
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.status import Summary
from jitney_core.values import Json
from jitney_memory.callers import call_key, superseded
from jitney_memory.long_term.records import digest

LINGER_SECONDS = 3_600
_CHECK_STEP_SECONDS = 300
_TRIES = 100


class _TaskTables:
    """One task's tables. The tenant is in their names, as a task's id is free for another once the task expires."""

    def __init__(self, shard: str, tenant: str, task_id: str) -> None:
        self._name = digest(tenant, task_id)
        self._owner = values.encode([tenant, task_id])
        self._checks = _checks(shard)
        self.values = Table(shard, f"working:{self._name}")
        self.receipts = Table(shard, f"working-receipts:{self._name}")

    def check_at(self, change: Change, at: float) -> None:
        # Rounded, so that a task's many writes ask for few checks.
        due = math.ceil(at / _CHECK_STEP_SECONDS) * _CHECK_STEP_SECONDS
        change.put(self._checks, time_key(due, self._name), self._owner)


def _checks(shard: str) -> Table:
    """A task's tenant and id, by the `time_key` of when to check whether its working memory is still needed."""
    return Table(shard, "working-checks", ordered=True)


class Working:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._tasks = TaskRepository(store, partitions)
        self._key_locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def read(self, caller: Caller, request: ReadWorking) -> dict[str, Json]:
        tables = _TaskTables(self._shard(caller), caller.tenant, caller.task_id)
        if request.key is None:
            [rows] = await self._store.rows([tables.values])
            return {key: values.decode(row) for key, row in rows.items()}
        [row] = await self._store.get([(tables.values, request.key)])
        return {} if row is None else {request.key: values.decode(row)}

    async def update(self, caller: Caller, request: UpdateWorking) -> Json:
        tables, call = _TaskTables(self._shard(caller), caller.tenant, caller.task_id), call_key(caller)
        # Steps that update one key take turns here, so only other replicas can make a commit fail.
        async with self._key_locks.setdefault((caller.task_id, request.key), asyncio.Lock()):
            for _ in range(_TRIES):
                change = await self._tasks.change_if_current(caller)
                if change is None:
                    raise superseded(caller)
                receipt, old = await self._store.get([(tables.receipts, call or ""), (tables.values, request.key)])
                if receipt is not None:
                    return values.decode(receipt)
                new, reply = _apply(request, old)
                change.expect(tables.values, request.key, old)
                if new is None:
                    change.delete(tables.values, request.key)
                else:
                    change.put(tables.values, request.key, new)
                if call:
                    change.expect(tables.receipts, call, None).put(tables.receipts, call, values.encode(reply))
                tables.check_at(change, clock.now() + LINGER_SECONDS)
                if all(await self._store.commit(change)):
                    return reply
        raise ServiceError(f"Other steps keep updating {request.key!r} first. Ask again.", code=UNAVAILABLE)

    async def expire(self) -> None:
        """Drop the working memory of tasks that ended over an hour ago."""
        for shard in self._tasks.shards:
            while due := await due_rows(self._store, _checks(shard), clock.now()):
                await self._store.commit(*[await self._check(shard, key, owner) for key, owner in due.items()])

    async def erase(self, tenant: str, task_ids: Iterable[str]) -> int:
        """Returns how many of these tasks had any."""
        erased = 0
        for task_id in task_ids:
            tables = _TaskTables(shard := self._tasks.shard_of(task_id), tenant, task_id)
            if await self._store.count(tables.values) or await self._store.count(tables.receipts):
                await self._store.commit(Change(shard).drop(tables.values).drop(tables.receipts))
                erased += 1
        return erased

    async def _check(self, shard: str, key: str, owner: bytes) -> Change:
        tenant, task_id = values.decode(owner)
        tables, now = _TaskTables(shard, tenant, task_id), clock.now()
        # A task that is retried meanwhile changes its summary, and so keeps its memory.
        summary, change = await self._tasks.change_if_unchanged(task_id)
        change.delete(_checks(shard), key)
        needed_until = _needed_until(summary, now)
        if needed_until <= now:
            return change.drop(tables.values).drop(tables.receipts)
        tables.check_at(change, needed_until)
        return change

    def _shard(self, caller: Caller) -> str:
        if not caller.task_id:
            raise ServiceError("Working memory belongs to a task. Use it from an agent.", code="no_task")
        return self._tasks.shard_of(caller.task_id)


def _needed_until(summary: Summary | None, now: float) -> float:
    if summary is None:
        return now
    ended_at = summary.ended_at if summary.state and summary.state.final else None
    return (now if ended_at is None else ended_at) + LINGER_SECONDS


def _apply(request: UpdateWorking, old: bytes | None) -> tuple[bytes | None, Json]:
    """The key's new row, and the reply."""
    match request.action:
        case "set":
            return _row(request, request.value), None
        case "delete":
            return None, old is not None
        case "setdefault":
            return (_row(request, request.value), request.value) if old is None else (old, values.decode(old))
        case "add":
            number = 0 if old is None else values.decode(old)
            if not is_number(number) or not is_number(total := _sum(number, request.value)):
                raise _wrong_type(request, number, "a number that stays finite")
            return _row(request, total), total
        case "append":
            items = [] if old is None else values.decode(old)
            if not isinstance(items, list):
                raise _wrong_type(request, items, "a list")
            return _row(request, [*items, request.value]), len(items) + 1


def _sum(number: float, amount: float) -> float:
    try:
        return number + amount
    except OverflowError:
        return math.inf


def _row(request: UpdateWorking, value: Json) -> bytes:
    try:
        return values.encode(value)
    except InputError as error:
        raise ServiceError(f"Working memory cannot hold {request.key!r}. {error}", code="too_large") from None


def _wrong_type(request: UpdateWorking, held: Json, needed: str) -> ServiceError:
    return ServiceError(
        f"Working memory holds {reprlib.repr(held)} under {request.key!r}, but `{request.action}` needs {needed}. "
        "Set it first, or use another key.",
        code="wrong_type",
    )
