"""Which broker leads each lane, and keeping that up to date.

Leaders are learned afresh after a failure, and every few seconds besides. A former leader that has lost its controller
answers fetches with silence, and so does a topic that was made again, so no failure would show either.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import structlog
from aiokafka.protocol.offset import OffsetResetStrategy

from jitney_core.bus.contract import Lane, Topic
from jitney_core.bus.kafka.access import Access
from jitney_core.bus.kafka.channel import REQUEST_SECONDS, BrokerAddress, Channel, addresses_in
from jitney_core.bus.kafka.metadata import NO_EPOCH, DescribeTopics, Metadata, TopicState
from jitney_core.bus.kafka.offsets import EndOfEpoch, ListOffsets
from jitney_core.bus.kafka.request_errors import AuthenticationError, RetriableError, UnsupportedError, check
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.settings.operations import KafkaSettings

T = TypeVar("T")

_CLIENT_ID = "jitney"
_RETRY_FOR_SECONDS = 6
_FIRST_CONTACT_SECONDS = 4
"""Shorter, as a cluster that has never answered is probably a wrong setting, and a person is waiting to be told."""
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0
_HEAD_START_SECONDS = 0.05
_REFRESH_SECONDS = 2
_METADATA_AGE_SECONDS = 3
_BROKERS_ASKED = 3
_STRAGGLER_SECONDS = 0.25
_OVERDUE_SECONDS = 2
_REMIND_SECONDS = 30


class Position(NamedTuple):
    offset: int
    epoch: int = NO_EPOCH
    """Of a leader whose log reached this offset. A later leader can then say whether its own still does."""


def pauses() -> Iterator[float]:
    """They double up to a limit. The jitter keeps processes that failed together from coming back together."""
    seconds = _FIRST_PAUSE_SECONDS
    while True:
        yield seconds * random.uniform(0.8, 1.2)
        seconds = min(2 * seconds, _LONGEST_PAUSE_SECONDS)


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
        self.metadata = Metadata()
        self.observers: set[Callable[[], None]] = set()
        """Called when `metadata` has changed."""
        self._channels: WeakSet[Channel] = WeakSet()
        self._shared: dict[BrokerAddress, Channel] = {}
        self._inquiries: dict[BrokerAddress, asyncio.Task[RetriableError | None]] = {}
        self._ranks: dict[BrokerAddress, float] = defaultdict(random.random)
        """Each process has its own order of brokers, which spreads the requests for metadata."""
        self._recovery: asyncio.Task[None] | None = None
        self._pauses = pauses()
        self._last_failure = self._warn_at = self._asked_at = self._answered_at = self._recovered_at = float("-inf")
        self._watcher = asyncio.create_task(self._watch())

    @property
    def brokers(self) -> list[BrokerAddress]:
        """Those that the controller counts as alive."""
        return sorted(self.metadata.brokers.values(), key=self._ranks.__getitem__)

    def epoch_of(self, lane: Lane) -> int:
        return self.metadata.epochs.get(lane, NO_EPOCH)

    def describe(self, lane: Lane) -> str:
        return f"partition {lane.partition} of {self.names[lane.topic]}"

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
            leaders.setdefault(self.metadata.leaders.get(lane), []).append(lane)
        return leaders

    async def ask_any(self, request: Any) -> Any:
        """The first answer of several brokers, so that a frozen one costs next to nothing."""

        async def ask(address: BrokerAddress, place: int) -> Any:
            await asyncio.sleep(place * _HEAD_START_SECONDS)
            with closing(Channel(address, self._access, _CLIENT_ID, REQUEST_SECONDS)) as channel:
                return await channel.ask(request)

        attempts = [asyncio.create_task(ask(address, place)) for place, address in enumerate(self._addresses())]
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

    async def ask(self, address: BrokerAddress, request: Any) -> Any:
        """For a request that is answered at once, on a connection that all such requests share."""
        if address not in self._shared:
            self._shared[address] = self.channel(address)
        return await self._shared[address].ask(request)

    async def refresh(self) -> dict[Topic, TopicState]:
        """Learn the leaders from several brokers, since any one may be out of date. A frozen one is not waited for."""
        self._asked_at = time.monotonic()
        in_touch = self._asked_at - self._answered_at < 2 * _METADATA_AGE_SECONDS
        addresses = self.brokers[:_BROKERS_ASKED] if in_touch else self._addresses()
        idle = [it for it in addresses if it not in self._inquiries or self._inquiries[it].done()]
        started = {address: asyncio.create_task(self._inquire(address)) for address in idle}
        self._inquiries |= started
        pending = {self._inquiries[address] for address in addresses}
        errors: list[RetriableError] = []
        while pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            outcomes = [inquiry.result() for inquiry in done]
            if None in outcomes:
                if stragglers := pending.intersection(started.values()):
                    await asyncio.wait(stragglers, timeout=_STRAGGLER_SECONDS)
                return self.metadata.topics
            errors += filter(None, outcomes)
        raise max(errors, key=lambda error: isinstance(error, AuthenticationError))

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

    async def retry_briefly(self, operation: Callable[[], Awaitable[T]], seconds: float | None = None) -> T:
        """Retry for a few seconds, refreshing the leaders between tries, and then raise `Unreachable`."""
        reason = "no answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds or (_RETRY_FOR_SECONDS if self.brokers else _FIRST_CONTACT_SECONDS)):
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
        starts = await self.positions_at(dict.fromkeys(lanes, OffsetResetStrategy.EARLIEST))
        stops = await self.positions_at(dict.fromkeys(lanes, OffsetResetStrategy.LATEST))
        return {lane: range(starts[lane].offset, stops[lane].offset) for lane in lanes}

    async def positions_at(self, times: Mapping[Lane, int]) -> dict[Lane, Position]:
        """Each time is in milliseconds, or names an end. A lane with no record that late is left out."""
        positions = {}
        for leader, led in self.by_leader(times).items():
            if leader is None:
                raise RetriableError(f"{self.describe(led[0])} has no leader")
            epochs = {lane: self.epoch_of(lane) for lane in led}
            request = ListOffsets(self.by_topic((lane, (lane.partition, epochs[lane], times[lane])) for lane in led))
            try:
                response = await self.ask(leader, request)
            except RetriableError as error:
                raise RetriableError(f"{error} (the broker that calls itself {leader})") from None
            for lane, (code, _, offset, *_) in self.by_lane(response):
                check(code)
                if offset >= 0:
                    positions[lane] = Position(offset, epochs[lane])
        return positions

    async def surviving(self, lane: Lane, position: Position) -> Position:
        """How far the present leader's log agrees with the log in which this position was reached."""
        if not (leader := self.metadata.leaders.get(lane)):
            raise RetriableError(f"{self.describe(lane)} has no leader")
        if NO_EPOCH < (epoch := self.epoch_of(lane)) < position.epoch:
            raise RetriableError(f"{self.describe(lane)} has had a later leader than {leader}")
        request = EndOfEpoch(self.by_topic([(lane, (lane.partition, epoch, position.epoch))]))
        try:
            [(_, [(code, _, _, end)])] = (await self.ask(leader, request)).topics
        except UnsupportedError:
            return Position(position.offset, epoch)
        check(code)
        return Position(end if 0 <= end < position.offset else position.offset, epoch)

    async def close(self) -> None:
        await stop_tasks(self._watcher, *filter(None, [self._recovery]), *self._inquiries.values())
        for channel in self._channels:
            channel.close()

    def _addresses(self) -> list[BrokerAddress]:
        """The seeds come last, as one of them may be a broker that the cluster has given up."""
        return list(dict.fromkeys([*self.brokers, *sorted(self._seeds, key=self._ranks.__getitem__)]))

    async def _inquire(self, address: BrokerAddress) -> RetriableError | None:
        """The error is returned and not raised, because nobody waits for a broker that answers late."""
        try:
            answer = Metadata.parse(await self.ask(address, DescribeTopics(list(self._topics))), self._topics)
        except RetriableError as error:
            return error
        if not answer.brokers:
            return RetriableError("the cluster is still starting")
        if self.metadata.is_newer_than(answer):
            return RetriableError(f"the broker at {address} is out of date")
        self._answered_at = time.monotonic()
        if (updated := self.metadata.updated_by(answer)) != self.metadata:
            self.metadata = updated
            for observer in list(self.observers):
                observer()
        return None

    async def _back_off(self) -> None:
        if not self._recovery or self._recovery.done():
            if time.monotonic() - self._recovered_at > 2 * _LONGEST_PAUSE_SECONDS:
                self._pauses = pauses()
            self._recovery = asyncio.create_task(self._pause_and_refresh())
        await asyncio.wait([self._recovery])

    async def _pause_and_refresh(self) -> None:
        await asyncio.sleep(next(self._pauses))
        await self._try_to_refresh()
        self._recovered_at = time.monotonic()

    async def _try_to_refresh(self) -> None:
        with suppress(RetriableError, TimeoutError):
            async with asyncio.timeout(_REFRESH_SECONDS):
                await self.refresh()

    async def _watch(self) -> None:
        """Give up on a frozen broker as soon as the cluster has, long before a request to it would time out."""
        while True:
            await asyncio.sleep(_OVERDUE_SECONDS / 2)
            if not self.brokers:
                continue
            if self._overdue() or time.monotonic() - self._asked_at >= _METADATA_AGE_SECONDS:
                await self._try_to_refresh()
            for channel in self._overdue():
                if channel.address not in self.brokers:
                    channel.close()

    def _overdue(self) -> list[Channel]:
        cutoff = time.monotonic() - _OVERDUE_SECONDS
        return [channel for channel in self._channels if (channel.waiting_since or cutoff) < cutoff]
