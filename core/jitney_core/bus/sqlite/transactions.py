"""Write transactions that never hold up the event loop.

The statements run on the loop, where they take microseconds; in a thread, each would queue for the interpreter's lock.
The commit, which waits for the disk, runs in a thread. Nothing is awaited between the two, so a loop that is blocked
later cannot keep the file locked.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from jitney_core.sqlite import is_busy

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 0.02


class Transactions:
    def __init__(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA busy_timeout = 0")  # SQLite's own waiting would block the loop.
        self._db = db
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="jitney-bus")

    async def run(self, statements: Callable[[], T]) -> T:
        """Wait for the file's lock for as long as it takes. If cancelled, the statements may still be committed."""
        await self._turn.acquire()
        try:
            await self._begin()
            result = statements()
            commit = asyncio.get_running_loop().run_in_executor(self._thread, self._db.commit)
        except BaseException:
            self._end()
            raise
        commit.add_done_callback(self._end)
        await asyncio.shield(commit)
        return result

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._db.close)
        self._thread.shutdown(wait=False)

    async def _begin(self) -> None:
        pause = 0.001
        while True:
            try:
                self._db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not is_busy(error):
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)

    def _end(self, commit: asyncio.Future[None] | None = None) -> None:
        self._turn.release()
        if commit is None or commit.exception():
            self._db.rollback()
