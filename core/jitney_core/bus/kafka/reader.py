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
- Before a lane is fetched from a new leader, that leader is asked whether its log still reaches `fetch_offset`. The
  offset moves back only to where records were lost, or to the start of a topic with a new id, so none is read twice.
- A lane that fails rests for a while, and the other lanes of its poll go on.
- An outage never raises from `read`. Polls retry until they are cancelled, and the caller sees no records meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Set
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import structlog
from aiokafka.errors import CorruptRecordException, OffsetOutOfRangeError

from jitney_core.bus.contract import SUPERVISED, Lane, LaneRewritten, Record
from jitney_core.bus.fair_reader import FairReader
from jitney_core.bus.kafka.batches import Damaged, skip_damaged, unpack
from jitney_core.bus.kafka.channel import BrokerAddress, Channel
from jitney_core.bus.kafka.cluster import Cluster, Position
from jitney_core.bus.kafka.fetching import Fetch
from jitney_core.bus.kafka.metadata import NO_EPOCH
from jitney_core.bus.kafka.pace import Pace
from jitney_core.bus.kafka.request_errors import RetriableError, check
from jitney_core.bus.layout import HEARTBEATS, check_lanes, report_gap
from jitney_core.process.background import Background

_LANE_BYTES = 256 * 1024
_RESPONSE_BYTES = 4 * 1024 * 1024
_LONG_POLL_MILLISECONDS = 1_000
_SHORT_POLL_MILLISECONDS = 5
_RESTING_POLL_MILLISECONDS = 100
_TRIES_OF_A_DAMAGED_BATCH = 6
_HEAD_START_SECONDS = 0.001
"""The caller acts on what it has just read before this process and the broker spend time on the next fetch."""


@dataclass(slots=True)
class _Cursor:
    position: int
    """Just past the last record that was handed out."""
    fetch_offset: int
    topic_id: bytes | None
    epoch: int = NO_EPOCH
    """Of the latest leader whose log is known to reach `fetch_offset`."""
    buffer: deque[Record] = field(default_factory=deque)
    damaged_fetches: int = 0
    resting: bool = False
    stopped_by: LaneRewritten | None = None


@dataclass(slots=True)
class _Poll:
    lanes: set[Lane]
    task: asyncio.Task[None]
    taken: asyncio.Event
    """Set when a lane may be fetched again: the caller has read from its buffer, or its rest is over."""


