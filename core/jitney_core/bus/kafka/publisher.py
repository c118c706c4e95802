"""Publishing: each broker has one request in flight, which carries whatever gathered during the last.

A lane with records is in exactly one place: ready for its leader, in flight, or held after a failure. Its records leave
the queue only when they are acknowledged. So a retry may repeat records but cannot reorder them, and a lane without a
leader holds up no other.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from jitney_core.bus.contract import Lane, Outgoing
from jitney_core.bus.kafka.batches import compress
from jitney_core.bus.kafka.channel import REQUEST_SECONDS, BrokerAddress, Channel
from jitney_core.bus.kafka.cluster import Cluster
from jitney_core.bus.kafka.request_errors import RetriableError, name_of
from jitney_core.bus.layout import CLOSED, LARGEST_RECORD_BYTES
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process import clock
from jitney_core.process.background import Background, settle

_ALL_REPLICAS = -1
_REPLICATION_MILLISECONDS = int(REQUEST_SECONDS * 750)
_REQUEST_BYTES = 4 * LARGEST_RECORD_BYTES
_TOO_LARGE = {errors.MessageSizeTooLargeError.errno, errors.RecordListTooLargeError.errno}
_INVALID_RECORD = 87
_NO_COMPRESSION = {errors.UnsupportedForMessageFormatError.errno, 76}
"""Azure Event Hubs answers a codec that it lacks with the first. The second is Kafka's UNSUPPORTED_COMPRESSION_TYPE."""
_REFUSALS = {
    *_TOO_LARGE,
    _INVALID_RECORD,
    errors.TopicAuthorizationFailedError.errno,
    errors.InvalidTimestampError.errno,
}


@dataclass(slots=True)
class _Call:
    unconfirmed: int
    done: asyncio.Future[None]


@dataclass(slots=True)
class _Leader:
    channel: Channel
    ready: deque[Lane] = field(default_factory=deque)
    wanted: asyncio.Event = field(default_factory=asyncio.Event)


class Publisher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._queues: dict[Lane, deque[tuple[Outgoing, _Call]]] = {}
        self._leaders: dict[BrokerAddress, _Leader] = {}
        self._batch_bytes = LARGEST_RECORD_BYTES
        self._compressing = True
        self._tasks = Background(log_failures=True)
        self._closed = False

    async def publish(self, records: Sequence[Outgoing]) -> None:
        if self._closed:
            raise Unreachable(CLOSED)
        call = _Call(len(records), asyncio.get_running_loop().create_future())
        for record in records:
            if record.lane not in self._queues:
                self._queues[record.lane] = deque()
                self._route(record.lane)
            self._queues[record.lane].append((record, call))
        await call.done

    async def close(self) -> None:
        self._closed = True
        await self._tasks.close()
        for queue in self._queues.values():
            for _, call in queue:
                settle(call.done, Unreachable(CLOSED))

    def _route(self, lane: Lane) -> None:
        if not (address := self._cluster.metadata.leaders.get(lane)):
            self._tasks.spawn(self._hold(lane, f"{self._cluster.names[lane.topic]} has a partition with no leader"))
            return
        if not (leader := self._leaders.get(address)):
            leader = self._leaders[address] = _Leader(self._cluster.channel(address))
            self._tasks.spawn(self._serve(leader))
        leader.ready.append(lane)
        leader.wanted.set()

    async def _hold(self, lane: Lane, reason: object) -> None:
        await self._cluster.recover(reason)
        self._route(lane)

    async def _serve(self, leader: _Leader) -> None:
        while True:
            await leader.wanted.wait()
            leader.wanted.clear()
            while leader.ready:
                await self._send(leader)

    async def _send(self, leader: _Leader) -> None:
        batches: dict[Lane, tuple[int, bytes]] = {}
        size, now_ms, was_compressing = 0, int(clock.now() * 1000), self._compressing
        while leader.ready and size < _REQUEST_BYTES:
            lane = leader.ready.popleft()
            batches[lane] = self._batch(lane, now_ms)
            size += len(batches[lane][1])
        topics = self._cluster.by_topic((lane, (lane.partition, data)) for lane, (_, data) in batches.items())
        try:
            response = await leader.channel.ask(ProduceRequest(None, _ALL_REPLICAS, _REPLICATION_MILLISECONDS, topics))
        except RetriableError as error:
            for lane in [*batches, *leader.ready]:
                self._tasks.spawn(self._hold(lane, f"{leader.channel.address}: {error}"))
            leader.ready.clear()
            return
        for lane, (code, *_) in self._cluster.by_lane(response):
            count, data = batches[lane]
            if not code:
                self._finish(lane, count)
            elif code in _TOO_LARGE and count > 1:  # This cluster's limit is below Kafka's default.
                self._batch_bytes = len(data) // 2
                self._route(lane)
            elif code in _NO_COMPRESSION and was_compressing:
                self._compressing = False
                self._route(lane)
            elif code in _REFUSALS:
                self._finish(lane, count, self._refusal(lane, code, len(data)))
            else:
                self._tasks.spawn(self._hold(lane, f"{self._cluster.names[lane.topic]}: {name_of(code)}"))

    def _batch(self, lane: Lane, now_ms: int) -> tuple[int, bytes]:
        """The oldest records of the lane that fit a batch, and at least one."""
        builder = DefaultRecordBatchBuilder(
            magic=2,
            compression_type=0,
            is_transactional=0,
            producer_id=-1,
            producer_epoch=-1,
            base_sequence=-1,
            batch_size=self._batch_bytes,
        )
        count = 0
        for record, _ in self._queues[lane]:
            if builder.append(count, now_ms, record.key, record.value, list(record.headers)) is None:
                break
            count += 1
        batch = bytes(builder.build())
        return count, compress(batch, lane.topic) if self._compressing else batch

    def _finish(self, lane: Lane, count: int, error: Exception | None = None) -> None:
        queue = self._queues[lane]
        for _ in range(count):
            _, call = queue.popleft()
            call.unconfirmed -= 1
            if error or not call.unconfirmed:
                settle(call.done, error)
        if queue:
            self._route(lane)
        else:
            del self._queues[lane]

    def _refusal(self, lane: Lane, code: int, size: int) -> SettingsError:
        return SettingsError(
            f"Kafka at {self._cluster.where} refused {size:,} bytes for {self._cluster.names[lane.topic]}: "
            f"{name_of(code)}. Check the topic's configuration and access rules."
        )
