"""Reading committed records from chosen offsets, with one long poll at each leader.

Invariants:
- Each followed lane belongs to exactly one poll, so it is never fetched twice at once. `_assign` cancels a poll when
  its lanes, their leader or their offsets change, and a cancelled poll's response is never applied.
- A lane is fetched only when its buffer is empty. That bounds the memory, and keeps a backlog from hiding other lanes.
  A lane is in `_unread` exactly when its buffer holds records.
- A cursor's `fetch_offset` moves in the same step that buffers the records before it, with no await between. So an
  outage or a cancelled poll neither loses nor repeats a record.
- `fetch_offset` passes a record without handing it out only if its transaction was aborted or retention removed it,
  and the latter is logged. A record that cannot be decoded is replaced by one that becomes a dead letter.
- An outage never raises from `read`. Polls retry until they are cancelled, and the caller sees no records meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.errors import OffsetOutOfRangeError

from jitney_core.bus.contract import Lane, Record
from jitney_core.bus.fair_reader import FairReader
from jitney_core.bus.kafka.batches import Damaged, skip_damaged, unpack
from jitney_core.bus.kafka.channel import BrokerAddress, Channel
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.fetching import Fetch
from jitney_core.bus.kafka.request_errors import RetriableError, name_of
from jitney_core.bus.layout import check_lanes, report_gap
from jitney_core.process.background import Background

_LANE_BYTES = 256 * 1024
_RESPONSE_BYTES = 4 * 1024 * 1024
_LONG_POLL_MILLISECONDS = 1_000
_SHORT_POLL_MILLISECONDS = 5
_TRIES_OF_A_DAMAGED_BATCH = 20


@dataclass(slots=True)
class _Cursor:
    position: int
    """Just past the last record that was handed out."""
    fetch_offset: int
    buffer: deque[Record] = field(default_factory=deque)
    damaged_fetches: int = 0


@dataclass(slots=True)
class _Poll:
    lanes: set[Lane]
    task: asyncio.Task[None]
    taken: asyncio.Event
    """Set when the caller has read, which may have emptied a buffer."""


class KafkaReader(FairReader):
    def __init__(self, cluster: Cluster, partitions: int) -> None:
        super().__init__()
        self._cluster = cluster
        self._partitions = partitions
        self._cursors: dict[Lane, _Cursor] = {}
        self._polls: dict[BrokerAddress | None, _Poll] = {}
        self._tasks = Background(log_failures=True)

    def follow(self, positions: Mapping[Lane, int]) -> None:
        check_lanes(positions, self._partitions)
        kept = {lane: cursor for lane, cursor in self._cursors.items() if cursor.position == positions.get(lane)}
        self._cursors = {lane: kept.get(lane) or _Cursor(offset, offset) for lane, offset in positions.items()}
        self._unread = {lane: None for lane in self._unread if lane in kept}
        self._assign(moved=positions.keys() - kept.keys())

    def position(self, lane: Lane) -> int:
        cursor = self._cursors[lane]
        return cursor.position if cursor.buffer else cursor.fetch_offset

    async def close(self) -> None:
        self.follow({})
        await self._tasks.close()

    def _take_from(self, lane: Lane, limit: int) -> tuple[list[Record], bool]:
        cursor = self._cursors[lane]
        records = [cursor.buffer.popleft() for _ in range(min(limit, len(cursor.buffer)))]
        cursor.position = records[-1].offset + 1
        for poll in self._polls.values():
            if lane in poll.lanes:
                poll.taken.set()
        return records, bool(cursor.buffer)

    def _assign(self, moved: set[Lane]) -> None:
        """Have one poll for each leader. A poll that is out of date is ended, so a lane is never fetched twice."""
        wanted = {leader: set(lanes) for leader, lanes in self._cluster.by_leader(self._cursors).items()}
        for leader, poll in list(self._polls.items()):
            if poll.lanes != wanted.get(leader) or poll.lanes & moved:
                self._polls.pop(leader).task.cancel()
        for leader, lanes in wanted.items():
            if leader not in self._polls:
                taken = asyncio.Event()
                work = self._poll(leader, list(lanes), taken) if leader else self._await_leaders()
                self._polls[leader] = _Poll(lanes, self._tasks.spawn(work), taken)

    async def _await_leaders(self) -> None:
        while True:
            await self._recover("a partition has no leader")

    async def _recover(self, reason: object) -> None:
        await self._cluster.recover(reason)
        self._assign(moved=set())
        await asyncio.sleep(0)  # `_assign` may have cancelled the poll that called this, which must end here.

    async def _poll(self, leader: BrokerAddress, lanes: list[Lane], taken: asyncio.Event) -> None:
        with closing(self._cluster.channel(leader)) as channel:
            while True:
                if any(lane in self._unread for lane in lanes):
                    await taken.wait()
                taken.clear()
                try:
                    await self._fetch(channel, lanes)
                except RetriableError as error:
                    await self._recover(f"{leader}: {error}")

    async def _fetch(self, channel: Channel, lanes: list[Lane]) -> None:
        if not (empty := [lane for lane in lanes if lane not in self._unread]):
            return
        # The lanes that are left out will soon be empty, and must not wait for a long poll of the others.
        wait = _LONG_POLL_MILLISECONDS if len(empty) == len(lanes) else _SHORT_POLL_MILLISECONDS
        entries = ((lane, (lane.partition, self._cursors[lane].fetch_offset, _LANE_BYTES)) for lane in empty)
        request = Fetch(wait, 1, _RESPONSE_BYTES, READ_COMMITTED, self._cluster.by_topic(entries))
        failed: dict[Lane, int] = {}
        for lane, (code, _, _, _, aborted, *_, data) in self._cluster.by_lane(await channel.ask(request)):
            if code:
                failed[lane] = code
            elif data and self._receive(lane, data, aborted):
                # A broker lets only the first lane with records pass its byte limit. Rotating the lanes brings
                # each to the front, so that a large batch is not starved.
                lanes.remove(lane)
                lanes.append(lane)
        for lane, code in failed.items():
            if code != OffsetOutOfRangeError.errno or not await self._skip_expired(lane):
                raise RetriableError(
                    f"{name_of(code)} on partition {lane.partition} of {self._cluster.names[lane.topic]}"
                )
        for lane in empty:
            if 0 < self._cursors[lane].damaged_fetches < _TRIES_OF_A_DAMAGED_BATCH:
                raise RetriableError(
                    f"a damaged batch on partition {lane.partition} of {self._cluster.names[lane.topic]}"
                )

    def _receive(self, lane: Lane, data: bytes, aborted: Any) -> bool:
        cursor = self._cursors[lane]
        topic = self._cluster.names[lane.topic]
        try:
            records, cursor.fetch_offset = unpack(lane, topic, data, aborted, cursor.fetch_offset)
            cursor.damaged_fetches = 0
        except Damaged:
            cursor.damaged_fetches += 1
            if cursor.damaged_fetches < _TRIES_OF_A_DAMAGED_BATCH:
                return False
            records, cursor.fetch_offset = skip_damaged(lane, data, cursor.fetch_offset)
        if records:
            cursor.buffer += records
            self._notice(lane)
        return bool(records)

    async def _skip_expired(self, lane: Lane) -> bool:
        cursor = self._cursors[lane]
        start = (await self._cluster.extents([lane]))[lane].start
        if cursor.fetch_offset >= start:
            return False
        report_gap(lane, self._cluster.names[lane.topic], cursor.fetch_offset, start)
        cursor.fetch_offset = start
        return True
