"""How the index is stored.

A chunk is `CHUNK_TASKS` tasks that were indexed together, and one row of `index_chunks` has their keys in `arrivals`.
A segment is one or more chunks. It has a row in its partition's `index_catalogue`, and a table of its own:

- `chunks`: the number of each chunk, and the span of its admissions.
- `facts`: what the charts need of each task.
- `densities`: how many tasks have each slot, so that a filter can begin with its rarest.
- The slices, several to a row, by the first of their slots.

Only `facts` ever changes, when tasks expire. Numbers are not used twice, so a missing row means that the segment
has been merged, has expired, or has been written anew after an erasure.
"""

import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from jitney_core.errors import Unreachable
from jitney_core.store import Change, Store, Table, split_time_key, time_key
from jitney_core.tasks.repository.index.signatures import ENDINGS, SLOTS, Slices, digest_of
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import TaskTables, partition_tables
from jitney_core.tasks.status import Summary

T = TypeVar("T")

CHUNK_TASKS = 128
EXPIRED = 255
"""In `facts`, the ending of a task that has left the store."""
HEAD = "head"

_ROW_BYTES = 4_096
_KEYS_AT_ONCE = 1_000
_TRIES = 10
_BITS_IN = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_FACT = np.dtype([("admitted_at", "<f8"), ("ended_at", "<f8"), ("tenant", "<u8"), ("ending", "u1")])

Facts = NDArray[np.void]


class Head(Struct, frozen=True):
    """Every change to a partition's index replaces this row, and expects the one before."""

    serial: int = 0
    caught_up_to: str | None = ""
    """Tasks that ended before there was an index are found by one walk of `arrivals`. None once that is over."""


class Chunk(NamedTuple):
    number: int
    oldest: float
    newest: float


