"""One reader of a topic, shared by every call that waits for something on it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from jitney_core.bus import Bus, Lane, Reader, Topic
from jitney_core.crew.mailbox import parse
from jitney_core.process.background import Background, stop_tasks
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.wire import AgentMessage

_IDLE_SECONDS = 10.0
_SLOW_SECONDS = 1.0
"""After this, a partition that has not answered is taken to have no leader, if another has answered."""
_MESSAGES_KEPT = 2_000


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
    """It reads only while it has listeners, and a little longer, since a busy crew's topics are costly to follow."""

    def __init__(self, bus: Bus, topic: Topic, background: Background) -> None:
        self._bus = bus
        self._lanes = [Lane(topic, partition) for partition in range(bus.partitions)]
        self._background = background
        self._listeners: dict[str, list[Listener]] = {}
        self._opened: asyncio.Future[Exception | None] | None = None
        self._wanted_at = 0.0

    @asynccontextmanager
    async def listening(self, subject: str) -> AsyncIterator[Listener]:
        """Hear all that is published from now on about a task's id, or in answer to a signal's id."""
        listener = Listener()
        self._listeners.setdefault(subject, []).append(listener)
        try:
            if self._opened is None:
                self._opened = asyncio.get_running_loop().create_future()
                self._background.spawn(self._run(self._opened))
            if error := await asyncio.shield(self._opened):
                raise error
            yield listener
        finally:
            self._wanted_at = asyncio.get_running_loop().time()
            self._listeners[subject].remove(listener)
            if not self._listeners[subject]:
                del self._listeners[subject]

    async def _run(self, opened: asyncio.Future[Exception | None]) -> None:
        try:
            extents = await self._reachable_extents()
            reader = await self._bus.reader()
        except Exception as error:  # It is for those who wait now. The next listener tries again.
            self._opened = None
            opened.set_result(error)
            return
        late = [self._background.spawn(self._join_late(lane)) for lane in self._lanes if lane not in extents]
        try:
            reader.follow({lane: offsets.stop for lane, offsets in extents.items()})
            opened.set_result(None)
            await self._deliver(reader)
        finally:
            self._opened = None
            await stop_tasks(*late)
            await reader.close()

    async def _reachable_extents(self) -> dict[Lane, range]:
        """A broker that is down takes only its own partitions with it. It raises if no partition answers."""
        asks = [asyncio.create_task(self._bus.extents(self._lanes))]
        try:
            await asyncio.wait(asks, timeout=_SLOW_SECONDS)
            if not asks[0].done():
                asks += [asyncio.create_task(self._bus.extents([lane])) for lane in self._lanes]
                await asyncio.wait(asks, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait(asks, timeout=_SLOW_SECONDS)
            answers = [ask.result() for ask in asks if ask.done() and not ask.exception()]
            return {lane: kept for answer in answers[::-1] for lane, kept in answer.items()} or await asks[0]
        finally:
            await stop_tasks(*asks)

    async def _join_late(self, lane: Lane) -> None:
        """What was published before this has its first answer is missed, and callers find it in the store."""
        extents = await retry_until_reachable(partial(self._bus.extents, [lane]))
        reader = await self._bus.reader()
        try:
            reader.follow({lane: extents[lane].stop})
            while True:
                await self._pass_on(reader)
        finally:
            await reader.close()

    async def _deliver(self, reader: Reader) -> None:
        while self._listeners or asyncio.get_running_loop().time() - self._wanted_at < _IDLE_SECONDS:
            await self._pass_on(reader)

    async def _pass_on(self, reader: Reader) -> None:
        for record in await reader.read(1_000, _IDLE_SECONDS):
            if self._listeners:
                message = parse(record)
                subject = message.signal_answer.signal_id if message.HasField("signal_answer") else message.task_id
                for listener in self._listeners.get(subject, ()):
                    listener.put(message)
