"""The agents, playbooks and tools that exist: those of live processes, and the last seen of those that are away."""

from dataclasses import dataclass

import msgspec

from jitney_core.plans import feasibility
from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.model import Playbook
from jitney_core.plans.structure import Fault
from jitney_core.wire import Presence

_LEASES_REMEMBERED = 3


@dataclass(slots=True)
class _Live:
    manifest: Manifest
    started_at: float
    processes: dict[str, float]
    """When to forget each process that has it."""


def key_of(manifest: Manifest) -> str:
    return f"{manifest.app}/{manifest.role}"


class Registry:
    def __init__(self) -> None:
        self.catalogue = Catalogue([])
        self.playbooks: list[Playbook] = []
        self.live: list[Manifest] = []
        self.manifests: list[Manifest] = []
        """The remembered ones, and then the live ones, oldest first."""
        self.changed = False
        self.unsaved: dict[str, Manifest] = {}
        self._remembered: dict[str, Manifest] = {}
        self._live: dict[str, _Live] = {}
        self._faults: dict[tuple[str, int], list[Fault]] = {}

    def restore(self, manifests: list[Manifest], *, save: bool) -> None:
        """Take these in place of whatever was known of their apps."""
        for manifest in manifests:
            if self._remembered.get(key_of(manifest)) != manifest and save:
                self.unsaved[key_of(manifest)] = manifest
            self._remembered[key_of(manifest)] = manifest
        self._rebuild()

    def retire(self, kept: set[str]) -> None:
        """Forget all but these keys. If a process of another is alive after all, it is asked for its manifest again."""
        if retired := self._remembered.keys() - kept - self.unsaved.keys():
            self._remembered = {key: it for key, it in self._remembered.items() if key not in retired}
            self._live = {digest: it for digest, it in self._live.items() if key_of(it.manifest) not in retired}
            self._rebuild()

    def hear(self, presence: Presence, now: float) -> bool:
        """Whether the process's manifest is known."""
        if not presence.manifest_hash:
            return True
        live = self._live.get(presence.manifest_hash)
        if live is None:
            if not presence.manifest:
                return False
            live = self._live[presence.manifest_hash] = _Live(
                Manifest.unpack(presence.manifest), presence.started_at, {}
            )
            self._rebuild()
        gone = presence.condition == Presence.GONE
        live.processes[presence.address.id] = now if gone else now + _LEASES_REMEMBERED * presence.lease_seconds
        return True

    def expire(self, now: float) -> None:
        for digest, live in list(self._live.items()):
            live.processes = {id: until for id, until in live.processes.items() if until > now}
            if not live.processes:
                del self._live[digest]
                self._rebuild()

    def faults(self, playbook: Playbook) -> list[Fault]:
        key = (playbook.name, id(playbook.plan))  # Two versions of an app may each have one of this name.
        if key not in self._faults:
            found = feasibility.check(playbook.plan, self.catalogue, parameters=playbook.parameters)
            self._faults[key] = [fault.within(playbook.name) for fault in found]
        return self._faults[key]

    def _rebuild(self) -> None:
        live = [it.manifest for it in sorted(self._live.values(), key=lambda it: it.started_at)]
        for manifest in live:
            self._remember(manifest)
        self.live, self.manifests = live, [*self._remembered.values(), *live]
        self.catalogue = Catalogue(self.manifests)
        if (playbooks := list(self.catalogue.playbooks.values())) != self.playbooks:
            self.playbooks = playbooks  # The router retrains when this is a new object.
        self._faults.clear()
        self.changed = True

    def _remember(self, manifest: Manifest) -> None:
        key, before = key_of(manifest), self._remembered.get(key_of(manifest))
        if before and before.version == manifest.version:  # With --only, a process has some of its app.
            agents = {it.name: it for it in [*before.agents, *manifest.agents]}
            tools = {it.name: it for it in [*before.tools, *manifest.tools]}
            manifest = msgspec.structs.replace(manifest, agents=[*agents.values()], tools=[*tools.values()])
        if manifest != before:
            self._remembered[key] = self.unsaved[key] = manifest
