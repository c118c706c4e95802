"""The format of the file, and every statement that is run on it.

A row of `batches` holds consecutive records of one lane. Its id is the lane's number followed by the offset of its last
record, so a lane is a range of one B-tree and needs no index. `lanes` outlives the batches: that is why an offset is
never used twice.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import msgspec

from jitney_core.bus.contract import Lane, Outgoing, Record, Topic
from jitney_core.bus.layout import lanes_of, retention_of
from jitney_core.errors import SettingsError

FORMAT = 1

_SCHEMA = (
    "CREATE TABLE namespace (partitions INTEGER NOT NULL, retention_seconds REAL NOT NULL)",
    """CREATE TABLE lanes (
        id INTEGER PRIMARY KEY, topic TEXT NOT NULL, partition INTEGER NOT NULL,
        start INTEGER NOT NULL DEFAULT 0, stop INTEGER NOT NULL DEFAULT 0, mark INTEGER,
        revision INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE TABLE batches (id INTEGER PRIMARY KEY, at REAL NOT NULL, records BLOB NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)
_OFFSET_BITS = 48
_OFFSET_MASK = (1 << _OFFSET_BITS) - 1
_RECORDS_PER_BATCH = 64
_BATCHES_PER_SWEEP = 500
_BATCHES_PER_REWRITE = 50

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[tuple[bytes | None, bytes | None, tuple[tuple[str, bytes], ...]]]).decode


def is_made(db: sqlite3.Connection, path: Path) -> bool:
    (found,) = db.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise SettingsError(
            f"The bus at {path} has format {found}, and this version of Jitney reads only up to format {FORMAT}. "
            "Upgrade Jitney, or use another folder."
        )
    return bool(found)


def make(db: sqlite3.Connection, path: Path, partitions: int, retention_seconds: float) -> None:
    if is_made(db, path):
        return  # Another process got the lock first.
    for statement in _SCHEMA:
        db.execute(statement)
    db.execute("INSERT INTO namespace VALUES (?, ?)", (partitions, retention_seconds))
    add_lanes(db)


def missing_lanes(db: sqlite3.Connection) -> list[Lane]:
    """A file that an earlier release made lacks those of newer topics."""
    (partitions,) = db.execute("SELECT partitions FROM namespace").fetchone()
    present = set(db.execute("SELECT topic, partition FROM lanes"))
    return [lane for lane in lanes_of(partitions) if lane not in present]


def add_lanes(db: sqlite3.Connection) -> None:
    db.executemany("INSERT INTO lanes (topic, partition) VALUES (?, ?)", missing_lanes(db))


