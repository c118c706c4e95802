"""How a service learns that a step has been cancelled or superseded.

The supervisor writes a task's fence in the same commit as the event that revokes an attempt. A service that commits
its own write on condition that the fence is unchanged can therefore never act for an attempt that was revoked first.
"""

from typing import Protocol

import msgspec
from msgspec import Struct, field

from jitney_core.store import Change, Store
from jitney_core.tasks.repository.tables import TaskTables


class Fence(Struct, omit_defaults=True):
    revoked: dict[str, int] = field(default_factory=dict)
    """For each step, the latest attempt that may no longer act."""


class Attempt(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def step(self) -> str: ...
    @property
    def attempt(self) -> int: ...


async def change_if_current(store: Store, tables: TaskTables, caller: Attempt) -> Change | None:
    """An empty change to the task's shard that commits only while the caller may act, or None if it may not.

    A commit can also fail because another step's fence moved, so ask again after a failure.
    """
    [row] = await store.get([(tables.fences, caller.task_id)])
    if row and caller.attempt <= msgspec.json.decode(row, type=Fence).revoked.get(caller.step, 0):
        return None
    return Change(tables.shard).expect(tables.fences, caller.task_id, row)
