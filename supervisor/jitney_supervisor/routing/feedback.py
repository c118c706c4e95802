"""What people said of a tenant's routes: that a text belongs to a playbook, or that it does not."""

import uuid
from collections import Counter
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from jitney_core.store import Change, Store, Table

MOST_KEPT = 500
"""For each tenant. Then the oldest goes, of the playbook that has most."""

_VERSIONS = Table("routing", "feedback-versions")
"""By tenant. A row changes with its tenant's feedback, and is absent until there has been some."""
_TENANTS = Table("routing", "feedback-tenants")
"""By task id, since an erasure names only that."""


class Feedback(Struct, frozen=True):
    text: str
    playbook: str
    fits: bool
    user: str
    """Who sent the text."""
    at: float
    reader: str = ""
    """The identity of the models that gave `vector`."""
    vector: bytes = b""


class FeedbackStore:
    """Each piece of feedback is kept under the id of its task."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def version(self, tenant: str) -> bytes | None:
        [version] = await self._store.get([(_VERSIONS, tenant)])
        return version

    async def read(self, tenant: str) -> dict[str, Feedback]:
        [rows] = await self._store.rows([_table(tenant)])
        return {task_id: msgspec.msgpack.decode(row, type=Feedback) for task_id, row in sorted(rows.items())}

    async def add(self, tenant: str, new: Mapping[str, Feedback]) -> None:
        kept, change = await self.read(tenant) | dict(new), _new_version(tenant)
        for task_id, feedback in new.items():
            change.put(_table(tenant), task_id, msgspec.msgpack.encode(feedback))
            change.put(_TENANTS, task_id, msgspec.msgpack.encode(tenant))
        while len(kept) > MOST_KEPT:
            counts = Counter(feedback.playbook for feedback in kept.values())
            dropped = min(kept, key=lambda task_id: (-counts[kept[task_id].playbook], kept[task_id].at))
            change.delete(_table(tenant), dropped).delete(_TENANTS, dropped)
            del kept[dropped]
        await self._store.commit(change)

    async def save_vectors(self, tenant: str, before: Mapping[str, Feedback], after: Mapping[str, Feedback]) -> None:
        """A row that was erased in the meantime stays erased."""
        table, encode = _table(tenant), msgspec.msgpack.encode
        changes = [
            Change(table.shard).expect(table, task_id, encode(before[task_id])).put(table, task_id, encode(feedback))
            for task_id, feedback in after.items()
        ]
        await self._store.commit(*changes)

    async def erase(self, tenant: str, user: str | None = None) -> int:
        """Remove the tenant's feedback, or only that on one user's texts, and return how much there was."""
        found = await self.read(tenant)
        if erased := [task_id for task_id, feedback in found.items() if user in (None, feedback.user)]:
            await self._remove(tenant, erased)
        return len(erased)

    async def erase_task(self, task_id: str) -> None:
        [tenant] = await self._store.get([(_TENANTS, task_id)])
        if tenant is not None:
            await self._remove(msgspec.msgpack.decode(tenant, type=str), [task_id])

    async def _remove(self, tenant: str, task_ids: list[str]) -> None:
        change = _new_version(tenant)
        for task_id in task_ids:
            change.delete(_table(tenant), task_id).delete(_TENANTS, task_id)
        await self._store.commit(change)


def _new_version(tenant: str) -> Change:
    return Change(_VERSIONS.shard).put(_VERSIONS, tenant, uuid.uuid4().bytes)


def _table(tenant: str) -> Table:
    return Table(_VERSIONS.shard, f"feedback:{tenant}")
