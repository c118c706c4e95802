"""Reading heartbeats: whether the supervisor is in touch with the crew, and asking processes for their manifests."""

import math

from jitney_core.bus import Bus
from jitney_core.bus.lane_queues import LaneQueues
from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.crew.mailbox import HEARTBEATS, addressed, parse, who_is_working
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.wire import Address, AgentMessage, ManifestWanted, Presence
from jitney_supervisor.shell.feed import Prefetcher

_MANIFEST_WANTED = AgentMessage(manifest_wanted=ManifestWanted()).SerializeToString()


class PresenceReader:
    def __init__(
        self, bus: Bus, background: Background, feed: Prefetcher, supervisor_id: str, lease_seconds: float
    ) -> None:
        self.apps: set[str] = set()
        """Those that have been heard from since this was last emptied."""
        self._bus = bus
        self._inboxes = LaneQueues(bus, background)
        self._feed = feed
        self._supervisor_id = supervisor_id
        self._lease_seconds = lease_seconds
        self._awaited: set[str] = set()
        self._awaited_until = 0.0
        self._echoed_at = math.inf
        self._cut_off_until = 0.0

    @property
    def has_heard_everyone(self) -> bool:
        """Everyone who seemed to be present at the start has answered, or has had time to."""
        return not self._awaited or clock.monotonic() >= self._awaited_until

    def is_cut_off(self) -> bool:
        """Its own heartbeats are not coming back, or have only just begun to, and others may still be reconnecting."""
        now = clock.monotonic()
        if now - self._echoed_at > self._lease_seconds / 2:
            self._cut_off_until = now + self._lease_seconds / BEATS_PER_LEASE
        return now < self._cut_off_until

    async def start(self) -> None:
        """A recent heartbeat may be a dead process's last, so each is asked for a new one."""
        await self._feed.follow({lane: kept.stop for lane, kept in (await self._bus.extents(HEARTBEATS)).items()})
        addresses = [presence.address for presence in await who_is_working(self._bus) if presence.manifest_hash]
        self._awaited = {address.id for address in addresses}
        self._awaited_until = clock.monotonic() + self._lease_seconds / BEATS_PER_LEASE
        self._ask(addresses)

    def take(self) -> list[Presence]:
        return [message.presence for message in map(parse, self._feed.take()) if message.HasField("presence")]

    def note(self, heard: list[Presence], strangers: list[Address]) -> None:
        """For heartbeats that the decider has had. `strangers` are those whose manifests it lacks."""
        self.apps.update(presence.app for presence in heard)
        ids = {presence.address.id for presence in heard}
        if self._supervisor_id in ids:
            self._echoed_at = clock.monotonic()
        self._awaited -= ids - {address.id for address in strangers}
        self._ask([it for it in strangers if it.id not in self._awaited or self.has_heard_everyone])

    def _ask(self, addresses: list[Address]) -> None:
        """A process whose inbox is busy is asked at its next heartbeat, if it is still a stranger then."""
        records = [addressed(address, _MANIFEST_WANTED) for address in addresses]
        self._inboxes.send([record for record in records if not self._inboxes.is_busy(record.lane)])
