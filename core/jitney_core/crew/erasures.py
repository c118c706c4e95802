"""Orders to erase a user or a tenant, and their receipts.

An order is stored before anything is removed, and stays until all is done. So it outlives its caller and any crash.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping

import msgspec
from msgspec import Struct, field

from jitney_core.errors import InputError, JitneyError, shorten
from jitney_core.process import clock
from jitney_core.store import Change, Store, Table, expire_rows, rows, time_key
from jitney_core.tasks.requests import check_name

REFUSAL_CODE = "being_erased"

_SHARD = "erasures"
_ORDERS = Table(_SHARD, "orders")
"""The `Subject` of each unfinished erasure. It is null once only the store's own files are left to clean."""
_RECEIPTS = Table(_SHARD, "receipts")
_FINISHED = Table(_SHARD, "finished", ordered=True)


class Subject(Struct, frozen=True, forbid_unknown_fields=True):
    """Whose data to erase. Without a `user`, it is the whole tenant's."""

    tenant: str = ""
    user: str | None = None

    def check(self) -> None:
        """A variable that was left empty must not widen an erasure."""
        check_name("tenant", self.tenant)
        if self.user is not None:
            check_name("user", self.user)
        if self.user == "":
            raise InputError("The user is empty. Name one, or leave it out to erase the whole tenant.")
        if not (self.tenant or self.user):
            raise InputError("Nobody was named to erase. Give a user, or a tenant that is not empty.")

    def covers(self, tenant: str, user: str) -> bool:
        return tenant == self.tenant and self.user in (None, user)


class Erasure(Struct, kw_only=True):
    """The receipt of an erasure. It never names the user."""

    id: str
    tenant: str
    whole_tenant: bool
    by: str
    ordered_at: float
    finished_at: float | None = None
    removed: dict[str, int] = field(default_factory=dict)
    """How many of each kind of thing went."""
    unsettled: list[str] = field(default_factory=list)
    """The tasks that were erased with a write in doubt, or with one that they had yet to undo."""
    remains: list[str] = field(default_factory=list)
    """Where the data may still be, in sentences."""


class UnknownErasure(JitneyError):
    def __init__(self, id: str) -> None:
        super().__init__(f"There is no erasure {shorten(id, 80)!r}. Its receipt may have expired.")


class Erasures:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def order(self, subject: Subject, by: str) -> Erasure:
        id, whole_tenant = uuid.uuid4().hex, subject.user is None
        receipt = Erasure(id=id, tenant=subject.tenant, whole_tenant=whole_tenant, by=by, ordered_at=clock.now())
        change = Change(_SHARD).put(_ORDERS, id, msgspec.json.encode(subject))
        await self._store.commit(change.put(_RECEIPTS, id, msgspec.json.encode(receipt)))
        return receipt

    async def receipt(self, id: str) -> Erasure:
        [row] = await self._store.get([(_RECEIPTS, id)])
        if row is None:
            raise UnknownErasure(id)
        return msgspec.json.decode(row, type=Erasure)

    async def unfinished(self) -> dict[str, Subject | None]:
        [orders] = await self._store.rows([_ORDERS])
        return {id: msgspec.json.decode(row, type=Subject | None) for id, row in orders.items()}

    async def amend(self, id: str, change: Callable[[Erasure], Erasure]) -> None:
        blank = Erasure(id="", tenant="", whole_tenant=False, by="", ordered_at=0)
        await rows.update(self._store, _RECEIPTS, id, blank, change)

    async def note_tasks(self, id: str, admitted_at: Mapping[str, float | None]) -> None:
        """An erased task no longer says whose it was, so the order keeps a list."""
        change = Change(_SHARD)
        for task_id, at in admitted_at.items():
            change.put(_tasks_of(id), task_id, msgspec.json.encode(at))
        await self._store.commit(change)

    async def noted_tasks(self, id: str) -> dict[str, float | None]:
        [noted] = await self._store.rows([_tasks_of(id)])
        return {task_id: msgspec.json.decode(row) for task_id, row in noted.items()}

    async def note_letters(self, id: str, letter_ids: Iterable[str]) -> None:
        """A dead letter's copy on the bus may be too short to say whose it is."""
        change = Change(_SHARD)
        for letter_id in letter_ids:
            change.put(_letters_of(id), letter_id, b"")
        await self._store.commit(change)

    async def noted_letters(self, id: str) -> set[str]:
        return set((await self._store.rows([_letters_of(id)]))[0])

    async def forget_subject(self, id: str, subject: Subject) -> None:
        change = Change(_SHARD).expect(_ORDERS, id, msgspec.json.encode(subject))
        await self._store.commit(change.put(_ORDERS, id, b"null"))

    async def finish(self, id: str) -> None:
        receipt = await self.receipt(id)
        receipt.finished_at = now = clock.now()
        change = Change(_SHARD).expect(_ORDERS, id, b"null").delete(_ORDERS, id)
        change.drop(_tasks_of(id)).drop(_letters_of(id))
        change.put(_RECEIPTS, id, msgspec.json.encode(receipt)).put(_FINISHED, time_key(now, id), b"")
        await self._store.commit(change)

    async def expire(self, cutoff: float) -> bool:
        return await expire_rows(self._store, _FINISHED, cutoff, lambda change, id: change.delete(_RECEIPTS, id))


class BeingErased:
    """Whose tasks a supervisor must refuse. Otherwise a new turn could copy what is about to go, and write it back."""

    STALE_SECONDS = 0.5
    """For this long it goes on believing that nobody is, which spares most batches a read."""

    def __init__(self, store: Store) -> None:
        self._erasures = Erasures(store)
        self._nobody_until = 0.0

    async def subjects(self) -> tuple[Subject, ...]:
        if (now := clock.monotonic()) < self._nobody_until:
            return ()
        subjects = tuple(filter(None, (await self._erasures.unfinished()).values()))
        if not subjects:
            self._nobody_until = now + self.STALE_SECONDS
        return subjects


def _tasks_of(id: str) -> Table:
    return Table(_SHARD, f"tasks:{id}")


def _letters_of(id: str) -> Table:
    return Table(_SHARD, f"letters:{id}")
