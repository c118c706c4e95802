"""Write transactions that wait for neither a lock nor a slow disk on the event loop.

The statements run on the loop, where they take microseconds; in a thread, each would queue for the interpreter's lock.
Nothing is awaited between them and the commit, so a loop that is blocked later cannot keep the file locked.
"""

import asyncio
import math
import sqlite3
from collections.abc import Callable
from typing import TypeVar

from jitney_core.sqlite import Syncer, begin

T = TypeVar("T")


class Transactions:
    def __init__(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA busy_timeout = 0")  # SQLite's own waiting would block the loop.
        self._db = db
        self._lock = asyncio.Lock()
        self._syncer = Syncer(db)

    async def run(self, statements: Callable[[], T]) -> T:
        """Wait for the file's lock for as long as it takes. If cancelled, the statements may still be committed."""
        await self._lock.acquire()
        try:
            await begin(self._db, math.inf)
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
