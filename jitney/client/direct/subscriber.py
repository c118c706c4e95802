"""A client's address on `chunks`, and its subscriptions. One reader serves every call that waits for something."""

import asyncio
import random
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from jitney_core.bus import Bus, Lane, Outgoing, Reader, Topic
from jitney_core.bus.lane_queues import LaneQueues
from jitney_core.crew.mailbox import fresh_id, parse
from jitney_core.crew.subscriptions import COPIED, LAPSE_SECONDS, RENEW_SECONDS, subscribed_by
from jitney_core.process import clock
from jitney_core.process.background import Background, stop_tasks
from jitney_core.wire import Address, AgentMessage, ServiceReply, Subscription
from jitney_core.wire.partitioning import partition_of

Subject = tuple[str, str]
"""`results` or `events` with a task's id, or `control` with a signal's."""

_LANES_TRIED = 4
_SLOW_SECONDS = 1.0
"""After this, a partition that has not answered is taken to have no leader, if another has answered."""
_MESSAGES_KEPT = 2_000
_RECORDS_AT_ONCE = 8
"""Few enough that a stream which is being read never falls behind by its limit of unread bytes."""
_IDS_IN_A_RECORD = 200
_LOOK_AGAIN = AgentMessage()
"""It tells a listener nothing, and so sends it to the store."""


