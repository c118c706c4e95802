"""The bus as a witness of every write, since it does not go back in time with the store.

A write takes three steps before its tool runs:

1. The commit that records its start also puts a receipt in that shard.
2. A notice is published on `writes`. It names the receipt, and holds the rows that say "this write may have been made".
3. The notices up to its own are checked against the receipts, in the shards that the write depends on.

A notice without its receipt proves that the store has lost a commit. The loss is then stored, which halts the crew, and
the notice's rows are put in place of what was forgotten. So a write that the store forgot is in doubt, and not unknown.

Each shard keeps a cursor, before which every notice has been checked. A shard that goes back in time takes its cursor
with it, so exactly the notices that it may have forgotten are checked again. No clocks are compared.
"""

import asyncio
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from jitney_core.bus import Bus, Lane, Outgoing, Reader, Topic
from jitney_core.crew.losses import Cause, Loss, Losses, rolled_back
from jitney_core.errors import Unreachable
from jitney_core.store import Change, Store, Table
from jitney_core.store.batching import Batcher
from jitney_core.tasks.repository import TaskRepository

ONCE_SHARDS = [f"once-{digit:x}" for digit in range(16)]
DIRECT_SHARD = "tools"

_LANE = Lane(Topic.WRITES, 0)
_GENERATION_OFFSETS = 10_000
"""Receipts are kept in one table for each stretch of the log. A notice may be published twice, so a table is dropped
only when the cursor is two stretches on."""
_PAGE_OFFSETS = 2_000
_UNSAVED_NOTICES = 20
"""A write moves a shard's cursor only when this many notices lie after it. So most writes need no commit for it."""
_READ_SECONDS = 10.0
_ACCEPTANCE = "accepted:"
_LAST_ACCEPTED = Table(DIRECT_SHARD, "write-log"), "accepted"


class Notice(Struct, array_like=True):
    run: str
    generation: int
    places: list[tuple[Table, str]]
    row: bytes
    """What belongs in each of the places if the store has forgotten the run."""

    @property
    def shards(self) -> list[str]:
        return list(dict.fromkeys(table.shard for table, _ in self.places))

    def receipt(self, shard: str) -> tuple[Table, str]:
        return _receipts(shard, self.generation), self.run

    def counts_at(self, offset: int) -> bool:
        """Later than this, its receipt may rightly have been dropped."""
        return offset // _GENERATION_OFFSETS <= self.generation + 1


class _Logged(NamedTuple):
    offset: int
    notice: Notice