class Segment(Struct, array_like=True, frozen=True):
    partition: int
    number: int
    size: int
    oldest: float
    newest: float
    """Of its admissions."""
    first_end: float
    last_end: float
    counts: tuple[int, ...]
    """Its tasks that are still stored, for each of `ENDINGS`."""

    @property
    def table(self) -> Table:
        return partition_tables(self.partition).index_segment(self.number)

    @property
    def slots_in_a_row(self) -> int:
        return _ROW_BYTES * 8 // self.size

    def row_of(self, slot: int) -> tuple[Table, str]:
        return self.table, str(slot - slot % self.slots_in_a_row)

    def slice_in(self, row: bytes, slot: int) -> int:
        start = slot % self.slots_in_a_row * self.size // 8
        return int.from_bytes(row[start : start + self.size // 8], "little")


class Catalogue(NamedTuple):
    head_row: bytes | None
    head: Head
    segments: list[Segment]


class IndexChanged(Exception):
    """It was changed while it was being read, so the reading must start again."""


_decode_segment = msgspec.msgpack.Decoder(Segment).decode
decode_chunks = msgspec.msgpack.Decoder(list[Chunk]).decode


async def until_steady(read: Callable[[], Awaitable[T]]) -> T:
    for _ in range(_TRIES):
        try:
            return await read()
        except IndexChanged:
            continue
    raise Unreachable("The index of tasks changed each time that it was read. Ask again.")


async def read_catalogues(store: Store, partitions: Sequence[int]) -> list[Catalogue]:
    catalogues = []
    for rows in await store.rows([partition_tables(partition).index_catalogue for partition in partitions]):
        row = rows.pop(HEAD, None)
        head = msgspec.json.decode(row, type=Head) if row else Head()
        catalogues.append(Catalogue(row, head, sorted(map(_decode_segment, rows.values()), key=lambda it: it.number)))
    return catalogues


async def read_rows(store: Store, places: Sequence[tuple[Table, str]]) -> list[bytes]:
    rows = await store.get(places) if places else []
    if None in rows:
        raise IndexChanged
    return [zlib.decompress(row) for row in rows if row]


async def read_facts(store: Store, segments: Sequence[Segment]) -> list[Facts]:
    rows = await read_rows(store, [(segment.table, "facts") for segment in segments])
    return [np.frombuffer(row, np.uint8).reshape(_FACT.itemsize, -1).T.copy().view(_FACT).ravel() for row in rows]


async def read_slices(store: Store, segment: Segment) -> Slices:
    rows = await read_rows(store, [segment.row_of(slot) for slot in range(0, SLOTS, segment.slots_in_a_row)])
    return np.frombuffer(b"".join(rows), np.uint8).reshape(SLOTS, -1)


async def read_keys(store: Store, chunks: Sequence[tuple[int, int]]) -> list[list[str]]:
    """Of each chunk, which is given by its partition and number."""
    places = [(partition_tables(partition).index_chunks, str(number)) for partition, number in chunks]
    return [msgspec.msgpack.decode(row) for row in await read_rows(store, places)]


async def keys_in(store: Store, table: Table, before: str | None = None) -> AsyncIterator[list[str]]:
    """Batches of an ordered table's keys, newest first."""
    while rows := await store.scan(table, after=before, limit=_KEYS_AT_ONCE, reverse=True):
        yield [key for key, _ in rows]
        if len(rows) < _KEYS_AT_ONCE:
            return
        before = rows[-1][0]


async def summaries_at(tasks: TaskReader, keys: Sequence[str]) -> list[Summary | None]:
    """For keys of `arrivals`. The id of a task that has expired may since have been taken by a newer task."""
    found = await tasks.summaries([split_time_key(key)[1] for key in keys]) if keys else []
    return [task if task and key_of(task) == key else None for task, key in zip(found, keys, strict=True)]


def key_of(task: Summary) -> str:
    return time_key(task.admitted_at or 0.0, task.id)


def facts_of(tasks: Sequence[Summary | None]) -> Facts:
    facts = [
        (it.admitted_at, it.ended_at, digest_of(it.tenant), ENDINGS.index(it.state))
        if it and it.state in ENDINGS
        else (0, 0, 0, EXPIRED)
        for it in tasks
    ]
    return np.array(facts, _FACT)


def put_keys(change: Change, tables: TaskTables, number: int, keys: list[str]) -> None:
    change.put(tables.index_chunks, str(number), _packed(msgspec.msgpack.encode(keys)))


def put_segment(change: Change, partition: int, number: int, chunks: list[Chunk], facts: Facts, slices: Slices) -> None:
    segment = put_facts(change, partition, number, facts)
    densities = _BITS_IN[slices].sum(axis=1)
    change.put(segment.table, "chunks", _packed(msgspec.msgpack.encode(chunks)))
    change.put(segment.table, "densities", _packed(densities.astype("<u2").tobytes()))
    for slot in range(0, SLOTS, segment.slots_in_a_row):
        change.put(*segment.row_of(slot), _packed(slices[slot : slot + segment.slots_in_a_row].tobytes()))


def put_facts(change: Change, partition: int, number: int, facts: Facts) -> Segment:
    """Some of the tasks must still be stored."""
    stored = facts[facts["ending"] != EXPIRED]
    admissions, ends = stored["admitted_at"].tolist(), stored["ended_at"].tolist()
    counts = tuple(np.bincount(stored["ending"], minlength=len(ENDINGS)).tolist())
    segment = Segment(partition, number, len(facts), min(admissions), max(admissions), min(ends), max(ends), counts)
    change.put(partition_tables(partition).index_catalogue, str(number), msgspec.msgpack.encode(segment))
    # The first bytes of all tasks come first, and so on, since neighbours then differ little and compress well.
    change.put(segment.table, "facts", _packed(facts.view(np.uint8).reshape(len(facts), -1).T.tobytes()))
    return segment


def remove_segment(change: Change, segment: Segment) -> None:
    change.drop(segment.table).delete(partition_tables(segment.partition).index_catalogue, str(segment.number))


def batches(items: Sequence[T], first: int, most: int) -> Iterator[Sequence[T]]:
    """They grow, for a reader that usually needs only the first."""
    start, size = 0, first
    while start < len(items):
        yield items[start : start + size]
        start, size = start + size, min(4 * size, most)


def _packed(data: bytes) -> bytes:
    return zlib.compress(data, 1)
