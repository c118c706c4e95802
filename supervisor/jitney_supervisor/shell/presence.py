"""Hearing from the crew: heartbeats go to the core, and manifests are asked for and remembered."""

import math
from functools import partial

from jitney_core.bus import Bus, Record
from jitney_core.crew.heartbeat import BEATS_PER_LEASE
from jitney_core.crew.mailbox import addressed, parse
from jitney_core.plans.manifest import Manifest
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.reading import read_manifests
from jitney_core.tasks.repository.tables import MANIFESTS
from jitney_core.wire import Address, AgentMessage, ManifestWanted, Presence
from jitney_supervisor.decisions.decider import Decider

_MANIFEST_WANTED = AgentMessage(manifest_wanted=ManifestWanted()).SerializeToString()


class RollCall:
    def __init__(self, decider: Decider, bus: Bus, store: Store) -> None:
        self._decider = decider
        self._world = decider.world
        self._bus = bus
        self._store = store
        self._awaited: set[str] = set()
        self._awaited_until = 0.0
        self._echoed_at = math.inf
        self._cut_off_until = 0.0

    @property
    def complete(self) -> bool:
        """Everyone who seemed to be present at the start has answered, or has had time to."""
        return not self._awaited or self._world.now >= self._awaited_until

    def is_cut_off(self) -> bool:
        """Its own heartbeats are not coming back, or have only just begun to, and others may still be reconnecting."""
        now, lease_seconds = clock.now(), self._world.settings.lease_seconds
        if now - self._echoed_at > lease_seconds / 2:
            self._cut_off_until = now + lease_seconds / BEATS_PER_LEASE
        return now < self._cut_off_until

    async def start(self, present: list[Presence], local: list[Manifest]) -> None:
        """A recent heartbeat may be a dead process's last, so each is asked for a new one."""
        await self.recall()
        self._world.registry.restore(local, save=True)
        await self._save()
        addresses = [presence.address for presence in present if presence.manifest_hash]
        self._awaited = {address.id for address in addresses}
        self._awaited_until = self._world.now + self._world.settings.lease_seconds / BEATS_PER_LEASE
        await self._ask(addresses)

    async def recall(self) -> None:
        """Another supervisor may have planned tasks around processes that this one never heard from."""
        stored = await read_manifests(self._store)
        self._world.registry.restore(list(stored.values()), save=False)

    async def hear(self, records: list[Record]) -> None:
        strangers = {}
        for record in records:
            message = parse(record)
            if message.HasField("presence"):
                address = message.presence.address
                if address.id == self._world.supervisor_id:
                    self._echoed_at = self._world.now
                if self._decider.hear_presence(message.presence):
                    self._awaited.discard(address.id)
                elif address.id not in self._awaited or self.complete:
                    strangers[address.id] = address
        await self._ask(list(strangers.values()))
        await self._save()

    async def _ask(self, addresses: list[Address]) -> None:
        if addresses:
            await self._bus.publish([addressed(address, _MANIFEST_WANTED) for address in addresses])

    async def _save(self) -> None:
        registry, change = self._world.registry, Change(MANIFESTS.shard)
        if not registry.unsaved:
            return
        for key, manifest in registry.unsaved.items():
            change.put(MANIFESTS, key, manifest.pack())
        registry.unsaved.clear()
        await retry_until_reachable(partial(self._store.commit, change))