class Listener:
    """The messages about one subject. If its owner falls far behind, it loses the oldest: the store has them too."""

    __slots__ = ("_messages", "_waiter")

    def __init__(self) -> None:
        self._messages: list[AgentMessage] = []
        self._waiter: asyncio.Future[None] | None = None

    async def take(self, timeout_seconds: float) -> list[AgentMessage]:
        """What has come, as soon as there is any, or nothing at the timeout."""
        if not self._messages:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(timeout_seconds, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        messages, self._messages = self._messages, []
        return messages

    def put(self, message: AgentMessage) -> None:
        self._messages.append(message)
        del self._messages[:-_MESSAGES_KEPT]
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Subscriber:
    """It has no address until it first listens, so a client that only submits reads nothing and is sent nothing."""

    def __init__(self, bus: Bus, background: Background) -> None:
        self.address = Address()
        self.on_batches: Callable[[ServiceReply], None] = lambda _: None
        """Called with what a watched worker sends."""
        self._bus = bus
        self._background = background
        self._opening: asyncio.Task[Exception | None] | None = None
        self._listeners: dict[Subject, list[Listener]] = {}
        self._asked_at: defaultdict[int, OrderedDict[Subject, float]] = defaultdict(OrderedDict)
        """For each partition, the subscriptions that its supervisor has been asked for, oldest first."""
        self._unasked: defaultdict[Lane, list[Subject]] = defaultdict(list)
        self._wanted = asyncio.Event()
        self._lanes = LaneQueues(bus, background, on_idle=self._wanted.set)

    async def open(self) -> None:
        """Calls that wait together share one try, and so one failure."""
        if not self.address.id:
            if self._opening is None or self._opening.done():
                self._opening = self._background.spawn(self._try_to_open())
            if error := await asyncio.shield(self._opening):
                raise error

    @asynccontextmanager
    async def listening(self, topic: Topic, id: str) -> AsyncIterator[Listener]:
        """Hear all that comes from now on about a subject. Nothing comes about a task without a subscription."""
        await self.open()
        listener, listeners = Listener(), self._listeners.setdefault((topic, id), [])
        listeners.append(listener)
        try:
            yield listener
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic, id]

    def subscribe(self, topic: Topic, task_id: str) -> None:
        """A listener calls this before each wait. It costs nothing while the subscription is fresh."""
        if self._renew((topic, task_id)):
            self._unasked[Lane(Topic.CONTROL, self._partition_of(task_id))].append((topic, task_id))
            self._wanted.set()

    @contextmanager
    def subscribing_with(self, request: AgentMessage) -> Iterator[None]:
        """For the block that publishes a request. If this client has waited before, it will probably wait again."""
        if self.address.id:
            request.reply_to.CopyFrom(self.address)
            for topic in subscribed_by(request.task_request):
                self._renew((topic, request.task_id))
        try:
            yield
        except BaseException:
            self._forget(request.task_id)
            raise

    def send(self, record: Outgoing) -> None:
        self._lanes.send([record])

    def _renew(self, subject: Subject) -> bool:
        """Note that a subscription is being asked for, unless it still is fresh."""
        asked_at, now = self._asked_at[self._partition_of(subject[1])], clock.monotonic()
        if subject in asked_at and now < asked_at[subject] + RENEW_SECONDS:
            return False
        asked_at[subject] = now
        asked_at.move_to_end(subject)
        while next(iter(asked_at.values())) < now - LAPSE_SECONDS:
            asked_at.popitem(last=False)
        return True

    def _forget(self, task_id: str) -> None:
        for topic in COPIED:
            self._asked_at[self._partition_of(task_id)].pop((topic, task_id), None)

    def _tell(self, subject: Subject, message: AgentMessage) -> None:
        for listener in self._listeners.get(subject, ()):
            listener.put(message)

    async def _try_to_open(self) -> Exception | None:
        try:
            lane, kept = await _quiet_lane(self._bus)
            reader = await self._bus.reader()
        except Exception as error:  # It is for those who wait now. The next listener tries again.
            return error
        reader.follow({lane: kept.stop})
        self.address = Address(id=fresh_id("reader"), partition=lane.partition)
        reader.claim(lane, self.address.id.encode())
        self._background.spawn(self._keep_reading(reader))
        self._background.spawn(self._keep_subscribing())
        return None

    async def _keep_reading(self, reader: Reader) -> None:
        keys = self.address.id.encode(), None  # A record without a key is for everyone.
        try:
            while True:
                for record in await reader.read(_RECORDS_AT_ONCE, 30):
                    if record.key in keys:
                        self._hear(parse(record))
        finally:
            await reader.close()

    def _hear(self, message: AgentMessage) -> None:
        match message.WhichOneof("content"):
            case "task_result":
                self._forget(message.task_id)
                self._tell((Topic.RESULTS, message.task_id), message)
            case "events" | "parcel":
                self._tell((Topic.EVENTS, message.task_id), message)
            case "signal_answer":
                self._tell((Topic.CONTROL, message.signal_answer.signal_id), message)
            case "service_reply":
                self.on_batches(message.service_reply)
            case "subscription":
                for task_id in message.subscription.task_ids:
                    self._tell((message.subscription.topic, task_id), _LOOK_AGAIN)
            case "subscriptions_lost":
                for subject in self._asked_at.pop(message.subscriptions_lost, ()):
                    self._tell(subject, _LOOK_AGAIN)

    async def _keep_subscribing(self) -> None:
        while await self._wanted.wait():
            self._wanted.clear()
            for lane in [it for it in self._unasked if not self._lanes.is_busy(it)]:
                self._lanes.send(self._subscriptions(lane, self._unasked.pop(lane)))

    def _subscriptions(self, lane: Lane, subjects: list[Subject]) -> Iterator[Outgoing]:
        grouped: defaultdict[str, list[str]] = defaultdict(list)
        for topic, task_id in subjects:
            grouped[topic].append(task_id)
        for topic, ids in grouped.items():
            for start in range(0, len(ids), _IDS_IN_A_RECORD):
                wanted = Subscription(topic=topic, task_ids=ids[start : start + _IDS_IN_A_RECORD])
                message = AgentMessage(reply_to=self.address, subscription=wanted)
                yield Outgoing(lane, None, message.SerializeToString())

    def _partition_of(self, task_id: str) -> int:
        return partition_of(task_id, self._bus.partitions)


async def _quiet_lane(bus: Bus) -> tuple[Lane, range]:
    """Of a few lanes, the one with the fewest recent records. A broker that is down takes only its own with it."""
    numbers = random.sample(range(bus.partitions), min(_LANES_TRIED, bus.partitions))
    asks = [asyncio.create_task(bus.extents([Lane(Topic.CHUNKS, number)])) for number in numbers]
    try:
        await asyncio.wait(asks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(asks, timeout=_SLOW_SECONDS)
        answers = [it for ask in asks if ask.done() and not ask.exception() for it in ask.result().items()]
        return min(answers or (await asks[0]).items(), key=lambda it: len(it[1]))
    finally:
        await stop_tasks(*asks)
