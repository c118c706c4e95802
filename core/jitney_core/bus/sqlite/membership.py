"""Sharing out partitions among the supervisors of one host.

Each member keeps a file locked, and keeps moving the file's time to the end of its lease. The system drops the lock of
a process that dies, and the time of a frozen one stands still. Every member sorts the live files and takes its own
range. A file's time is compared with the clock only at first sight, so a step of the clock ends no lease.
The locks are SQLite's, because those work on every system, between threads, and are not inherited by a child process.
"""

import asyncio
import os
import sqlite3
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from jitney_core.bus.contract import Lane
from jitney_core.bus.group_member import GroupMember, range_assignment
from jitney_core.bus.sqlite.log import Log
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import repeat
from jitney_core.sqlite import Transactions, is_busy

_HEARTBEAT_SECONDS = 0.2
_FORGET_SECONDS = 60
_MARK_SECONDS = 1


class SqliteMembership(GroupMember):
    def __init__(
        self, folder: Path, member_id: str, lease_seconds: float, view: Log, log: Log, transactions: Transactions
    ) -> None:
        super().__init__()
        self._view = view
        self._log = log
        self._transactions = transactions
        self._lease_seconds = lease_seconds
        self._file = folder.absolute() / f"{quote(member_id, safe='')[:100]}.{uuid.uuid4().hex[:8]}"
        self._lock = _lock(self._file)
        self._lease_ends = 0.0
        self._members: list[Path] = []
        self._others: dict[Path, tuple[float, float]] = {}
        """The time on each file when it was last seen, and when its lease ends by the monotonic clock."""
        self._beat()
        seconds = min(_HEARTBEAT_SECONDS, lease_seconds / 4)
        self._tasks = [
            asyncio.create_task(repeat(seconds, self._try_to_beat, after_seconds=seconds)),
            asyncio.create_task(repeat(_HEARTBEAT_SECONDS, self._try_to_flush_marks)),
        ]

    async def leave(self) -> None:
        await stop_tasks(*self._tasks)
        await self._try_to_flush_marks()
        self._lock.close()
        self._file.unlink(missing_ok=True)

    async def _try_to_beat(self) -> None:
        with suppress(OSError, sqlite3.Error):  # The lease runs out, as in any outage.
            self._beat()

    def _beat(self) -> None:
        now, monotonic = clock.now(), clock.monotonic()
        if not self._file.exists():
            self._lock.close()
            self._lock = _lock(self._file)
        os.utime(self._file, (now, now + self._lease_seconds))
        others = (file for file in self._file.parent.iterdir() if file != self._file)
        self._others = {file: lease for file in others if (lease := self._lease_of(file, now, monotonic))}
        members = sorted([self._file, *(file for file, (_, ends) in self._others.items() if monotonic < ends)])
        # After a lapse the members may look the same, though the others have held these partitions meanwhile.
        if members != self._members or monotonic > self._lease_ends:
            self._members = members
            self._announce(frozenset(range_assignment(members.index(self._file), len(members), self._view.partitions)))
        self._lease_ends = monotonic + self._lease_seconds

    def _lease_of(self, file: Path, now: float, monotonic: float) -> tuple[float, float] | None:
        """None if its member has died or left."""
        with suppress(OSError):  # It has just left.
            stamp, before = file.stat().st_mtime, self._others.get(file)
            if _is_locked(file):
                if before is None:
                    return stamp, monotonic + min(stamp - now, self._lease_seconds)
                return before if before[0] == stamp else (stamp, monotonic + self._lease_seconds)
            if now > stamp + _FORGET_SECONDS:
                file.unlink()
        return None

    async def _try_to_flush_marks(self) -> None:
        with suppress(TimeoutError, sqlite3.Error):
            async with asyncio.timeout(_MARK_SECONDS):
                await self._flush_marks()

    async def _read_marks(self) -> dict[Lane, int]:
        return self._view.marks()

    async def _write_marks(self, marks: Mapping[Lane, int]) -> None:
        await self._transactions.run(lambda: self._log.mark(marks))


def _lock(file: Path) -> sqlite3.Connection:
    file.parent.mkdir(exist_ok=True)
    lock = sqlite3.connect(file, isolation_level=None)
    lock.execute("PRAGMA journal_mode = OFF")
    lock.execute("BEGIN EXCLUSIVE")
    return lock


def _is_locked(file: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        return is_busy(error)
    return False
