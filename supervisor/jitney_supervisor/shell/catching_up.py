"""After a takeover or an outage, nothing starts or times out until what was waiting on the bus has been read.

Otherwise a step could start ahead of its cancel, or be timed out although its result had been published.
"""

from collections.abc import Collection
from functools import partial

import structlog

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_supervisor.shell.feed import Feed

_log = structlog.get_logger()

_STUCK_SECONDS = 5.0
"""A producer's open transaction hides all that follows it, and must not stop the crew."""


class Backlog:
    def __init__(self, bus: Bus, feed: Feed) -> None:
        self._bus = bus
        self._feed = feed
        self._rounds: list[list[Lane]] = []
        self._ends: dict[Lane, int] = {}
        self._moved_at = 0.0

    def expect(self, lanes: Collection[Lane]) -> None:
        """Signals are read twice over: the first round may forward some, which are then waiting again."""
        self._rounds = [list(lanes), [lane for lane in lanes if lane.topic is Topic.CONTROL]]
        self._ends = {}

    async def is_read(self) -> bool:
        """Asked between batches, so all that the feed has given out has been committed."""
        while True:
            self._ends = {lane: end for lane, end in self._ends.items() if not self._feed.has_passed(lane, end)}
            if self._ends and not self._is_stuck():
                return False
            if not self._rounds:
                return True
            lanes = self._rounds.pop(0)
            extents = await retry_until_reachable(partial(self._bus.extents, lanes)) if lanes else {}
            self._ends, self._moved_at = {lane: kept.stop for lane, kept in extents.items() if kept}, clock.now()

    def _is_stuck(self) -> bool:
        if any(record.lane in self._ends for record in self._feed.records):
            self._moved_at = clock.now()
        if clock.now() - self._moved_at < _STUCK_SECONDS:
            return False
        lanes = [f"{lane.topic}-{lane.partition}" for lane in self._ends]
        _log.warning("going on without reading these partitions to their end", partitions=lanes)
        self._rounds, self._ends = [], {}
        return True