class KafkaReader(FairReader):
    def __init__(self, cluster: Cluster, partitions: int, heartbeat_pace: Pace | None = None) -> None:
        super().__init__()
        self._cluster = cluster
        self._partitions = partitions
        self._heartbeat_pace = heartbeat_pace
        self._cursors: dict[Lane, _Cursor] = {}
        self._polls: dict[BrokerAddress | None, _Poll] = {}
        self._tasks = Background(log_failures=True)

    def follow(self, positions: Mapping[Lane, int]) -> None:
        check_lanes(positions, self._partitions)
        kept = {lane: cursor for lane, cursor in self._cursors.items() if cursor.position == positions.get(lane)}
        ids = self._cluster.metadata.ids
        self._cursors = {lane: kept.get(lane) or _Cursor(at, at, ids.get(lane.topic)) for lane, at in positions.items()}
        self._unread = {lane: None for lane in self._unread if lane in kept}
        self._assign(moved=positions.keys() - kept.keys())
        self._cluster.observers.add(self._assign)

    def position(self, lane: Lane) -> int:
        cursor = self._cursors[lane]
        return cursor.position if cursor.buffer else cursor.fetch_offset

    def raise_if_stopped(self) -> None:
        for cursor in self._cursors.values():
            if cursor.stopped_by:
                raise cursor.stopped_by

    async def close(self) -> None:
        self.follow({})
        self._cluster.observers.discard(self._assign)
        await self._tasks.close()

    def _take_from(self, lane: Lane, limit: int) -> tuple[list[Record], bool]:
        cursor = self._cursors[lane]
        records = [cursor.buffer.popleft() for _ in range(min(limit, len(cursor.buffer)))]
        cursor.position = records[-1].offset + 1
        self._wake_poll(lane)
        return records, bool(cursor.buffer)

    def _wake_poll(self, lane: Lane) -> None:
        for poll in self._polls.values():
            if lane in poll.lanes:
                poll.taken.set()

    def _assign(self, moved: Set[Lane] = frozenset()) -> None:
        """Have one poll for each leader. A poll that is out of date is ended, so a lane is never fetched twice."""
        followed = [lane for lane, cursor in self._cursors.items() if not cursor.stopped_by]
        wanted = {leader: set(lanes) for leader, lanes in self._cluster.by_leader(followed).items()}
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
            await self._cluster.recover("a partition has no leader")

    async def _poll(self, leader: BrokerAddress, lanes: list[Lane], taken: asyncio.Event) -> None:
        pace = self._heartbeat_pace if all(lane.topic in HEARTBEATS for lane in lanes) else None
        with closing(self._cluster.channel(leader)) as channel:
            while True:
                if any(lane in self._unread for lane in lanes) or all(self._cursors[lane].resting for lane in lanes):
                    await taken.wait()
                    await asyncio.sleep(_HEAD_START_SECONDS)
                taken.clear()
                try:
                    fetched_bytes = await self._fetch(channel, lanes)
                    if pace and fetched_bytes and (seconds := pace.pause_after(fetched_bytes)):
                        await asyncio.sleep(seconds)
                except RetriableError as error:
                    await self._cluster.recover(f"{leader}: {error}")

    async def _fetch(self, channel: Channel, lanes: list[Lane]) -> int:
        """Returns the bytes that came."""
        empty = [lane for lane in lanes if lane not in self._unread]
        if not (epochs := {lane: epoch for lane in empty if (epoch := self._epoch_to_fetch(lane)) is not None}):
            return 0
        # The lanes that are left out will soon be ready, and must not wait for a long poll of the others.
        wait = _LONG_POLL_MILLISECONDS if len(epochs) == len(lanes) else _RESTING_POLL_MILLISECONDS
        entries = (
            (lane, (lane.partition, epoch, self._cursors[lane].fetch_offset, -1, _LANE_BYTES))
            for lane, epoch in epochs.items()
        )
        request = Fetch(
            wait if len(empty) == len(lanes) else _SHORT_POLL_MILLISECONDS,
            _RESPONSE_BYTES,
            self._cluster.by_topic(entries),
        )
        fetched_bytes = 0
        for lane, (code, _, _, _, aborted, *_, data) in self._cluster.by_lane(await channel.ask(request)):
            fetched_bytes += len(data or b"")
            if code:
                self._rest(lane, self._meet_error, code)
            elif data and not self._is_recreated(lane) and self._receive(lane, data, aborted, epochs[lane]):
                # A broker lets only the first lane with records pass its byte limit. Rotating the lanes brings
                # each to the front, so that a large batch is not starved.
                lanes.remove(lane)
                lanes.append(lane)
        return fetched_bytes

    def _epoch_to_fetch(self, lane: Lane) -> int | None:
        """None while the lane rests, which it begins to do here if its position has to be checked first."""
        cursor, epoch = self._cursors[lane], self._cluster.epoch_of(lane)
        if not cursor.resting and (cursor.epoch not in (NO_EPOCH, epoch) or self._is_recreated(lane)):
            self._rest(lane, self._validate)
        return None if cursor.resting else epoch

    def _is_recreated(self, lane: Lane) -> bool:
        return self._cursors[lane].topic_id not in (None, self._cluster.metadata.ids.get(lane.topic))

    def _receive(self, lane: Lane, data: bytes, aborted: Any, epoch: int) -> bool:
        cursor = self._cursors[lane]
        topic = self._cluster.names[lane.topic]
        try:
            records, cursor.fetch_offset = unpack(lane, topic, data, aborted, cursor.fetch_offset)
            cursor.damaged_fetches = 0
        except Damaged:
            cursor.damaged_fetches += 1
            if cursor.damaged_fetches < _TRIES_OF_A_DAMAGED_BATCH:
                self._rest(lane, self._meet_error, CorruptRecordException.errno)
                return False
            records, cursor.fetch_offset = skip_damaged(lane, data, cursor.fetch_offset)
        cursor.epoch = epoch
        if records:
            cursor.buffer += records
            self._notice(lane)
        return bool(records)

    def _rest(self, lane: Lane, remedy: Callable[..., Awaitable[None]], *arguments: object) -> None:
        """Leave the lane out of its poll until the remedy has worked, or has failed and a pause has passed."""
        cursor = self._cursors[lane]

        async def rest() -> None:
            try:
                await remedy(lane, cursor, *arguments)
            except RetriableError as error:
                await self._cluster.recover(f"{self._cluster.describe(lane)}: {error}")
            cursor.resting = bool(cursor.stopped_by)
            self._wake_poll(lane)

        cursor.resting = True
        self._tasks.spawn(rest())

    async def _validate(self, lane: Lane, cursor: _Cursor) -> None:
        if cursor.topic_id not in (None, topic_id := self._cluster.metadata.ids.get(lane.topic)):
            if self._may_leave(lane, cursor, "belongs to a topic that was made again", recreated=True):
                cursor.topic_id, cursor.epoch = topic_id, NO_EPOCH
                cursor.position = cursor.fetch_offset = 0
        elif cursor.epoch != NO_EPOCH:
            self._cut_back(
                lane, cursor, await self._cluster.surviving(lane, Position(cursor.fetch_offset, cursor.epoch))
            )

    async def _meet_error(self, lane: Lane, cursor: _Cursor, code: int) -> None:
        if code != OffsetOutOfRangeError.errno:
            check(code)
        # The answer may have come from a former leader, or from another topic of the same name.
        await self._cluster.refresh()
        offset = cursor.fetch_offset
        await self._validate(lane, cursor)
        if cursor.stopped_by or cursor.fetch_offset != offset:
            return
        kept = (await self._cluster.extents([lane]))[lane]
        if offset < kept.start:
            report_gap(lane, self._cluster.names[lane.topic], offset, kept.start)
            cursor.fetch_offset, cursor.epoch = kept.start, NO_EPOCH
        elif offset > kept.stop:
            self._cut_back(lane, cursor, Position(kept.stop))
        else:
            check(code)

    def _cut_back(self, lane: Lane, cursor: _Cursor, end: Position) -> None:
        if end.offset < cursor.fetch_offset:
            evidence = f"was read to offset {cursor.fetch_offset}, and has lost its records from {end.offset} on"
            if not self._may_leave(lane, cursor, evidence, recreated=False):
                return
            cursor.position = cursor.fetch_offset = end.offset
        cursor.epoch = end.epoch

    def _may_leave(self, lane: Lane, cursor: _Cursor, evidence: str, *, recreated: bool) -> bool:
        """Whether reading goes on from another offset. If not, the lane is stopped."""
        if self._stops(lane, cursor.fetch_offset, recreated=recreated):
            cursor.stopped_by = LaneRewritten(lane, evidence)
            self._assign()
            return False
        structlog.get_logger().error(
            "Kafka has lost records. Reading goes on with those that were written since.",
            reason=f"{self._cluster.describe(lane)} {evidence}",
        )
        return True

    def _stops(self, lane: Lane, offset: int, *, recreated: bool) -> bool:
        return lane.topic in SUPERVISED and offset > 0
