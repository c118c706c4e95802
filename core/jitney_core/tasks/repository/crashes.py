"""What a partition's owners know of each other's deaths.

An owner writes this row when it takes the partition, and deletes it when it gives the partition up. So an owner that
finds the row takes the last one for dead, until that one says otherwise.
"""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from jitney_core.store import Store, rows
from jitney_core.tasks.repository.tables import partition_tables

_KEY = "crashes"


class Crashes(Struct, frozen=True, omit_defaults=True):
    owner: str = ""
    last_owner: str = ""
    deaths: int = 0
    """How many owners in a row have died, none but the first of which had got far."""
    trying: str = ""
    """The task that the owner is deciding on alone."""
    is_heavy: bool = False
    """That decision is taking far longer than an ordinary one."""
    doubted: tuple[str, ...] = ()
    """The tasks that an owner died trying. Once may be chance."""
    culprits: tuple[str, ...] = ()
    """The tasks that two owners died trying, or one while the decision was heavy."""


class CrashRecords:
    def __init__(self, store: Store, owner: str) -> None:
        self._store = store
        self._owner = owner

    async def take(self, partition: int) -> Crashes:
        def succeed(last: Crashes) -> Crashes:
            if last.owner in ("", self._owner):
                return replace(last, owner=self._owner, trying="", is_heavy=False)
            doubted, culprits = last.doubted, last.culprits
            if last.is_heavy or last.trying in doubted:
                culprits += (last.trying,)
            elif last.trying:
                doubted += (last.trying,)
            return Crashes(self._owner, last.owner, last.deaths + 1, doubted=doubted, culprits=culprits)

        return await self._update(partition, succeed)

    async def note(self, partition: int, trying: str, *, is_heavy: bool = False) -> Crashes:
        return await self._update_own(partition, lambda own: replace(own, trying=trying, is_heavy=is_heavy))

    async def clear(self, partition: int) -> None:
        await self._update_own(partition, lambda _: Crashes(self._owner))

    async def release(self, partition: int) -> None:
        def leave(found: Crashes) -> Crashes:
            if found.owner == self._owner:
                return Crashes()
            # In a rebalance the next owner may have been quicker.
            return Crashes(found.owner) if found.last_owner == self._owner else found

        await self._update(partition, leave)

    async def _update_own(self, partition: int, change: Callable[[Crashes], Crashes]) -> Crashes:
        return await self._update(partition, lambda found: change(found) if found.owner == self._owner else found)

    async def _update(self, partition: int, change: Callable[[Crashes], Crashes]) -> Crashes:
        _, after = await rows.update(self._store, partition_tables(partition).ownership, _KEY, Crashes(), change)
        return after
