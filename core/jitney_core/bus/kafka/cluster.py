"""Which broker leads each lane, and finding that out again after a failure."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, TypeVar
from weakref import WeakSet

import structlog
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from jitney_core.bus.contract import Lane, Topic
from jitney_core.bus.kafka.access import Access
from jitney_core.bus.kafka.channel import REQUEST_SECONDS, BrokerAddress, Channel, addresses_in
from jitney_core.bus.kafka.request_errors import AuthenticationError, RetriableError, check
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.settings.operations import KafkaSettings

T = TypeVar("T")

_CLIENT_ID = "jitney"
_RETRY_FOR_SECONDS = 6
_FIRST_CONTACT_SECONDS = 4
"""Shorter, as a cluster that has never answered is probably a wrong setting, and a person is waiting to be told."""
_BACKOFF_SECONDS = 0.1
_HEAD_START_SECONDS = 0.05
_REFRESH_SECONDS = 2
_OVERDUE_SECONDS = 2
_REMIND_SECONDS = 30


class Cluster:
    def __init__(
        self, url: str, namespace: str, kafka: KafkaSettings | None = None, names: Mapping[Topic, str] | None = None
    ) -> None:
        """`names` puts other topics in the place of the namespace's."""
        self._access = Access(kafka or KafkaSettings())
        self._seeds = addresses_in(url)
        self.where = ", ".join(map(str, self._seeds))
        self.names = names or {topic: f"{namespace}.{topic}" for topic in Topic}
        self._topics = {name: topic for topic, name in self.names.items()}
        self.brokers: list[BrokerAddress] = []
        self.leaders: dict[Lane, BrokerAddress] = {}
        self._channels: WeakSet[Channel] = WeakSet()
        self._shared: dict[BrokerAddress, Channel] = {}
        self._recovery: asyncio.Task[None] | None = None
        self._last_failure = self._warn_at = float("-inf")
        self._watcher = asyncio.create_task(self._watch())

    def channel(
        self, address: BrokerAddress, client_id: str = _CLIENT_ID, timeout_seconds: float = REQUEST_SECONDS
    ) -> Channel:
        channel = Channel(address, self._access, client_id, timeout_seconds)
        self._channels.add(channel)
        return channel

    def by_topic(self, entries: Iterable[tuple[Lane, T]]) -> list[tuple[str, list[T]]]:
        """Nest entries as requests want them."""
        topics: dict[str, list[T]] = defaultdict(list)
        for lane, entry in entries:
            topics[self.names[lane.topic]].append(entry)
        return list(topics.items())

    def by_lane(self, response: Any) -> Iterator[tuple[Lane, Any]]:
        """Each partition's entry in a response, less its number."""
        for name, partitions in response.topics:
            for entry in partitions:
                yield Lane(self._topics[name], entry[0]), entry[1:]

    def by_leader(self, lanes: Iterable[Lane]) -> dict[BrokerAddress | None, list[Lane]]:
        leaders: dict[BrokerAddress | None, list[Lane]] = {}
        for lane in lanes:
            leaders.setdefault(self.leaders.get(lane), []).append(lane)
        return leaders

    async def ask_any(self, request: Any) -> Any:
        """The first answer of several brokers, so that a frozen one costs next to nothing."""

        async def ask(address: BrokerAddress, place: int) -> Any:
            await asyncio.sleep(place * _HEAD_START_SECONDS)
            with closing(Channel(address, self._access, _CLIENT_ID, REQUEST_SECONDS)) as channel:
                return await channel.ask(request)

        addresses = list({*self._seeds, *self.brokers})
        random.shuffle(addresses)
        attempts = [asyncio.create_task(ask(address, place)) for place, address in enumerate(addresses)]
        try:
            pending = set(attempts)
            while True:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for attempt in done:
                    if not attempt.exception():
                        return attempt.result()
                if not pending:
                    return max(
                        attempts, key=lambda attempt: isinstance(attempt.exception(), AuthenticationError)
                    ).result()
        finally:
            await stop_tasks(*attempts)

    async def refresh(self) -> dict[Topic, tuple[int, int]]:
        """Learn the leaders. Returns each topic's error code and number of partitions."""
        response = await self.ask_any(MetadataRequest(list(self._topics), allow_auto_topic_creation=False))
        brokers = {node: BrokerAddress(host, port) for node, host, port, _ in response.brokers}
        if not brokers:
            raise RetriableError("the cluster is still starting")
        self.brokers = list(brokers.values())
        self.leaders = {
            Lane(self._topics[name], partition): brokers[leader]
            for _, name, _, partitions in response.topics
            for _, partition, leader, *_ in partitions
            if leader in brokers
        }
        return {self._topics[name]: (code, len(partitions)) for code, name, _, partitions in response.topics}

    async def recover(self, reason: object) -> None:
        """Pause and learn the leaders afresh, before something is tried again. Concurrent calls share the work."""
        now = time.monotonic()
        if now - self._last_failure > REQUEST_SECONDS / 2:
            self._warn_at = now + _OVERDUE_SECONDS  # A change of leader is not worth a warning.
        self._last_failure = now
        if now >= self._warn_at:
            self._warn_at = now + _REMIND_SECONDS
            structlog.get_logger().warning("Waiting for Kafka.", brokers=self.where, reason=str(reason))
        await self._back_off()

    async def retry_briefly(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Retry for a few seconds, refreshing the leaders between tries, and then raise `Unreachable`."""
        reason = "no answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(_RETRY_FOR_SECONDS if self.brokers else _FIRST_CONTACT_SECONDS):
                while True:
                    try:
                        return await operation()
                    except RetriableError as error:
                        reason = str(error)
                        if isinstance(error, AuthenticationError) and not self.brokers:
                            raise SettingsError(
                                f"Kafka at {self.where} cannot be used: {reason}. Check the settings in [kafka]."
                            ) from None
                    await self._back_off()
        raise Unreachable(
            f"Kafka at {self.where} cannot be reached: {reason}. Start it, or correct the setting 'bus' (JITNEY_BUS). "
            "TLS and SASL are set in [kafka]."
        )

    async def extents(self, lanes: Collection[Lane]) -> dict[Lane, range]:
        # Oldest first: both ends only rise, so the range cannot come out backwards.
        starts = await self._offsets(lanes, OffsetResetStrategy.EARLIEST)
        stops = await self._offsets(lanes, OffsetResetStrategy.LATEST)
        return {lane: range(starts[lane], stops[lane]) for lane in lanes}

    async def close(self) -> None:
        await stop_tasks(self._watcher, *filter(None, [self._recovery]))
        for channel in self._channels:
            channel.close()

    async def _offsets(self, lanes: Collection[Lane], end: int) -> dict[Lane, int]:
        offsets = {}
        for leader, led in self.by_leader(set(lanes)).items():
            if leader is None:
                raise RetriableError(f"partition {led[0].partition} of {self.names[led[0].topic]} has no leader")
            if leader not in self._shared:
                self._shared[leader] = self.channel(leader)
            request = OffsetRequest(-1, 0, self.by_topic((lane, (lane.partition, end)) for lane in led))
            try:
                response = await self._shared[leader].ask(request)
            except RetriableError as error:
                raise RetriableError(f"{error} (the broker that calls itself {leader})") from None
            for lane, (code, _, offset, *_) in self.by_lane(response):
                check(code)
                offsets[lane] = offset
        return offsets

    async def _back_off(self) -> None:
        if not self._recovery or self._recovery.done():
            self._recovery = asyncio.create_task(self._pause_and_refresh())
        await asyncio.wait([self._recovery])

    async def _pause_and_refresh(self) -> None:
        await asyncio.sleep(_BACKOFF_SECONDS)
        with suppress(RetriableError, TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                await self.refresh()

    async def _watch(self) -> None:
        """Give up on a frozen broker as soon as the cluster has, long before a request to it would time out."""
        while True:
            await asyncio.sleep(_OVERDUE_SECONDS / 2)
            cutoff = time.monotonic() - _OVERDUE_SECONDS
            if overdue := [channel for channel in self._channels if (channel.waiting_since or cutoff) < cutoff]:
                await self._back_off()
                for channel in overdue:
                    if channel.address not in self.brokers:
                        channel.close()
