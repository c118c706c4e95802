"""The store in Redis. Calls that wait at the same time share one pipeline, and so one sync of the server's disk."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar

import structlog
from redis.asyncio import Redis
from redis.exceptions import (
    AuthenticationError,
    NoPermissionError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
)

from jitney_core.errors import SettingsError, Unreachable, shorten, without_password
from jitney_core.settings import Settings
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
)
from jitney_core.store.redis_clients import Client, connect
from jitney_core.store.redis_durability import WANTED, durability_of, evictions_of
from jitney_core.store.redis_scripts import HGET, Call, Scripts, touches_nothing

log = structlog.get_logger()

Item = TypeVar("Item")

_FAULTS = (RedisError, RedisClusterException, OSError)
_ANSWER_SECONDS = 7
"""For one batch, with every reconnection that it takes. A large batch gets longer."""
_SCAN_SECONDS = 300
"""For finding the namespace's next key, which may lie behind millions of others."""
_SLOWEST_BYTES_PER_SECOND = 10_000_000
_SLOWEST_ARGUMENTS_PER_SECOND = 20_000
_TABLES_AT_ONCE = 200
_LARGE_BYTES_AT_ONCE = 8 * 1024 * 1024


class RedisStore:
    def __init__(self, client: Client, cleanup: AsyncExitStack, name: str, namespace: str) -> None:
        self._client = client
        self._cleanup = cleanup
        self._name = name
        self._namespace = namespace
        self._scripts = Scripts(namespace)
        self._calls = Batcher(self._send)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        name = without_password(settings.store)
        async with AsyncExitStack() as cleanup:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    with _losing_no_cancel():
                        client = await connect(settings.store, cleanup)
                        check_format(await _format_version(client, settings.namespace), name)
            except _FAULTS as error:
                if isinstance(refusal := error.__cause__ or error, AuthenticationError | NoPermissionError):
                    raise SettingsError(
                        f"The store at {name} refused access: {_reason(refusal)}. Check its user and password."
                    ) from None
                raise _unreachable(name, error) from None
            except (ValueError, TypeError) as error:
                raise SettingsError(
                    f"The store URL {name} cannot be used: {error}. Write redis://host:6379/0, "
                    "redis+cluster://a:6379,b:6379 or redis+sentinel://a:26379,b:26379/master."
                ) from None
            return cls(client, cleanup.pop_all(), name, settings.namespace)

    async def get(self, keys: Sequence[tuple[Table, str]]) -> list[bytes | None]:
        return await self._by_shard(keys, [table.shard for table, _ in keys], self._scripts.get)

    async def rows(self, tables: Sequence[Table]) -> list[dict[str, bytes]]:
        replies = await self._by_shard(tables, [table.shard for table in tables], self._scripts.rows)
        found = [dict(zip(map(decode, flat[0::2]), flat[1::2], strict=True)) for flat in replies]
        for index, table in enumerate(tables):
            if not await self._fetch_large(table, found[index]):
                [found[index]] = await self.rows([table])
        return found

    async def scan(self, table: Table, *, after: str | None = None, limit: int, reverse: bool = False) -> list[Row]:
        assert table.ordered and limit >= 0
        while (rows := (await self._evaluate([self._scripts.scan(table, after, limit, reverse)]))[0]) is None:
            cursor = b""
            while cursor != b"0":
                (cursor,) = await self._evaluate([self._scripts.order(table, cursor or b"0")])
        return [(decode(key), value) for key, value in rows]

    async def count(self, table: Table) -> int:
        ((count,),) = await self._evaluate([self._scripts.count(table)])
        return int(count)

    async def dump(self) -> AsyncIterator[list[Entry]]:
        tables: list[Table] = []
        keys = self._client.scan_iter(self._scripts.pattern(), DUMP_ROWS)
        while key := await self._ask(lambda _: anext(keys, None), _SCAN_SECONDS):
            if (table := self._scripts.table_at(key)) and table.shard != OWN_SHARD:
                tables.append(table)
            if len(tables) == _TABLES_AT_ONCE:
                async for batch in self._dump_tables(tables):
                    yield batch
                tables = []
        async for batch in self._dump_tables(tables):
            yield batch

    async def copies(self) -> int:
        return 0  # A restored Redis is found out by the bus, which does not go back with it.

    async def evictions(self) -> dict[str, int]:
        return await self._ask(evictions_of)

    async def probe(self) -> None:
        # A full server takes a deletion. Its supervisors must keep their partitions, to expire tasks and make room.
        await self.commit(Change(OWN_SHARD).delete(*NO_ROW))

    async def check_durability(self) -> None:
        wrong, hidden = await self._ask(durability_of)
        if wrong:
            faults = " ".join(f"It has {key} {value}, so {WANTED[key].otherwise}." for key, value in wrong.items())
            remedy = ", ".join(f"`{key} {WANTED[key].value}`" for key in WANTED if key in wrong)
            raise SettingsError(
                f"The store at {self._name} does not keep what it acknowledges. {faults} Put {remedy} in redis.conf, "
                "and give each to `redis-cli config set` before any restart. If its provider keeps the data in another "
                "way, set trust_store."
            )
        if hidden:
            wanted = ", ".join(f"{key} {WANTED[key].value}" for key in hidden)
            log.warning(f"Redis hides some of its settings. See with its provider that it has: {wanted}.")

    async def raise_format(self) -> None:
        if await self._ask(lambda client: _format_version(client, self._namespace)) < FORMAT_VERSION:
            await self._ask(lambda client: client.set(_format_key(self._namespace), FORMAT_VERSION))

    async def commit(self, *changes: Change) -> list[bool]:
        calls = [self._scripts.commit(change) for change in changes if not touches_nothing(change)]
        replies = iter(await self._evaluate(calls))
        return [touches_nothing(change) or next(replies) is not None for change in changes]

    async def close(self) -> None:
        await self._calls.close()
        with suppress(*_FAULTS):
            await self._cleanup.aclose()

    async def _dump_tables(self, tables: list[Table]) -> AsyncIterator[list[Entry]]:
        cursors = dict.fromkeys(tables, b"0")
        batches: list[list[tuple[Table, str]]] = [[]]
        size = 0
        while cursors:
            pages = await self._evaluate([self._scripts.sizes(*it) for it in cursors.items()])
            for table, (_, flat) in zip(cursors, pages, strict=True):
                for key, length in zip(flat[0::2], flat[1::2], strict=True):
                    if size > DUMP_BYTES or len(batches[-1]) == DUMP_ROWS:
                        batches, size = [*batches, []], 0
                    batches[-1].append((table, decode(key)))
                    size += length
            cursors = {table: cursor for table, (cursor, _) in zip(cursors, pages, strict=True) if cursor != b"0"}
            while len(batches) > bool(cursors):  # The last is filled further, if any table has more.
                places = batches.pop(0)
                values = await self._evaluate([self._scripts.get_large(*place) for place in places])
                if batch := [(*place, it) for place, it in zip(places, values, strict=True) if it is not None]:
                    yield batch

    async def _ask(self, question: Callable[[Client], Awaitable[Item]], seconds: float = _ANSWER_SECONDS) -> Item:
        try:
            async with asyncio.timeout(seconds):
                with _losing_no_cancel():
                    return await question(self._client)
        except _FAULTS as error:
            raise _unreachable(self._name, error) from error

    async def _fetch_large(self, table: Table, rows: dict[str, Any]) -> bool:
        """Put values in the place of lengths, a few at a time so that each batch is quick. False if one has gone."""
        lengths = [(key, value) for key, value in rows.items() if isinstance(value, int)]
        while lengths:
            keys, size = [], 0
            while lengths and size < _LARGE_BYTES_AT_ONCE:
                key, length = lengths.pop()
                keys.append(key)
                size += length
            values = await self._evaluate([self._scripts.get_large(table, key) for key in keys])
            if None in values:
                return False
            rows.update(zip(keys, values, strict=True))
        return True

    async def _by_shard(
        self, items: Sequence[Item], shards: list[str], script: Callable[[list[Item]], Call]
    ) -> list[Any]:
        """Run one script for the items of each shard, and put the replies back in the order of the items."""
        groups: dict[str, list[Item]] = {}
        for shard, item in zip(shards, items, strict=True):
            groups.setdefault(shard, []).append(item)
        replies = await self._evaluate([script(group) for group in groups.values()])
        remaining = dict(zip(groups, map(iter, replies), strict=True))
        return [next(remaining[shard]) for shard in shards]

    async def _evaluate(self, calls: list[Call]) -> list[Any]:
        replies = await self._calls.submit(calls)
        for reply in replies:
            if isinstance(reply, Exception):
                raise _unreachable(self._name, reply) from reply
        return replies

    async def _send(self, calls: list[Call]) -> list[Any]:
        """A call that the server refuses has the error as its reply, so that it fails no other caller."""
        pipeline = self._client.pipeline(transaction=False)
        seconds: float = _ANSWER_SECONDS
        for script, *arguments in calls:
            if script is HGET:
                pipeline.execute_command("HGET", *arguments)
            else:
                pipeline.execute_command("EVAL", script, int(arguments[0]), *arguments[1:])
            seconds += sum(map(len, arguments)) / _SLOWEST_BYTES_PER_SECOND
            seconds += len(arguments) / _SLOWEST_ARGUMENTS_PER_SECOND
        try:
            async with asyncio.timeout(seconds):
                replies: list[Any] = await pipeline.execute(raise_on_error=False)
                if isinstance(self._client, Redis) and any(isinstance(reply, ReadOnlyError) for reply in replies):
                    # The server has been demoted, and its name may already lead to the new master.
                    await self._client.connection_pool.disconnect()
        except _FAULTS as error:
            raise _unreachable(self._name, error) from error
        return replies


@contextmanager
def _losing_no_cancel() -> Iterator[None]:
    """The Redis client sends under `asyncio.wait_for`, which can swallow a cancel before Python 3.12."""
    task = asyncio.current_task()
    assert task
    cancels = task.cancelling()
    yield
    if task.cancelling() > cancels:
        raise asyncio.CancelledError


def _format_key(namespace: str) -> str:
    return f"{namespace}:format"


async def _format_version(client: Client, namespace: str) -> int:
    key = _format_key(namespace)
    # Read first, so that a server too full to take a write can still be opened and cleared.
    if (found := await client.get(key)) is None:
        await client.set(key, FORMAT_VERSION, nx=True)
        found = await client.get(key)
    return int(found or FORMAT_VERSION)


def _unreachable(name: str, error: BaseException) -> Unreachable:
    return Unreachable(
        f"The store at {name} is not available: {_reason(error)}. Check the server, or set JITNEY_STORE to another."
    )


def _reason(error: BaseException) -> str:
    return shorten(str(error).rstrip("."), 300) or "it did not answer in time"
