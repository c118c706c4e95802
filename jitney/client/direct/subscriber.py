"""One reader of a topic, shared by every call that waits for something on it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from jitney_core.bus import Bus, Lane, Reader, Topic
from jitney_core.crew.mailbox import parse
from jitney_core.process.background import Background
from jitney_core.wire import AgentMessage

_IDLE_SECONDS = 10.0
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
            extents = await self._bus.extents(self._lanes)
            reader = await self._bus.reader()
        except Exception as error:  # It is for those who wait now. The next listener tries again.
            self._opened = None
            opened.set_result(error)
            return
        try:
            reader.follow({lane: offsets.stop for lane, offsets in extents.items()})
            opened.set_result(None)
            await self._deliver(reader)
        finally:
            self._opened = None
            await reader.close()

    async def _deliver(self, reader: Reader) -> None:
        while self._listeners or asyncio.get_running_loop().time() - self._wanted_at < _IDLE_SECONDS:
            for record in await reader.read(1_000, _IDLE_SECONDS):
                if self._listeners:
                    message = parse(record)
                    subject = message.signal_answer.signal_id if message.HasField("signal_answer") else message.task_id
                    for listener in self._listeners.get(subject, ()):
                        listener.put(message)
