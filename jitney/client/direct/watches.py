"""A client's watches on workers."""

import asyncio
import uuid
from collections import deque
from collections.abc import Callable

import msgspec

from jitney.client.direct.subscriber import Subscriber
from jitney_core.bus import Bus
from jitney_core.crew.mailbox import who_is_present
from jitney_core.crew.watching import LAPSED, Batch, Piece, Watch, batches_in, watch_record
from jitney_core.process import clock
from jitney_core.wire import Address, ServiceReply

_UNREAD_BYTES = 8 * 1024 * 1024
_BATCH_BYTES = 256

_decode_pieces = msgspec.json.Decoder(list[Piece]).decode


class Watches:
    """A watch is made only once its task's events are coming, so the subscriber has its address by then."""

    def __init__(self, bus: Bus, subscriber: Subscriber) -> None:
        self.by_id: dict[str, WorkerWatch] = {}
        self._bus = bus
        self._subscriber = subscriber
        self._looking = asyncio.Lock()
        self._present: tuple[float, set[str]] = 0.0, set()
        subscriber.on_batches = self._hear

    def send(self, worker: Address, watch: Watch) -> None:
        self._subscriber.send(watch_record(worker, self._subscriber.address, watch))

    async def present_since(self, since: float) -> set[str]:
        """The ids of the live processes, as seen after that time. Streams that ask together share one look."""
        async with self._looking:
            if self._present[0] < since:
                self._present = clock.monotonic(), {it.address.id for it in await who_is_present(self._bus)}
            return self._present[1]

    def _hear(self, reply: ServiceReply) -> None:
        for batch in batches_in(reply):
            if watch := self.by_id.get(batch.watch):
                watch.put(batch)


class WorkerWatch:
    """One stream's watch on one worker. It is `broken` once a batch is missing, and must then be replaced."""

    def __init__(self, watches: Watches, worker: Address, task_id: str, tenant: str, wake: Callable[[], None]) -> None:
        self.worker = worker
        self.broken = False
        self._watches = watches
        self._wake = wake
        self._watch = Watch(uuid.uuid4().hex[:16], task_id, tenant, serial=0)
        self._answered = 0
        self._expected = 0
        self._unread: deque[bytes] = deque()
        self._unread_bytes = 0
        watches.by_id[self._watch.id] = self
        self.ask()

    @property
    def is_answered(self) -> bool:
        """Whether all has come that the worker had at the last `ask`."""
        return self._answered >= self._watch.serial

    def ask(self) -> None:
        self._watch.serial += 1
        self._watches.send(self.worker, self._watch)

    def put(self, batch: Batch) -> None:
        if self.broken or LAPSED < batch.number < self._expected:
            return
        self._unread_bytes += len(batch.pieces) + _BATCH_BYTES
        # A reader that is too slow loses its place, rather than hold up the others or fill this process's memory.
        self.broken = batch.number != self._expected or self._unread_bytes > _UNREAD_BYTES
        if not self.broken:
            self._unread.append(bytes(batch.pieces))
            self._expected, self._answered = self._expected + 1, max(self._answered, batch.serial)
        self._wake()

    def take(self) -> list[Piece]:
        pieces = [piece for encoded in self._unread for piece in _decode_pieces(encoded)]
        self._unread.clear()
        self._unread_bytes = 0
        return pieces

    def close(self) -> None:
        del self._watches.by_id[self._watch.id]
        self._watch.stop = True
        self._watches.send(self.worker, self._watch)
