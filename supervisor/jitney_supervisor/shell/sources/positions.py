"""How far a source has read. Positions live in the store, as Kafka forgets those of a group that has been away.

No position moves back over events that were read, or passed over at the start: they would be acted on again. A topic
that was made again has another id, and may have been filled with a copy of the old one. Its offsets mean nothing, so
reading goes on with the first event that is later than those read.

The row `begun` holds the topic's id, where that is known. Each partition has a row with its offset, and may have one
with a `_Note`.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import structlog

from jitney_core.bus import Lane
from jitney_core.bus.kafka.cluster import Position
from jitney_core.bus.kafka.foreign import ForeignTopic, Shape
from jitney_core.bus.kafka.metadata import NO_EPOCH
from jitney_core.errors import JitneyError
from jitney_core.process import clock
from jitney_core.settings.sources import SourceSettings
from jitney_core.store import Change, Store, Table

_BEGUN = "begun"
_NOTE = "note:"


class _Note(NamedTuple):
    offset: int
    """The epoch holds for this offset alone. A supervisor of an earlier release moves offsets, and writes no notes."""
    epoch: int
    read_until: float
    """The time of the latest event that was read or passed over."""

    @classmethod
    def decode(cls, row: bytes) -> Self:
        offset, epoch, read_until = row.split()
        return cls(int(offset), int(epoch), float(read_until))


class Positions:
    def __init__(self, name: str, source: SourceSettings, topic: ForeignTopic, store: Store) -> None:
        self._table = Table(f"source-{name}", f"positions:{source.topic}")
        self._skips_history = source.start == "latest"
        self._topic = topic
        self._store = store
        self._topic_id = b""
        self._read_until: dict[Lane, float] = {}
        self._log = structlog.get_logger().bind(source=name, topic=source.topic)

    async def begin(self, shape: Shape) -> None:
        """Fix the starting point in this topic, once for all supervisors."""
        (rows,) = await self._store.rows([self._table])
        begun, lanes = rows.get(_BEGUN), self._topic.lanes(range(shape.partitions))
        self._topic_id = shape.id or begun or b""
        if begun == self._topic_id:
            return
        change = Change(self._table.shard).expect(self._table, _BEGUN, begun)
        if begun is None:
            self._read_until = dict.fromkeys(lanes, self._first_time())
            self._put(change, await (self._topic.ends if self._skips_history else self._topic.starts)(lanes))
        elif begun:
            times = {key: _Note.decode(row).read_until for key, row in rows.items() if key.startswith(_NOTE)}
            latest = max(times.values(), default=self._first_time())
            self._read_until = {lane: times.get(f"{_NOTE}{lane.partition}", latest) for lane in lanes}
            self._put(change.drop(self._table), await self._topic.first_after(self._read_until))
        if await self._store.commit(change.put(self._table, _BEGUN, self._topic_id)) == [True] and begun:
            self._log.error("A source's topic was made again. Only events later than those already read will be read.")

    async def load(self, lanes: list[Lane]) -> dict[Lane, Position]:
        """A partition that came after the beginning is read from its start."""
        (rows,) = await self._store.rows([self._table])
        positions = await self._topic.starts([lane for lane in lanes if str(lane.partition) not in rows])
        for lane in lanes:
            row = rows.get(f"{_NOTE}{lane.partition}")
            note = _Note.decode(row) if row else _Note(-1, NO_EPOCH, self._first_time())
            self._read_until[lane] = note.read_until
            if lane not in positions:
                offset = int(rows[str(lane.partition)])
                positions[lane] = Position(offset, note.epoch if note.offset == offset else NO_EPOCH)
        await self.save(positions)
        return positions

    def note_event(self, lane: Lane, at: float) -> None:
        """An event that is dated in the future counts as of now, or it would hide all that came until then."""
        self._read_until[lane] = max(self._read_until[lane], min(at, clock.now()))

    async def save(self, positions: Mapping[Lane, Position]) -> None:
        change = Change(self._table.shard).expect(self._table, _BEGUN, self._topic_id)
        self._put(change, positions)
        if await self._store.commit(change) != [True]:
            raise JitneyError("The stored positions no longer belong to the topic that was being read.")

    def _first_time(self) -> float:
        return clock.now() if self._skips_history else 0.0

    def _put(self, change: Change, positions: Mapping[Lane, Position]) -> None:
        for lane, (offset, epoch) in positions.items():
            change.put(self._table, str(lane.partition), b"%d" % offset)
            change.put(self._table, f"{_NOTE}{lane.partition}", b"%d %d %.3f" % (offset, epoch, self._read_until[lane]))
