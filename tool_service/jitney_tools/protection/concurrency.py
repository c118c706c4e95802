"""A limit on calls running at once, which all instances share.

One row for each tool lists how many slots each instance holds, and the ranks of its first waiting calls. Free slots go
to the first calls across all instances. A dead instance's slots are freed when its lease is deleted.
"""

from msgspec import Struct, field

from jitney_core.store import Store, Table, rows
from jitney_tools.protection.instance_leases import LEASES

_SEMAPHORES = Table("tools", "seats")

Rank = tuple[int, float]
"""The negated priority and the time of arrival, so that the least goes first."""


class _Holder(Struct):
    slots: int = field(name="seats")
    waiting: list[Rank]


class _Semaphore(Struct):
    holders: dict[str, _Holder] = field(default_factory=dict, name="parties")


class SharedSemaphore:
    def __init__(self, store: Store, tool: str, instance: str) -> None:
        self._store = store
        self._tool = tool
        self._instance = instance
        self._dead: set[str] = set()

    async def claim(self, limit: int, running: int, waiting: list[Rank]) -> int:
        """Keep a slot for each running call, give up the others, and return how many waiting calls may start."""

        def acquire(semaphore: _Semaphore) -> _Semaphore:
            holders = {name: holder for name, holder in semaphore.holders.items() if name not in self._dead}
            holders.pop(self._instance, None)
            free = max(limit - running - sum(holder.slots for holder in holders.values()), 0)
            queue = [(rank, name) for name, holder in holders.items() for rank in holder.waiting]
            queue += [(rank, self._instance) for rank in waiting]
            won = sum(name == self._instance for _, name in sorted(queue)[:free])
            if running or waiting:
                holders[self._instance] = _Holder(running + won, waiting[won:])
            return _Semaphore(holders)

        _, after = await rows.update(self._store, _SEMAPHORES, self._tool, _Semaphore(), acquire)
        own = after.holders.get(self._instance, _Holder(0, []))
        others = [name for name in after.holders if name != self._instance] if own.waiting else []
        leases = await self._store.get([(LEASES, name) for name in others]) if others else []
        self._dead = {name for name, lease in zip(others, leases, strict=True) if lease is None}
        return own.slots - running
