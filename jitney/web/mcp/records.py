"""What each call's sender has been told so far. It is in the store, since a retry may reach any process."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct

from jitney.client.direct.lookup import TaskLookup
from jitney_core.errors import TaskNotFound
from jitney_core.process import clock
from jitney_core.store import Change, Table
from jitney_core.store.time_index import PAGE_ROWS, due_rows, split_time_key, time_key
from jitney_core.tasks.status import Summary

_CALLS = Table("mcp", "calls")
_DUE = Table("mcp", "calls-by-time", ordered=True)
_KEPT_SECONDS = 86_400


class CallRecord(Struct, frozen=True, omit_defaults=True):
    """One for all the calls of one token that ask for the same."""

    task_id: str
    """The latest task, as the crew knows it."""
    claimed_at: float
    told: Literal["nothing", "handle", "outcome"] = "nothing"
    waiting: int = 0
    """The calls that wait for the task. A process that dies leaves this too high, and the task then runs to its end."""
    withdrawn_at: float | None = None
    """Set if the task was paused because the last of them was cancelled."""
    patience_seconds: float | None = None
    """How long a call had waited when it was cancelled."""


class CallRecords:
    def __init__(self, lookup: TaskLookup) -> None:
        self._lookup = lookup
        self._store = lookup.tasks.store

    async def get(self, digest: str) -> CallRecord | None:
        [row] = await self._store.get([(_CALLS, digest)])
        return None if row is None else msgspec.json.decode(row, type=CallRecord)

    async def swap(self, digest: str, old: CallRecord | None, new: CallRecord) -> bool:
        """False if another call has changed the record since it was read."""
        change = _expecting(digest, old).put(_CALLS, digest, msgspec.json.encode(new))
        if old is None:
            change.put(_DUE, time_key(clock.now(), digest), b"")
        return all(await self._store.commit(change))

    async def update(
        self, digest: str, task_id: str, change: Callable[[CallRecord], CallRecord]
    ) -> tuple[CallRecord, CallRecord] | None:
        """The record before and after. None if it is no longer about this task."""
        while (old := await self.get(digest)) and old.task_id == task_id:
            if (new := change(old)) == old or await self.swap(digest, old, new):
                return old, new
        return None

    async def expire(self) -> bool:
        """Delete the records of tasks that ended over a day ago, and say whether more may be due."""
        cutoff = clock.now() - _KEPT_SECONDS
        due = await due_rows(self._store, _DUE, cutoff)
        for key in due:
            _, digest = split_time_key(key)
            record = await self.get(digest)
            change = _expecting(digest, record).delete(_DUE, key)
            if await self._is_current(record, cutoff):
                change.put(_DUE, time_key(clock.now(), digest), b"")
            else:
                change.delete(_CALLS, digest)
            await self._store.commit(change)
        return len(due) == PAGE_ROWS

    async def _is_current(self, record: CallRecord | None, cutoff: float) -> bool:
        if record is None:
            return False
        try:
            task = await self._lookup.find(record.task_id)
        except TaskNotFound:
            return record.claimed_at > cutoff  # Its task may be about to be submitted.
        return not isinstance(task, Summary) or task.ended_at is None or task.ended_at > cutoff


def _expecting(digest: str, record: CallRecord | None) -> Change:
    return Change(_CALLS.shard).expect(_CALLS, digest, msgspec.json.encode(record) if record else None)
