"""Reading the messages that are addressed to one process, and the heartbeats of the others."""

import asyncio
import random
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import structlog
from google.protobuf.message import DecodeError

from jitney_core.bus import Bus, Lane, Outgoing, Reader, Record, Topic
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.process import clock
from jitney_core.wire import Address, AgentMessage, Presence

_log = structlog.get_logger()

HEARTBEATS = (Lane(Topic.PRESENCE, 0), Lane(Topic.SERVICES, 0))
_HEARTBEATS_READ_FIRST = 600
_INBOXES_TRIED = 4
_LOOK_AGAIN_SECONDS = 0.25


def fresh_id(role: str) -> str:
    return f"{role}-{uuid.uuid4().hex[:10]}"


def addressed(address: Address, value: bytes) -> Outgoing:
    return Outgoing(Lane(Topic.INBOX, address.partition), address.id.encode(), value)


def parse(record: Record) -> AgentMessage:
    """For topics that only Jitney writes. A stray record there reads as an empty message, which nobody acts on."""
    try:
        return AgentMessage.FromString(record.value or b"")
    except DecodeError:
        _log.warning("skipped a record that is not an AgentMessage", topic=record.lane.topic, offset=record.offset)
        return AgentMessage()


async def read_between(reader: Reader, extents: dict[Lane, range]) -> list[Record]:
    """The records at these offsets, which have already been written."""
    ends = {lane: offsets.stop for lane, offsets in extents.items() if offsets}
    reader.follow({lane: extents[lane].start for lane in ends})
    found: list[Record] = []
    while ends and (records := await reader.read(1_000, 2.0)):
        for record in records:
            if record.offset < ends.get(record.lane, 0):
                found.append(record)
            if record.offset + 1 >= ends.get(record.lane, 0):
                ends.pop(record.lane, None)
    return found


async def read_once(bus: Bus, extents: dict[Lane, range]) -> list[Record]:
    """As `read_between`, with a reader of its own."""
    reader = await bus.reader()
    try:
        return await read_between(reader, extents)
    finally:
        await reader.close()


async def _recent_heartbeats(bus: Bus) -> list[Record]:
    """Those of the last lease at least, however many processes there are. Each lane's are in order."""
    unread, count = await bus.extents(HEARTBEATS), _HEARTBEATS_READ_FIRST
    found: list[Record] = []
    while unread:
        found[:0] = await read_once(bus, {lane: kept[-count:] for lane, kept in unread.items()})
        unread = {lane: kept[:-count] for lane, kept in unread.items() if kept[:-count] and _is_short(found, lane)}
        count *= 2
    return found


def _is_short(records: list[Record], lane: Lane) -> bool:
    """Whether a lane's records span less than a lease, so that a live process may have none among them."""
    own = [record for record in records if record.lane == lane]
    return bool(own) and own[-1].at - own[0].at < parse(own[0]).presence.lease_seconds


async def who_is_present(bus: Bus) -> list[Presence]:
    """The latest heartbeat of each process whose lease has not run out. Some may say that they are cut off."""
    latest: dict[str, Presence] = {}
    now = clock.now()
    # A heartbeat is no older than those before it in its lane, even if its sender's clock has been set back.
    newest = dict.fromkeys(HEARTBEATS, 0.0)
    for record in await _recent_heartbeats(bus):
        presence = parse(record).presence
        if record.at <= now:
            newest[record.lane] = max(newest[record.lane], record.at)
        if now - max(record.at, newest[record.lane]) < presence.lease_seconds:
            latest[presence.address.id] = presence
    return [presence for presence in latest.values() if presence.condition != Presence.GONE]


async def who_is_working(bus: Bus) -> list[Presence]:
    return [presence for presence in await who_is_present(bus) if presence.condition != Presence.CUT_OFF]


async def _present_after_first_release(bus: Bus) -> list[Presence]:
    """Release 0.1.0 checks the store's format only as it starts, so it is this release that must keep apart from it.

    Its heartbeats lack `monotonic`. One more of them shows that their sender is alive, and was not just killed.
    """
    first_heard: dict[str, float] = {}
    while True:
        present = await who_is_present(bus)
        if not (old := {it.address.id: it.sent_at for it in present if it.started_at and not it.monotonic}):
            return present
        if alive := sorted(id for id, sent_at in old.items() if first_heard.setdefault(id, sent_at) != sent_at):
            raise SettingsError(
                f"Release 0.1.0 is still running, as {', '.join(alive[:5])}. It cannot share a crew with this release, "
                "since a write could be made twice. Stop all its processes, back up the store, and start again."
            )
        await asyncio.sleep(_LOOK_AGAIN_SECONDS)


async def _first_reachable(bus: Bus, lanes: list[Lane]) -> tuple[Lane, range]:
    """A broker that is down takes only its own partitions with it, and need not keep a process from starting."""
    for lane in lanes[:-1]:
        with suppress(Unreachable):
            return lane, (await bus.extents([lane]))[lane]
    return lanes[-1], (await bus.extents(lanes[-1:]))[lanes[-1]]


class Mailbox:
    def __init__(self, bus: Bus, address: Address, reader: Reader, present: list[Presence]) -> None:
        self.address = address
        self.present = present
        """The live processes when the mailbox was opened. `deliver` passes on later heartbeats, if `also` has them."""
        self.on_read: Callable[[], None] = lambda: None
        """Called for each record that was sent to this address, echoes included."""
        self._bus = bus
        self._reader = reader

    @classmethod
    async def open(cls, bus: Bus, role: str, *, also: tuple[Lane, ...] = ()) -> "Mailbox":
        """Take a fresh id and a little-used partition. Everything sent to the address from now on will be read."""
        extents = await bus.extents(also) if also else {}
        present = await _present_after_first_release(bus)
        use = Counter(presence.address.partition for presence in present)
        partitions = sorted(range(bus.partitions), key=lambda candidate: (use[candidate], random.random()))
        inbox, kept = await _first_reachable(bus, [Lane(Topic.INBOX, it) for it in partitions[:_INBOXES_TRIED]])
        reader = await bus.reader()
        reader.follow({lane: offsets.stop for lane, offsets in (extents | {inbox: kept}).items()})
        address = Address(id=fresh_id(role), partition=inbox.partition)
        reader.claim(inbox, address.id.encode())
        return cls(bus, address, reader, present)

    async def deliver(self, handle: Callable[[AgentMessage], None]) -> None:
        """Pass on each message for this address, and each on the other lanes, for ever."""
        key = self.address.id.encode()
        while True:
            for record in await self._reader.read(500, 30):
                if record.lane.topic is not Topic.INBOX:
                    handle(parse(record))
                elif record.key == key:
                    self.on_read()
                    if record.value:
                        handle(parse(record))

    async def send_echo(self) -> None:
        """An empty record to this address. Without it, an inbox that cannot be read would look like an idle one."""
        await self._bus.publish([addressed(self.address, b"")])

    async def close(self) -> None:
        await self._reader.close()
