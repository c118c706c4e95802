"""How instances tell a slow call from a dead one.

A lease is a counter that its holder keeps raising while it has calls running. No clocks are compared: a watcher gives
a lease up when it has itself seen the counter stand still for the lease's length. Time in which the watcher could not
reach the store does not count, since the holder probably could not either.

A busy holder never gives its lease up, so the lease also says which of its calls have ended. Each call takes a ticket,
and the row has the oldest ticket that is still held.
"""

import asyncio
import itertools
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct

from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.process.upkeep import repeat
from jitney_core.store import Change, Store, Table

LEASES = Table("tools", "leases")


class _Beat(Struct):
    count: int
    lease_seconds: float
    oldest_ticket: int = 0


async def may_be_held(store: Store, instance: str, ticket: int) -> bool:
    """If not, the call with this ticket has ended or its instance has died, so it will record nothing more."""
    [row] = await store.get([(LEASES, instance)])
    return row is not None and ticket >= msgspec.json.decode(row, type=_Beat).oldest_ticket


async def renew(store: Store, holder: str, count: int, seconds: float, oldest_ticket: int = 0) -> None:
    beat = msgspec.json.encode(_Beat(count, seconds, oldest_ticket))
    await store.commit(Change(LEASES.shard).put(LEASES, holder, beat))


async def give_up(store: Store, holder: str) -> None:
    await store.commit(Change(LEASES.shard).delete(LEASES, holder))


class Lease:
    """The lease that this instance holds while it has calls running."""

    def __init__(self, store: Store, seconds: float) -> None:
        self.instance = uuid.uuid4().hex
        self._store = store
        self._seconds = seconds
        self._counts = itertools.count()
        self._tickets = itertools.count()
        self._held: set[int] = set()
        self._renewed_at: float | None = None
        self._writing = asyncio.Lock()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[int]:
        """The lease is in the store on entry. It lasts until the next beat, so a busy instance rarely writes it."""
        self._held.add(ticket := next(self._tickets))
        try:
            if self._is_stale():
                async with self._writing:
                    if self._is_stale():
                        await self._renew()
            yield ticket
        finally:
            self._held.remove(ticket)

    async def keep(self) -> None:
        await repeat(self._seconds / BEATS_PER_LEASE, self.beat)

    async def beat(self) -> None:
        """Renew the lease, or give it up if no call needs it."""
        async with self._writing:
            if self._held:
                await self._renew()
            elif self._renewed_at is not None:
                self._renewed_at = None
                await give_up(self._store, self.instance)

    def _is_stale(self) -> bool:
        return self._renewed_at is None or asyncio.get_running_loop().time() - self._renewed_at > self._seconds / 2

    async def _renew(self) -> None:
        started = asyncio.get_running_loop().time()
        await renew(self._store, self.instance, next(self._counts), self._seconds, min(self._held))
        self._renewed_at = started


class LeaseWatch:
    """Finds the leases of any instance that have run out. `lapsed` must be called every `interval_seconds`."""

    def __init__(self, store: Store, interval_seconds: float) -> None:
        self._store = store
        self._interval_seconds = interval_seconds
        self._still_seconds: dict[tuple[str, bytes], float] = {}

    async def lapsed(self) -> dict[str, bytes]:
        """Look once more, and return the rows of the leases that have run out."""
        before, self._still_seconds = self._still_seconds, {}  # If the store is down, every count starts again.
        [leases] = await self._store.rows([LEASES])
        self._still_seconds = {
            lease: before[lease] + self._interval_seconds if lease in before else 0 for lease in leases.items()
        }
        return {
            instance: row
            for (instance, row), seconds in self._still_seconds.items()
            if seconds >= msgspec.json.decode(row, type=_Beat).lease_seconds
        }
