"""The store: tables of bytes, changed atomically. One suite of tests holds every back end to this contract.

It knows nothing of tasks, tools or memories. Each of those is written once, on top of it.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from jitney_core.errors import SettingsError


class Table(NamedTuple):
    shard: str
    """Tables that change together share a shard. It is a Redis hash tag, so it holds no braces."""
    name: str
    """Any text."""
    ordered: bool = False
    """Only an ordered table can be scanned. It costs more to write. Rows written without this are scanned too."""


Row = tuple[str, bytes]
Entry = tuple[Table, str, bytes]

OWN_SHARD = "store"
"""For what is true of this one store, and not of the crew in it."""
NO_ROW = Table(OWN_SHARD, "probe"), ""
DUMP_ROWS = 1_000
DUMP_BYTES = 8 * 1024 * 1024


@dataclass(slots=True)
class Change:
    """Writes to one shard. They all happen, or, if an expectation is wrong, none does."""

    shard: str
    expected: list[tuple[Table, str, bytes | None]] = field(default_factory=list)
    dropped: list[Table] = field(default_factory=list)
    """Emptied before the rows are written."""
    rows: list[tuple[Table, str, bytes | None]] = field(default_factory=list)
    """Written in order. None deletes."""

    def expect(self, table: Table, key: str, value: bytes | None) -> "Change":
        """Go ahead only if the row has this value. None expects no row."""
        assert table.shard == self.shard
        self.expected.append((table, key, value))
        return self

    def put(self, table: Table, key: str, value: bytes) -> "Change":
        assert table.shard == self.shard
        self.rows.append((table, key, value))
        return self

    def delete(self, table: Table, key: str) -> "Change":
        assert table.shard == self.shard
        self.rows.append((table, key, None))
        return self

    def drop(self, table: Table) -> "Change":
        assert table.shard == self.shard
        self.dropped.append(table)
        return self


class Store(Protocol):
    """Every coroutine raises `Unreachable` if the store is down. A commit that raised may still have happened."""

    async def get(self, keys: Sequence[tuple[Table, str]]) -> list[bytes | None]:
        """Rows of any tables, in one round trip."""

    async def rows(self, tables: Sequence[Table]) -> list[dict[str, bytes]]:
        """Whole tables, whose rows come in no particular order. Past a few megabytes, large values are read later."""

    async def scan(self, table: Table, *, after: str | None = None, limit: int, reverse: bool = False) -> list[Row]:
        """The rows of an ordered table that come after a key, sorted by the UTF-8 of their keys."""

    async def count(self, table: Table) -> int: ...

    def dump(self) -> AsyncIterator[list[Entry]]:
        """Every row outside `OWN_SHARD`, in small batches, none of them empty. No table is given as ordered.

        A row may come twice. One that is written or deleted meanwhile may not come at all.
        """

    async def copies(self) -> int:
        """A count that rises whenever the store finds that its data is a copy, which may lack later commits."""

    async def evictions(self) -> dict[str, int]:
        """For each of its servers, a count that rises whenever it drops data that nobody deleted."""

    async def probe(self) -> None:
        """Raise `Unreachable` unless it takes commits. A server may refuse those and still answer reads."""

    async def check_durability(self) -> None:
        """Raise SettingsError, with the remedy, if it is set up so that it may forget what it has acknowledged."""

    async def raise_format(self) -> None:
        """Mark it as `FORMAT_VERSION`, so that older releases refuse it. Merely opening an older store does not."""

    async def commit(self, *changes: Change) -> list[bool]:
        """Apply each change on its own, in order, and say which went ahead. They are durable on return."""

    async def close(self) -> None: ...


FORMAT_VERSION = 2
"""1 is release 0.1.0. 2 adds packed and erased journals, and all that 1 holds is still valid in it."""


def check_format(found: int, store: str) -> None:
    if found > FORMAT_VERSION:
        raise SettingsError(
            f"The store at {store} has format version {found}, and this Jitney reads up to version {FORMAT_VERSION}. "
            "Upgrade Jitney, or use another namespace."
        )


def table_named(name: bytes) -> Table:
    """From the form `{shard}name`."""
    shard, _, rest = decode(name).removeprefix("{").partition("}")
    return Table(shard, rest)


def encode(text: str) -> bytes:
    """UTF-8 that also takes a lone surrogate, which JSON can carry into any key."""
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
