"""The store in PostgreSQL: one table of rows, and one function that applies changes.

- Commits that wait at the same time are one call of that function, and so one sync of the disk and of the standby.
- The function first locks the shards that it changes, in a fixed order. So an expectation still holds when its change
  is written, and two calls cannot deadlock.
- The function raises `synchronous_commit` for its own transaction, whatever the server's default is.
- A server process that waits does not notice that its client has gone. So it waits for a lock less long than the client
  waits for it. Otherwise, behind a commit that awaits a lost standby, each retry would use up one more connection.
"""

import uuid
from collections.abc import AsyncIterator, Sequence
from hashlib import blake2b
from typing import Any, Self

from jitney_core.errors import SettingsError
from jitney_core.settings import Settings
from jitney_core.store.batching import Batcher
from jitney_core.store.contract import (
    DUMP_BYTES,
    DUMP_ROWS,
    FORMAT_VERSION,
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
from jitney_core.store.postgres_session import Session

_SCHEMA = """
DO $schema$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('jitney schema'));
    CREATE TABLE IF NOT EXISTS jitney_rows (
        name bytea, key bytea, long_name bytea, long_key bytea, value bytea NOT NULL, PRIMARY KEY (name, key)
    ) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02);
    CREATE OR REPLACE FUNCTION jitney_commit(
        shards bigint[], actions text[], names bytea[], keys bytea[],
        long_names bytea[], long_keys bytea[], contents bytea[]
    ) RETURNS SETOF boolean LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '5s' AS $commit$
    DECLARE
        it record;
        holds boolean := true;
    BEGIN
        IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
            PERFORM set_config('synchronous_commit', 'on', true);
        END IF;
        PERFORM pg_advisory_xact_lock(shard) FROM unnest(shards) AS shard;
        FOR it IN
            SELECT * FROM unnest(actions, names, keys, long_names, long_keys, contents)
            AS _(action, name, key, long_name, long_key, value)
        LOOP
            IF it.action = 'end' THEN
                RETURN NEXT holds;
                holds := true;
            ELSIF NOT holds THEN
                CONTINUE;
            ELSIF it.action = 'expect' THEN
                holds := it.value IS NOT DISTINCT FROM
                    (SELECT value FROM jitney_rows WHERE name = it.name AND key = it.key);
            ELSIF it.action = 'drop' THEN
                DELETE FROM jitney_rows WHERE name = it.name;
            ELSIF it.value IS NULL THEN
                DELETE FROM jitney_rows WHERE name = it.name AND key = it.key;
            ELSE
                INSERT INTO jitney_rows VALUES (it.name, it.key, it.long_name, it.long_key, it.value)
                ON CONFLICT (name, key) DO UPDATE SET value = excluded.value;
            END IF;
        END LOOP;
    END $commit$;
END $schema$
"""
_SERVER = "SELECT current_setting('transaction_isolation'), to_regproc('jitney_commit') IS NOT NULL"
_GET = """
SELECT (SELECT value FROM jitney_rows WHERE name = wanted.name AND key = wanted.key)
FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS wanted(name, key, place) ORDER BY place
"""
_DUMP = """
SELECT name, key, coalesce(long_name, name), coalesce(long_key, key), value FROM (
    SELECT *, sum(length(value)) OVER (ORDER BY name, key) - length(value) AS bytes_before
    FROM (SELECT * FROM jitney_rows WHERE (name, key) > ($1, $2) AND name < $3 ORDER BY name, key LIMIT $4) AS page
) AS sized WHERE bytes_before <= $5 ORDER BY name, key
"""
_FORMAT = Table(OWN_SHARD, "format")
_INDEXED_BYTES = 1_024
"""Of a name, and of a key. An entry of PostgreSQL's index has at most 2,704 bytes."""
_SLOWEST_BYTES_PER_SECOND = 10_000_000
_SLOWEST_ROWS_PER_SECOND = 5_000


class PostgresStore:
    def __init__(self, url: str, namespace: str) -> None:
        self._namespace = namespace
        self._sessions = self._writer, self._getter, self._querier = Session(url), Session(url), Session(url)
        self._commits = Batcher(self._write)
        self._gets = Batcher(self._read)
        self._queries = Batcher(self._run_queries)
        self._probed = Table(f"probe-{uuid.uuid4().hex}", "probe")
        """In a shard of its own, so that a probe does not wait for another process's lock."""

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        store = cls(settings.store, settings.namespace)
        try:
            await store._prepare()
        except BaseException:
            await store.close()
            raise
        return store

    async def get(self, keys: Sequence[tuple[Table, str]]) -> list[bytes | None]:
        return await self._gets.submit(keys)

    async def rows(self, tables: Sequence[Table]) -> list[dict[str, bytes]]:
        names = [self._name(table) for table in tables]
        found: dict[bytes, dict[str, bytes]] = {name: {} for name in names}
        query = "SELECT name, coalesce(long_key, key), value FROM jitney_rows WHERE name = ANY($1::bytea[])"
        for name, key, value in await self._query(query, names) if names else ():
            found[name][decode(key)] = value
        return [found[name] for name in names]

    async def scan(self, table: Table, *, after: str | None = None, limit: int, reverse: bool = False) -> list[Row]:
        assert table.ordered and limit >= 0
        beyond, direction = ("<", "DESC") if reverse else (">", "ASC")
        bound, start = ("", []) if after is None else (f"AND key {beyond} $3", [_indexed(after)])
        query = f"SELECT coalesce(long_key, key), value FROM jitney_rows WHERE name = $1 {bound}"
        found = await self._query(f"{query} ORDER BY key {direction} LIMIT $2", self._name(table), limit, *start)
        return [(decode(key), value) for key, value in found]

    async def count(self, table: Table) -> int:
        [(count,)] = await self._query("SELECT count(*) FROM jitney_rows WHERE name = $1", self._name(table))
        return int(count)

    async def dump(self) -> AsyncIterator[list[Entry]]:
        prefix = encode(f"{self._namespace}:")
        last = prefix, b""
        while found := await self._query(_DUMP, *last, prefix + b"|", DUMP_ROWS, DUMP_BYTES):  # "|" follows "{".
            last = found[-1][:2]
            batch = [(table_named(name.removeprefix(prefix)), decode(key), value) for _, _, name, key, value in found]
            if batch := [entry for entry in batch if entry[0].shard != OWN_SHARD]:
                yield batch

    async def copies(self) -> int:
        return 0  # A restored database is found out by the bus, which does not go back with it.

    async def evictions(self) -> dict[str, int]:
        return {}

    async def probe(self) -> None:
        # Only a transaction that has written waits for the disk and the standby.
        await self.commit(Change(self._probed.shard).put(self._probed, "", b"").delete(self._probed, ""))

    async def check_durability(self) -> None:
        [(fsync,)] = await self._query("SELECT current_setting('fsync')")
        if fsync != "on":
            raise SettingsError(f"The store at {self._writer.name} does not keep what it acknowledges. Set fsync = on.")

    async def raise_format(self) -> None:
        [found] = await self.get([(_FORMAT, "")])
        if int(found or 0) < FORMAT_VERSION:
            await self.commit(Change(_FORMAT.shard).expect(_FORMAT, "", found).put(_FORMAT, "", b"%d" % FORMAT_VERSION))

    async def commit(self, *changes: Change) -> list[bool]:
        return await self._commits.submit(changes)

    async def close(self) -> None:
        for calls in (self._commits, self._gets, self._queries):
            await calls.close()
        for session in self._sessions:
            session.close()

    async def _prepare(self) -> None:
        [(isolation, has_schema)] = await self._query(_SERVER)
        if isolation != "read committed":  # A stricter level would read the rows as they were before the lock.
            remedy = "ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'"
            raise SettingsError(f"The store at {self._writer.name} runs transactions as {isolation}. Run: {remedy}.")
        if not has_schema:
            await self._query(_SCHEMA)
        if (version := (await self.get([(_FORMAT, "")]))[0]) is None:
            await self.commit(Change(_FORMAT.shard).expect(_FORMAT, "", None).put(_FORMAT, "", b"%d" % FORMAT_VERSION))
        check_format(int(version or FORMAT_VERSION), self._writer.name)

    async def _write(self, changes: list[Change]) -> list[bool]:
        actions: list[tuple[str, str, str, bytes | None]] = []
        for change in changes:
            actions += [("expect", self._whole_name(table), key, value) for table, key, value in change.expected]
            actions += [("drop", self._whole_name(table), "", None) for table in change.dropped]
            actions += [("write", self._whole_name(table), key, value) for table, key, value in change.rows]
            actions.append(("end", "", "", None))
        kinds, names, keys, values = zip(*actions, strict=True)
        locks = sorted({self._lock(change.shard) for change in changes})
        indexed = [list(map(_indexed, texts)) for texts in (names, keys)]
        long = [[it if len(it) >= _INDEXED_BYTES else None for it in map(encode, texts)] for texts in (names, keys)]
        size = sum(len(value) for value in values if value)
        applied = await self._writer.fetch(
            "SELECT jitney_commit($1, $2, $3, $4, $5, $6, $7)",
            *(locks, kinds, *indexed, *long, values),
            extra_seconds=size / _SLOWEST_BYTES_PER_SECOND + len(actions) / _SLOWEST_ROWS_PER_SECOND,
        )
        return [holds for (holds,) in applied]

    async def _read(self, wanted: list[tuple[Table, str]]) -> list[bytes | None]:
        names, keys = [self._name(table) for table, _ in wanted], [_indexed(key) for _, key in wanted]
        return [value for (value,) in await self._getter.fetch(_GET, names, keys)]

    async def _query(self, statement: str, *arguments: object) -> list[Any]:
        [found] = await self._queries.submit([(statement, arguments)])
        return found

    async def _run_queries(self, queries: list[tuple[str, tuple[object, ...]]]) -> list[list[Any]]:
        return [await self._querier.fetch(statement, *arguments) for statement, arguments in queries]

    def _name(self, table: Table) -> bytes:
        return _indexed(self._whole_name(table))

    def _whole_name(self, table: Table) -> str:
        return f"{self._namespace}:{{{table.shard}}}{table.name}"

    def _lock(self, shard: str) -> int:
        return int.from_bytes(blake2b(encode(f"{self._namespace}:{shard}"), digest_size=8).digest(), signed=True)


def _indexed(text: str) -> bytes:
    """Text too long for the index ends in its digest there. Such keys sort by their first thousand bytes alone."""
    whole = encode(text)
    return whole if len(whole) < _INDEXED_BYTES else whole[:_INDEXED_BYTES] + blake2b(whole, digest_size=24).digest()
