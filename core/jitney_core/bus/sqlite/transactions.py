"""Write transactions that wait for neither a lock nor a slow disk on the event loop.

The statements run on the loop, where they take microseconds; in a thread, each would queue for the interpreter's lock.
Nothing is awaited between them and the commit, so a loop that is blocked later cannot keep the file locked.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import TypeVar

from jitney_core.sqlite import Syncer, is_busy

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 0.02


class Transactions:
    def __init__(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA busy_timeout = 0")  # SQLite's own waiting would block the loop.
        self._db = db
        self._turn = asyncio.Lock()
        self._syncer = Syncer(db)

    async def run(self, statements: Callable[[], T]) -> T:
        """Wait for the file's lock for as long as it takes. If cancelled, the statements may still be committed."""
        await self._turn.acquire()
        try:
            await self._begin()
            result = statements()
            commit = self._syncer.commit()
        except BaseException:
            self._turn.release()
            self._db.rollback()
            raise
        commit.add_done_callback(lambda _: self._turn.release())
        await asyncio.shield(commit)
        return result

    async def close(self) -> None:
        await self._syncer.close()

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