class Log:
    """One connection's view of the file. Methods that write expect to be called in a transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.partitions: int
        self.retention_seconds: float
        self.partitions, self.retention_seconds = db.execute("SELECT * FROM namespace").fetchone()
        rows = db.execute("SELECT id, topic, partition FROM lanes")
        self._lanes: dict[int, Lane] = {number: Lane(Topic(topic), partition) for number, topic, partition in rows}
        self._numbers = {lane: number for number, lane in self._lanes.items()}
        self._revision = -1

    def append(self, lanes: Mapping[Lane, Sequence[Outgoing]], now: float) -> None:
        (revision,) = self._db.execute("SELECT max(revision) + 1 FROM lanes").fetchone()
        for lane, records in lanes.items():
            number = self._numbers[lane]
            (stop,) = self._db.execute("SELECT stop FROM lanes WHERE id = ?", (number,)).fetchone()
            for first in range(0, len(records), _RECORDS_PER_BATCH):
                batch = [(each.key, each.value, each.headers) for each in records[first : first + _RECORDS_PER_BATCH]]
                stop += len(batch)
                row = (_batch_id(number, stop - 1), now, _encode(batch))
                self._db.execute("INSERT INTO batches VALUES (?, ?, ?)", row)
            self._db.execute("UPDATE lanes SET stop = ?, revision = ? WHERE id = ?", (stop, revision, number))

    def grown(self) -> dict[Lane, int]:
        """The next offset of each lane that was written since the last call. The first call gives every lane."""
        rows = self._db.execute("SELECT id, stop, revision FROM lanes WHERE revision > ?", (self._revision,)).fetchall()
        if rows:
            self._revision = max(revision for _, _, revision in rows)
        return {self._lanes[number]: stop for number, stop, _ in rows}

    def read(self, lane: Lane, offset: int, limit: int) -> list[Record]:
        number = self._numbers[lane]
        records: list[Record] = []
        bounds = (_batch_id(number, offset), _batch_id(number, _OFFSET_MASK))
        with closing(self._db.execute("SELECT * FROM batches WHERE id BETWEEN ? AND ? ORDER BY id", bounds)) as rows:
            for batch_id, at, encoded in rows:
                batch = _decode(encoded)
                first = (batch_id & _OFFSET_MASK) + 1 - len(batch)
                for index in range(max(0, offset - first), len(batch)):
                    records.append(Record(lane, first + index, at, *batch[index]))
                    if len(records) == limit:
                        return records
        return records

    def extents(self) -> dict[Lane, range]:
        rows = self._db.execute("SELECT id, start, stop FROM lanes")
        return {self._lanes[number]: range(start, stop) for number, start, stop in rows}

    def mark(self, positions: Mapping[Lane, int]) -> None:
        rows = [(offset, self._numbers[lane]) for lane, offset in positions.items()]
        self._db.executemany("UPDATE lanes SET mark = ? WHERE id = ?", rows)

    def marks(self) -> dict[Lane, int]:
        rows = self._db.execute("SELECT id, mark FROM lanes WHERE mark IS NOT NULL")
        return {self._lanes[number]: offset for number, offset in rows}

    def retain(self, retention_seconds: float) -> None:
        self._db.execute("UPDATE namespace SET retention_seconds = ?", (retention_seconds,))
        self.retention_seconds = retention_seconds

    def sweep(self, now: float) -> bool:
        """Remove some expired records, few enough to keep the transaction short. Say whether more may be left."""
        (self.retention_seconds,) = self._db.execute("SELECT retention_seconds FROM namespace").fetchone()
        allowance = _BATCHES_PER_SWEEP
        for (number,) in self._db.execute("SELECT id FROM lanes WHERE start < stop").fetchall():
            cutoff = now - retention_of(self._lanes[number].topic, self.retention_seconds)
            if expired := self._expired(number, cutoff, allowance):
                self._db.execute("DELETE FROM batches WHERE id BETWEEN ? AND ?", (expired[0], expired[-1]))
                self._db.execute("UPDATE lanes SET start = ? WHERE id = ?", ((expired[-1] & _OFFSET_MASK) + 1, number))
                allowance -= len(expired)
        return allowance == 0

    def rewrite(self, lane: Lane, offsets: range, edit: Callable[[Record], Record]) -> range:
        """Edit the first few batches that hold these offsets, and return the offsets that are left."""
        number, reached = self._numbers[lane], offsets.stop
        query = "SELECT * FROM batches WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        bounds = (_batch_id(number, offsets.start), _batch_id(number, offsets.stop - 1), _BATCHES_PER_REWRITE)
        for batch_id, at, encoded in self._db.execute(query, bounds).fetchall():
            batch, reached = _decode(encoded), (batch_id & _OFFSET_MASK) + 1
            records = (edit(Record(lane, offset, at, *it)) for offset, it in enumerate(batch, reached - len(batch)))
            if (edited := [(it.key, it.value, it.headers) for it in records]) != batch:
                self._db.execute("UPDATE batches SET records = ? WHERE id = ?", (_encode(edited), batch_id))
        return range(reached, offsets.stop)

    def _expired(self, number: int, cutoff: float, limit: int) -> list[int]:
        """Only a lane's oldest batches: if the clock was set back, removing later ones would leave a hole."""
        query = "SELECT id, at FROM batches WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
        with closing(self._db.execute(query, (_batch_id(number, 0), _batch_id(number, _OFFSET_MASK), limit))) as rows:
            return [batch_id for batch_id, _ in takewhile(lambda row: row[1] < cutoff, rows)]


def _batch_id(lane_number: int, offset: int) -> int:
    return lane_number << _OFFSET_BITS | offset
