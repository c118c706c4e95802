"""The bus's contract, in memory, over a link that can fail. A lane keeps its order, and may overtake others."""

import asyncio
from collections import defaultdict, deque

from jitney_core.bus import Record
from jitney_core.bus.fair_reader import FairReader
from jitney_core.bus.group_member import GroupMember, range_assignment
from jitney_core.bus.layout import CLOSED, HEARTBEATS, check_records
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import settle

SESSION_SECONDS = 4.0
_RETRY_SECONDS = 0.5


class Broker:
    def __init__(self, weather, partitions):
        self.weather = weather
        self.partitions = partitions
        self.down_until = 0.0
        self.logs = defaultdict(list)
        self.readers = defaultdict(dict)
        self.marks = {}
        self.members = []
        self.watch = lambda record, process: None
        self._sharing = []

    def append(self, lane, batch, process):
        log = self.logs[lane]
        for outgoing in batch:
            log.append(Record(lane, len(log), clock.now(), outgoing.key, outgoing.value, outgoing.headers))
            self.watch(log[-1], process)
        for reader in self.readers[lane]:
            reader.tell(lane)

    def share_out(self):
        if (live := [member for member in self.members if member.in_session]) != self._sharing:
            self._sharing = live
            for index, member in enumerate(live):
                member.offer(frozenset(range_assignment(index, len(live), self.partitions)))


class MemoryBus:
    def __init__(self, broker, link):
        self.partitions = broker.partitions
        self.link = link
        self._broker = broker
        self._unsent = defaultdict(deque)
        self._closed = False

    async def publish(self, records):
        if self._closed:
            raise Unreachable(CLOSED)
        check_records(records, self.partitions)
        batches, landings = defaultdict(list), []
        for record in records:
            batches[record.lane].append(record)
        for lane, batch in batches.items():
            landings.append(self.link.loop.create_future())
            self._unsent[lane].append((batch, landings[-1]))
            if len(self._unsent[lane]) == 1:
                self.link.later(self.link.weather.delay(), self._land, lane)
        matters = any(lane.topic not in HEARTBEATS for lane in batches)
        await self.link.reach("during publish", matters)
        for landing in landings:
            await landing
        await self.link.reach("after publish", matters)

    async def extents(self, lanes):
        await asyncio.sleep(self.link.weather.delay())
        if self.link.down:
            raise Unreachable("The bus is down.")
        return {lane: range(len(self._broker.logs[lane])) for lane in lanes}

    async def check_layout(self):
        pass

    async def reader(self):
        return _Reader(self._broker, self.link)

    async def join(self, member_id):
        return _Member(self._broker, self.link)

    async def close(self):
        self._closed = True

    def _land(self, lane):
        """What a stopped process had published may have left it, or may still be in its buffer."""
        link, weather = self.link, self.link.weather
        if link.down or link.mute or (link.process.frozen and weather.chance.random() < 0.5):
            if not link.process.dead:
                link.later(max(_RETRY_SECONDS, link.up_at - link.loop.time()), self._land, lane)
            return
        calls = self._unsent.pop(lane)
        for _ in range(1 + weather.strikes("repeat")):
            self._broker.append(lane, [record for batch, _ in calls for record in batch], link.process)
        for _, landing in calls:
            settle(landing)


class _Reader(FairReader):
    def __init__(self, broker, link):
        super().__init__()
        self._broker = broker
        self._link = link
        self._positions = {}
        self._lagging = set()

    def follow(self, positions):
        for lane in self._positions:
            del self._broker.readers[lane][self]
        self._positions = dict(positions)
        self._unread.clear()
        for lane in positions:
            self._broker.readers[lane][self] = None
            self.tell(lane)

    def position(self, lane):
        return self._positions[lane]

    async def close(self):
        self.follow({})

    def tell(self, lane):
        link = self._link
        if lane in self._lagging or lane not in self._positions or link.process.dead:
            return
        silent_seconds = max(link.up_at, link.deaf_until) - link.loop.time()
        if silent_seconds > 0 or link.weather.strikes("slow"):
            self._lagging.add(lane)
            link.later(max(0, silent_seconds) + link.weather.chance.expovariate(2), self._reveal, lane)
        else:
            self._notice(lane)

    def _reveal(self, lane):
        self._lagging.discard(lane)
        self.tell(lane)

    def _take_from(self, lane, limit):
        if lane in self._lagging:
            return [], False
        log, start = self._broker.logs[lane], self._positions[lane]
        records = log[start : start + limit]
        self._positions[lane] += len(records)
        return records, self._positions[lane] < len(log)


class _Member(GroupMember):
    """One that is frozen or cut off for a session loses its share, and learns of that only when it is back."""

    def __init__(self, broker, link):
        super().__init__()
        self._broker = broker
        self._link = link
        self._heard_at = link.loop.time()
        self._offered = frozenset()
        broker.members.append(self)
        self._beat()

    @property
    def in_session(self):
        return self._link.loop.time() - self._heard_at < SESSION_SECONDS

    def offer(self, share):
        self._offered = share
        self._link.later(self._link.weather.delay(), self._deliver)

    async def mark(self, positions):
        await super().mark(positions)
        if not self._link.down:
            await self._flush_marks()

    async def leave(self):
        self._broker.members.remove(self)
        self._broker.share_out()

    def _beat(self):
        link = self._link
        if not (link.process.frozen or link.down):
            self._heard_at = link.loop.time()
        self._broker.share_out()
        if self in self._broker.members and (self.in_session or not link.process.dead):
            link.later(1.0, self._beat)

    def _deliver(self):
        if self._link.down:
            self._link.later(_RETRY_SECONDS, self._deliver)
        else:
            self._announce(self._offered)

    async def _read_marks(self):
        if self._link.down:
            raise Unreachable("The bus is down.")
        return dict(self._broker.marks)

    async def _write_marks(self, marks):
        self._broker.marks.update(marks)
