"""What the SQLite bus and the SQLite store share: where their files are, how they are opened, and commits."""

import asyncio
import math
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from jitney_core.errors import SettingsError, Unreachable

T = TypeVar("T")

BUSY_SECONDS = 5.0
"""How long a connection waits for a lock that another one holds."""

_SCHEME = "sqlite:///"
_QUICK_SECONDS = 0.001
_FADING = 0.8


def folder_of(url: str) -> Path:
    """The folder that a URL names: `sqlite:///dir` is relative, `sqlite:////dir` is absolute.

    People also write `sqlite:///var/state` and mean `/var/state`. That reading is taken when the path has several
    components, and the first is a directory under `/` that the working folder does not have.
    """
    if not url.startswith(_SCHEME) or url == _SCHEME:
        raise SettingsError(f"{url!r} names no folder. Write sqlite:///relative/folder or sqlite:////absolute/folder.")
    written = url.removeprefix(_SCHEME)
    folder = Path(os.path.expanduser(written))
    if written.startswith("."):
        return folder
    if len(folder.parts) > 1 and not Path(folder.parts[0]).exists() and Path("/", folder.parts[0]).is_dir():
        return Path("/", folder)
    return folder


def connect(path: Path) -> sqlite3.Connection:
    """Open or make a database whose commits are durable. It is in autocommit mode, and any thread may use it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _use_wal(connection)
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
    except (OSError, sqlite3.OperationalError) as error:
        if is_busy(error):
            raise Unreachable(
                f"{path} stayed locked for {BUSY_SECONDS:g} s. Close the program that holds it."
            ) from None
        reason = error.strerror if isinstance(error, OSError) else error
        raise SettingsError(f"Cannot write to {path}: {reason}. Name a folder that this user may write to.") from None
    except sqlite3.DatabaseError as error:
        raise SettingsError(f"Cannot use {path}: {error}. Move the file away, or name another folder.") from None
    return connection


def compact(path: Path) -> None:
    """Write the file anew and empty its log, so that neither holds anything deleted. Writers wait meanwhile."""
    try:
        with closing(connect(path)) as connection:
            connection.execute("VACUUM")
            is_held_up, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        raise Unreachable(f"{path} cannot be written anew: {error}. That needs twice its size in free space.") from None
    if is_held_up:
        raise Unreachable(f"The log of {path} cannot be emptied. Close the program that keeps reading it.")


def is_busy(error: Exception) -> bool:
    """Whether the error only means that another connection holds a lock."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class Syncer:
    """Commits, which wait for the disk. They run on a thread, unless the disk has lately answered within a millisecond.

    Then waking the thread, and being woken by it, would take longer than the wait.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # Not the loop's default pool: slow synchronous agents can fill that.
        self._thread = ThreadPoolExecutor(1, "jitney-sqlite")
        self._slowest_seconds = 10 * _QUICK_SECONDS
        self._changes = connection.total_changes
        self._closed: asyncio.Future[None] | None = None

    def commit(self) -> asyncio.Future[None]:
        """It has begun when this returns. One that fails is rolled back."""
        loop = asyncio.get_running_loop()
        if self._slowest_seconds > _QUICK_SECONDS:
            return loop.run_in_executor(self._thread, self._commit)
        self._commit()
        done: asyncio.Future[None] = loop.create_future()
        done.set_result(None)
        return done

    async def close(self) -> None:
        """Close the connection after any commit under way, even if cancelled. It may be called again."""
        if self._closed is None:
            self._closed = asyncio.get_running_loop().run_in_executor(self._thread, self._connection.close)
            self._thread.shutdown(wait=False)
        await asyncio.shield(self._closed)

    def _commit(self) -> None:
        before, self._changes = self._changes, self._connection.total_changes
        fading = _FADING if self._changes != before else 1  # With nothing to write, it is quick on any disk.
        started = time.perf_counter()
        try:
            self._connection.commit()
        except sqlite3.Error:
            self._connection.rollback()
            raise
        finally:
            self._slowest_seconds = max(time.perf_counter() - started, self._slowest_seconds * fading)


def _use_wal(connection: sqlite3.Connection) -> None:
    # When several processes make the file at once, this pragma fails at once instead of waiting for the lock.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


class Transactions:
    """Write transactions that wait for neither a lock nor a slow disk on the event loop.

    The statements run on the loop, where they take microseconds; in a thread, each would queue for the interpreter's
    lock. Nothing is awaited between them and the commit, so a loop that is blocked later cannot keep the file locked.
    """

    def __init__(self, db: sqlite3.Connection, busy_seconds: float = math.inf) -> None:
        db.execute("PRAGMA busy_timeout = 0")  # SQLite's own waiting would block the loop.
        self._db = db
        self._busy_seconds = busy_seconds
        self._lock = asyncio.Lock()
        self._syncer = Syncer(db)

    async def run(self, statements: Callable[[], T]) -> T:
        """Wait up to `busy_seconds` for the file's lock. If cancelled, the statements may still be committed."""
        await self._lock.acquire()
        try:
            await self._begin()
            result = statements()
            commit = self._syncer.commit()
        except BaseException:
            self._lock.release()
            self._db.rollback()
            raise
        commit.add_done_callback(lambda _: self._lock.release())
        await asyncio.shield(commit)
        return result

    async def close(self) -> None:
        await self._syncer.close()

    async def _begin(self) -> None:
        started = time.monotonic()
        while True:
            try:
                self._db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if not is_busy(error) or waited > self._busy_seconds:
                    raise
            await asyncio.sleep(0.001 if waited < 1 else 0.01)