class WriteLog:
    def __init__(self, bus: Bus, store: Store) -> None:
        self.losses = Losses(store)
        self._bus = bus
        self._store = store
        self._shards = [*TaskRepository(store, bus.partitions).shards, *ONCE_SHARDS, DIRECT_SHARD]
        self._tail = _Tail(bus)
        self._checking = asyncio.Lock()
        self._confirmations = Batcher(self._confirm_all)
        self._end = 0

    def notice(self, run: str, places: Iterable[tuple[Table, str]], row: bytes) -> Notice:
        return Notice(run, self._end // _GENERATION_OFFSETS, list(places), row)

    async def confirm(self, notice: Notice) -> bool:
        """Publish a notice whose receipts are committed, and say whether its write may run."""
        await self._publish(notice)
        [confirmed] = await self._confirmations.submit([notice])
        return confirmed

    async def audit(self) -> Loss | None:
        """Check every shard, and return the loss that nobody has accepted yet."""
        await self._check(self._shards, thorough=True)
        return await self.losses.current()

    async def accept(self, loss: Loss) -> None:
        """Clear the halt. That is logged like a write, or a backup of the halted store would bring its name back."""
        if Cause.EVICTED in loss.findings:
            await self._refill_once_records()
        notice = self.notice(_ACCEPTANCE + loss.name, [_LAST_ACCEPTED], loss.name.encode())
        await self._store.commit(Change(DIRECT_SHARD).put(*notice.receipt(DIRECT_SHARD), b""))
        await self._publish(notice)
        await self.losses.clear(loss)

    async def leave_bus(self) -> None:
        """For a store that has just passed `audit`, and will be used with another bus, whose log starts at zero."""
        for shard, cursor in (await self._cursors(self._shards)).items():
            change, generation = Change(shard).delete(*_cursor(shard)), int(cursor or 0) // _GENERATION_OFFSETS
            await self._store.commit(change.drop(_receipts(shard, generation - 1)).drop(_receipts(shard, generation)))

    async def close(self) -> None:
        await self._tail.close()

    async def _publish(self, notice: Notice) -> None:
        await self._bus.publish([Outgoing(_LANE, None, msgspec.msgpack.encode(notice))])

    async def _refill_once_records(self) -> None:
        """An eviction takes old rows and leaves the cursors. So every notice that the bus still has is looked at."""
        async with self._checking:
            kept = await self._extent()
            for start in kept[::_PAGE_OFFSETS]:
                page = await self._tail.read(range(start, min(start + _PAGE_OFFSETS, kept.stop)), forget_earlier=True)
                await self._store.commit(
                    *(
                        Change(table.shard).expect(table, key, None).put(table, key, notice.row)
                        for _, notice in page
                        for table, key in notice.places
                        if table.shard in ONCE_SHARDS
                    )
                )

    async def _confirm_all(self, notices: list[Notice]) -> list[bool]:
        await self._check(sorted({shard for notice in notices for shard in notice.shards}), thorough=False)
        # The halt is read last. Whoever moves a cursor past a lost write has stored the halt before that.
        is_halted = await self.losses.current() is not None
        return [not is_halted and notice.counts_at(self._end) for notice in notices]

    async def _check(self, shards: Sequence[str], *, thorough: bool) -> None:
        async with self._checking:
            while not await self._check_page(shards, thorough):
                pass

    async def _check_page(self, shards: Sequence[str], thorough: bool) -> bool:
        """Returns whether these shards have been checked to the end of the log."""
        stored = await self._cursors(shards)
        kept = await self._extent()  # After the cursors, so one that is past the end shows a recreated topic.
        cursors = {shard: _within(kept, int(row or 0)) for shard, row in stored.items()}
        start = min(cursors.values())
        page = range(start, min(start + _PAGE_OFFSETS, kept.stop))
        is_last = page.stop == kept.stop
        unchecked: dict[str, list[Notice]] = {shard: [] for shard in shards if cursors[shard] < page.stop}
        for offset, notice in await self._tail.read(page, forget_earlier=thorough or not is_last):
            for shard in notice.shards:
                if shard in unchecked and offset >= cursors[shard] and notice.counts_at(offset):
                    unchecked[shard].append(notice)

        if forgotten := await self._forgotten(unchecked):
            if await self._cursors(shards) != stored:
                return False  # Another process has moved on meanwhile, and may have dropped those receipts.
            await self.losses.record(_findings(run for _, run in forgotten))
        moves = [
            _move(shard, stored[shard], range(cursors[shard], page.stop), notices, forgotten)
            for shard, notices in unchecked.items()
            if thorough or forgotten or not is_last or len(notices) >= _UNSAVED_NOTICES
        ]
        moved = await self._store.commit(*moves) if moves else []
        return is_last and (all(moved) or not forgotten)

    async def _forgotten(self, unchecked: dict[str, list[Notice]]) -> set[tuple[Table, str]]:
        receipts = [notice.receipt(shard) for shard, notices in unchecked.items() for notice in notices]
        rows = await self._store.get(receipts) if receipts else []
        return {receipt for receipt, row in zip(receipts, rows, strict=True) if row is None}

    async def _cursors(self, shards: Sequence[str]) -> dict[str, bytes | None]:
        return dict(zip(shards, await self._store.get([_cursor(shard) for shard in shards]), strict=True))

    async def _extent(self) -> range:
        kept = (await self._bus.extents([_LANE]))[_LANE]
        if kept.stop < self._end:  # The topic has been recreated, so the notices in memory are of another log.
            await self._tail.close()
        self._end = kept.stop
        return kept


def _findings(forgotten_runs: Iterable[str]) -> dict[Cause, str]:
    if any(run.startswith(_ACCEPTANCE) for run in forgotten_runs):
        again = {Cause.ACCEPTANCE_LOST: "It has gone back to before an earlier loss was accepted."}
        return rolled_back("it has no record of work that the bus saw") | again
    return rolled_back("it has no record of a write that the bus saw start")


def _cursor(shard: str) -> tuple[Table, str]:
    return Table(shard, "write-log"), "cursor"


def _within(kept: range, offset: int) -> int:
    return offset if kept.start <= offset <= kept.stop else kept.start


def _receipts(shard: str, generation: int) -> Table:
    return Table(shard, f"receipts:{generation}")


def _move(
    shard: str, cursor: bytes | None, over: range, notices: list[Notice], forgotten: Collection[tuple[Table, str]]
) -> Change:
    """It expects the receipts as they were found, so it fails if the store has gone back since they were read."""
    change = Change(shard).expect(*_cursor(shard), cursor).put(*_cursor(shard), b"%d" % over.stop)
    for notice in notices:
        receipt = notice.receipt(shard)
        change.expect(*receipt, None if receipt in forgotten else b"")
        if receipt in forgotten:
            for table, key in notice.places:
                if table.shard == shard:
                    change.put(table, key, notice.row)
            change.put(*receipt, b"")
    for generation in range(over.start // _GENERATION_OFFSETS, over.stop // _GENERATION_OFFSETS):
        change.drop(_receipts(shard, generation - 1))
    return change


class _Tail:
    """The latest notices. They are kept so that the reader rarely has to go back."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._reader: Reader | None = None
        self._logged: deque[_Logged] = deque()
        self._held = range(0)

    async def read(self, offsets: range, *, forget_earlier: bool) -> list[_Logged]:
        if not offsets:
            return []
        if self._reader is None or not self._held.start <= offsets.start <= self._held.stop:
            self._reader = self._reader or await self._bus.reader()
            self._reader.follow({_LANE: offsets.start})
            self._logged, self._held = deque(), range(offsets.start, offsets.start)
        while self._held.stop < offsets.stop:
            await self._read_on(self._reader)
        if forget_earlier:
            while self._logged and self._logged[0].offset < offsets.start:
                self._logged.popleft()
            self._held = range(offsets.start, self._held.stop)
        return [logged for logged in self._logged if logged.offset in offsets]

    async def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            await reader.close()

    async def _read_on(self, reader: Reader) -> None:
        for record in await reader.read(_PAGE_OFFSETS, _READ_SECONDS):
            with suppress(msgspec.DecodeError):  # Another program's record stands for no write.
                self._logged.append(_Logged(record.offset, msgspec.msgpack.decode(record.value or b"", type=Notice)))
        if reader.position(_LANE) == self._held.stop:
            raise Unreachable("The bus did not deliver the log of writes in time.")
        self._held = range(self._held.start, reader.position(_LANE))
