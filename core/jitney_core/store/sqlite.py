"""The store in one SQLite file, shared by the processes of a host.

- Commits that wait at the same time share one transaction, and so one sync of the disk.
- Reads have their own connection, so they see only what is durable and never wait for a writer.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings
from jitney_core.sqlite import BUSY_SECONDS, Transactions, compact, connect, folder_of, is_busy
from jitney_core.store import restore_detection
from jitney_core.store.batching import Batcher
from jitney_core.store.contract import (
    DUMP_BYTES,
    DUMP_ROWS,
    FORMAT_VERSION,
    NO_ROW,
    OWN_SHARD,
    Change,
    Entry,
    Row,
    Table,
    check_format,
    decode,
    encode,
    table_named,
)

# Not WITHOUT ROWID: there, a search reads the whole of every large value that it passes.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (name BLOB NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (name, key));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_PUT = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT (name, key) DO UPDATE SET value = excluded.value"
_WAL_BYTES_KEPT = 16 * 1024 * 1024


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._counts_copies = False
        with ExitStack() as stack, self._as_unreachable():
            self._writer = connect(path)
            stack.callback(self._writer.close)
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            check_format(version, str(path))
            if not version:
                self._writer.executescript(_SCHEMA)
            self._writer.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES_KEPT}")
            self._reader = connect(path)
            stack.pop_all()
        self._transactions = Transactions(self._writer, BUSY_SECONDS)
        self._commits = Batcher(self._write)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        store = await asyncio.to_thread(cls, folder_of(settings.store).absolute() / f"{settings.namespace}.store.db")
        try:
            await restore_detection.create_marker(store, store._path)
        except BaseException:
            await store.close()
            raise
        return store

    async def get(self, keys: Sequence[tuple[Table, str]]) -> list[bytes | None]:
        with self._snapshot():
            return [_value(self._reader, table, key) for table, key in keys]

    async def rows(self, tables: Sequence[Table]) -> list[dict[str, bytes]]:
        query = "SELECT key, value FROM entries WHERE name = ?"
        with self._snapshot():
            return [
                {decode(key): value for key, value in self._reader.execute(query, (_name(table),))} for table in tables
            ]

    async def scan(self, table: Table, *, after: str | None = None, limit: int, reverse: bool = False) -> list[Row]:
        assert table.ordered and limit >= 0
        beyond, direction = ("<", "DESC") if reverse else (">", "ASC")
        bound = "" if after is None else f"AND key {beyond} :after"
        query = f"SELECT key, value FROM entries WHERE name = :name {bound} ORDER BY key {direction} LIMIT :limit"
        with self._as_unreachable():
            found = self._reader.execute(query, {"name": _name(table), "after": encode(after or ""), "limit": limit})
            return [(decode(key), value) for key, value in found]

    async def count(self, table: Table) -> int:
        with self._as_unreachable():
            (count,) = self._reader.execute("SELECT count(*) FROM entries WHERE name = ?", (_name(table),)).fetchone()
        return int(count)

    async def dump(self) -> AsyncIterator[list[Entry]]:
        query = "SELECT name, key, value FROM entries WHERE (name, key) > (?, ?) ORDER BY name, key LIMIT ?"
        last = b"", b""
        while True:
            batch, size = [], 0
            with self._as_unreachable(), closing(self._reader.execute(query, (*last, DUMP_ROWS))) as found:
                for name, key, value in found:
                    batch.append((table_named(name), decode(key), value))
                    last = name, key
                    if (size := size + len(value)) > DUMP_BYTES:
                        break
            if not batch:
                return
            if batch := [it for it in batch if it[0].shard != OWN_SHARD and it[:2] != restore_detection.MARKER_ROW]:
                yield batch

    async def copies(self) -> int:
        self._counts_copies = True
        return await restore_detection.count_copies(self, self._path)

    async def evictions(self) -> dict[str, int]:
        return {}

    async def probe(self) -> None:
        await self.get([NO_ROW])  # Every process shares one disk and one lock, so no other could commit in its place.

    async def check_durability(self) -> None:
        pass  # Jitney chooses SQLite's settings itself.

    async def raise_format(self) -> None:
        with self._as_unreachable():
            if self._reader.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                await self._transactions.run(lambda: self._writer.execute(f"PRAGMA user_version = {FORMAT_VERSION}"))

    async def commit(self, *changes: Change) -> list[bool]:
        return await self._commits.submit(changes)

    async def compact(self) -> None:
        await asyncio.to_thread(compact, self._path)

    async def close(self) -> None:
        if self._counts_copies:  # A last count replaces the marker, so a backup made meanwhile will show as a copy.
            self._counts_copies = False
            with suppress(SettingsError, Unreachable):
                await restore_detection.count_copies(self, self._path)
        await self._commits.close()
        self._reader.close()
        await self._transactions.close()

    async def _write(self, changes: list[Change]) -> list[bool]:
        with self._as_unreachable():
            return await self._transactions.run(lambda: [self._apply(change) for change in changes])

    def _apply(self, change: Change) -> bool:
        writer = self._writer
        if any(_value(writer, table, key) != value for table, key, value in change.expected):
            return False
        for table in change.dropped:
            writer.execute("DELETE FROM entries WHERE name = ?", (_name(table),))
        for table, key, value in change.rows:
            if value is None:
                writer.execute("DELETE FROM entries WHERE name = ? AND key = ?", (_name(table), encode(key)))
            else:
                writer.execute(_PUT, (_name(table), encode(key), value))
        return True

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        with self._as_unreachable():
            self._reader.execute("BEGIN")
            try:
                yield
            finally:
                self._reader.rollback()

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            advice = "Close the program that holds it." if is_busy(error) else "Check the file and its disk."
            raise Unreachable(f"The store at {self._path} failed: {error}. {advice}") from error


def _name(table: Table) -> bytes:
    return encode(f"{{{table.shard}}}{table.name}")


def _value(connection: sqlite3.Connection, table: Table, key: str) -> bytes | None:
    query = "SELECT value FROM entries WHERE name = ? AND key = ?"
    row = connection.execute(query, (_name(table), encode(key))).fetchone()
    return row[0] if row else None
