"""The last good results of reads that set `stale`, kept for when the tool cannot answer.

Code cannot tell an old result from a new one, so no other tool's is kept. One tenant and user never see another's.
"""

import math

import msgspec
from msgspec import Struct

from jitney_core import values
from jitney_core.process import clock
from jitney_core.store import Change, Store, Table, due_rows, split_time_key, time_key
from jitney_core.store.time_index import PAGE_ROWS
from jitney_core.values import Json
from jitney_tools.contracts.normalisation import digest
from jitney_tools.contracts.owners import owner_of
from jitney_tools.invocation.checked_call import CheckedCall

_RESULTS = Table("stale", "results")
_EXPIRY = Table("stale", "expiry", ordered=True)
_LARGEST_BYTES = 64 * 1024
_MOST_UNSAVED = 2_000
_EXPIRY_STEP_SECONDS = 600  # So that a result renewed every second has few rows in the index.


class Kept(Struct):
    value: Json
    at: float
    expires_at: float
    owner: str = ""


class StaleResults:
    """Results are saved behind the call, in batches, so that no read waits for the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[str, tuple[bytes, float]] = {}

    def keep(self, call: CheckedCall, value: Json) -> None:
        seconds = call.contract.stale_seconds
        if seconds and not call.caller.shadow and len(self._unsaved) < _MOST_UNSAVED:
            now = clock.now()
            kept = Kept(value, now, now + seconds, owner_of(call.caller.tenant, call.caller.user))
            if len(row := values.canonical(kept)) <= _LARGEST_BYTES:
                self._unsaved[_key(call)] = (row, now + seconds)

    async def find(self, call: CheckedCall) -> Kept | None:
        if not (seconds := call.contract.stale_seconds):
            return None
        key = _key(call)
        row = self._unsaved[key][0] if key in self._unsaved else (await self._store.get([(_RESULTS, key)]))[0]
        kept = msgspec.json.decode(row, type=Kept) if row else None
        return kept if kept and clock.now() - kept.at <= seconds else None

    async def save(self) -> None:
        saving = dict(self._unsaved)
        change = Change(_RESULTS.shard)
        for key, (row, expires_at) in saving.items():
            due = math.ceil(expires_at / _EXPIRY_STEP_SECONDS) * _EXPIRY_STEP_SECONDS
            change.put(_RESULTS, key, row).put(_EXPIRY, time_key(due, key), b"")
        if saving:
            await self._store.commit(change)
            self._unsaved = {key: entry for key, entry in self._unsaved.items() if saving.get(key) is not entry}

    async def erase(self, tenant: str, user: str | None = None) -> int:
        """Remove and count a user's results, or a tenant's. Those of format 1 have no owner, so they all go too.

        Another instance may hold one that it has yet to save.
        """
        await self.save()
        owner, erased, after = owner_of(tenant, user), 0, None
        while entries := await self._store.scan(_EXPIRY, after=after, limit=PAGE_ROWS):
            after, change = entries[-1][0], Change(_RESULTS.shard)
            places = list({(_RESULTS, split_time_key(entry)[1]) for entry, _ in entries})
            for place, row in zip(places, await self._store.get(places), strict=True):
                if row and (msgspec.json.decode(row, type=Kept).owner or owner).startswith(owner):
                    change.delete(*place)
            await self._store.commit(change)
            erased += len(change.rows)
        return erased

    async def expire(self) -> None:
        now = clock.now()
        while due := await due_rows(self._store, _EXPIRY, now):
            places = [(_RESULTS, split_time_key(entry)[1]) for entry in due]
            change = Change(_RESULTS.shard)
            for entry, place, row in zip(due, places, await self._store.get(places), strict=True):
                change.delete(_EXPIRY, entry)
                if row and msgspec.json.decode(row, type=Kept).expires_at <= now:
                    change.delete(*place)
            await self._store.commit(change)


def _key(call: CheckedCall) -> str:
    return digest([call.caller.tenant, call.caller.user, call.contract.key, call.contract.output, call.arguments])
