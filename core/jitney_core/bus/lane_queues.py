"""Publishing for a loop that serves many lanes, and so must not wait for one whose broker cannot be reached."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog

from jitney_core.bus.contract import Bus, Lane, Outgoing
from jitney_core.errors import InputError, Unreachable
from jitney_core.process.background import Background

_log = structlog.get_logger()


class LaneQueues:
    """Each lane's records go out in order. Nobody hears whether they arrived, so they must be safe to lose."""

    def __init__(self, bus: Bus, background: Background, on_idle: Callable[[], None] = lambda: None) -> None:
        """`on_idle` is called whenever a lane has sent all that it had."""
        self._bus = bus
        self._background = background
        self._on_idle = on_idle
        self._queues: dict[Lane, list[Outgoing]] = {}

    def is_busy(self, lane: Lane) -> bool:
        """A queue has no bound, so a caller with much to say holds it back meanwhile."""
        return lane in self._queues

    def send(self, records: Iterable[Outgoing]) -> None:
        for record in records:
            if record.lane not in self._queues:
                self._queues[record.lane] = []
                self._background.spawn(self._flush(record.lane))
            self._queues[record.lane].append(record)

    async def _flush(self, lane: Lane) -> None:
        while records := self._queues[lane]:
            self._queues[lane] = []
            try:
                with suppress(Unreachable):  # The bus has been closed.
                    await self._bus.publish(records)
            except InputError as error:
                _log.warning("records were not sent", topic=lane.topic, reason=str(error))
        del self._queues[lane]
        self._on_idle()
