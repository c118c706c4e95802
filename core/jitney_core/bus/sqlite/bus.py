"""Opening the file, and the parts that share it."""

import asyncio
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self
from weakref import WeakSet

from jitney_core.bus.contract import Lane, Membership, Outgoing, Reader, Record, Topic
from jitney_core.bus.layout import check_lanes, check_partitions, check_records
from jitney_core.bus.sqlite.log import Log, add_lanes, is_made, make, missing_lanes
from jitney_core.bus.sqlite.membership import SqliteMembership
from jitney_core.bus.sqlite.reader import SqliteReader, Tail
from jitney_core.bus.sqlite.writer import Writer
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import repeat
from jitney_core.settings import Settings
from jitney_core.sqlite import Transactions, compact, connect, folder_of

DEFAULT_PARTITIONS = 4

_OPEN_SECONDS = 7
_SWEEP_SECONDS = 10
_FOR_OUTSIDERS = (Topic.EVENTS, Topic.RESULTS)
"""No task waits for these, so they can be written together with the next report."""


class SqliteBus:
    """The bus has two connections, so that reading goes on while a commit waits for the disk."""

    def __init__(
        self, settings: Settings, path: Path, view: Log, log: Log, transactions: Transactions, closing: AsyncExitStack
    ) -> None:
        self.partitions = log.partitions
        self._settings = settings
        self._path = path
        self._view = view
        self._log = log
        self._transactions = transactions
        self._memberships: WeakSet[SqliteMembership] = WeakSet()
        self._tail = Tail(view, path)
        self._writer = Writer(log, transactions, self._tail.written)
        self._closing = closing
        closing.callback(self._tail.close)
        closing.push_async_callback(self._writer.close)
        closing.push_async_callback(stop_tasks, asyncio.create_task(self._keep_sweeping()))

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        path = folder_of(settings.bus) / f"{settings.namespace}.bus.db"
        async with AsyncExitStack() as closing:
            with _as_unreachable(path):
                writing = await asyncio.to_thread(connect, path)
                transactions = Transactions(writing)
                closing.push_async_callback(transactions.close)
                reading = await asyncio.to_thread(connect, path)
                closing.callback(reading.close)
                async with asyncio.timeout(_OPEN_SECONDS):
                    if not is_made(reading, path):
                        partitions = settings.partitions or DEFAULT_PARTITIONS
                        await transactions.run(lambda: make(writing, path, partitions, settings.retention_seconds))
                    if missing_lanes(reading):
                        await transactions.run(lambda: add_lanes(writing))
                    view, log = Log(reading), Log(writing)
                    check_partitions(settings, log.partitions)
                    # The file keeps the retention, or a command run without the setting would apply the default.
                    retention = settings.retention_seconds
                    if "retention_seconds" in settings.model_fields_set and retention != log.retention_seconds:
                        await transactions.run(lambda: log.retain(retention))
                return cls(settings, path, view, log, transactions, closing.pop_all())

    async def publish(self, records: Sequence[Outgoing]) -> None:
        check_records(records, self.partitions)
        if rest := self._tail.hand_over(records):
            await self._writer.publish(rest, patient=all(record.lane.topic in _FOR_OUTSIDERS for record in rest))

    async def extents(self, lanes: Collection[Lane]) -> dict[Lane, range]:
        check_lanes(lanes, self.partitions)
        with _as_unreachable(self._path):
            extents = self._view.extents()
        self._tail.refresh()  # So that readers can at once read up to what this call reports.
        return {lane: extents[lane] for lane in lanes}

    async def check_layout(self) -> None:
        """A file's layout cannot change."""

    async def reader(self) -> Reader:
        return SqliteReader(self._tail)

    async def join(self, member_id: str) -> Membership:
        folder, lease_seconds = self._path.with_suffix(".members"), self._settings.lease_seconds
        with _as_unreachable(self._path):
            membership = SqliteMembership(folder, member_id, lease_seconds, self._view, self._log, self._transactions)
        self._memberships.add(membership)
        return membership

    async def rewrite(self, edit: Callable[[Record], Record]) -> None:
        """Replace the key, value and headers of every record so far. Offsets and times stay, so no reader notices."""
        with _as_unreachable(self._path):
            for lane, left in self._view.extents().items():
                while left:
                    left = await self._transactions.run(partial(self._log.rewrite, lane, left, edit))
                    await asyncio.sleep(0)  # A quick disk answers without yielding, and heartbeats must go on.

    async def compact(self) -> None:
        await asyncio.to_thread(compact, self._path)

    async def close(self) -> None:
        async with self._closing:
            await asyncio.gather(*(membership.leave() for membership in self._memberships))
            self._memberships.clear()

    async def _keep_sweeping(self) -> None:
        """The first sweep comes early, so that a folder that only short commands use is swept too."""
        retention = self._log.retention_seconds
        await repeat(min(_SWEEP_SECONDS, retention / 2), self._sweep, after_seconds=min(1, retention))

    async def _sweep(self) -> bool:
        with suppress(sqlite3.Error):  # The writer reports an outage.
            return await self._transactions.run(lambda: self._log.sweep(clock.now()))
        return False


@contextmanager
def _as_unreachable(path: Path) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Unreachable(f"The bus at {path} is locked. Look for a stopped process that has it open.") from None
    except (sqlite3.Error, OSError) as error:
        raise Unreachable(f"The bus at {path} cannot be used: {error}. Check the file and its disk.") from None
