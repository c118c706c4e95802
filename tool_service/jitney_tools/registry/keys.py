"""The key under which the store keeps a tool's `once` records, switch, breaker, limits, latency and old results.

It is made of the app's name and the tool's. Earlier releases used the tool's name alone, so the first service to start
on a store writes down which apps had each name at that time:

- One app had it. The bare name stays that app's key, so it loses nothing, even while older instances still run.
- Several had it, or none is known to. Each gets its own key, and still honours the old `once` records.
"""

from typing import Self

import msgspec

from jitney_core.plans.names import FullName
from jitney_core.store import Change, Store, Table
from jitney_core.tasks.repository import read_manifests
from jitney_tools.protection.breakers import CIRCUITS

_FIRST_OWNERS = (Table(CIRCUITS.shard, "first-owners"), "apps")


class Keys:
    def __init__(self, owners: dict[str, list[str]]) -> None:
        self._owners = owners

    @classmethod
    async def load(cls, store: Store) -> Self:
        while (row := (await store.get([_FIRST_OWNERS]))[0]) is None:
            await _record_owners(store)
        return cls(msgspec.json.decode(row))

    @property
    def first_names(self) -> list[str]:
        """Those of the tools that were served before keys named their app."""
        return list(self._owners)

    def first_owners(self, name: str) -> list[str]:
        return self._owners.get(name, [])

    def of(self, tool: FullName) -> tuple[str, ...]:
        """The tool's key, and then an older one whose `once` records hold for it, if there is one."""
        owners = self.first_owners(tool.name)
        if owners == [tool.app]:
            return (tool.name,)
        return (_own_key(tool), tool.name) if tool.app in owners or not owners else (_own_key(tool),)


def _own_key(tool: FullName) -> str:
    return f"{tool.app} {tool.name}"  # A tool's name has no space, so this is never another's key.


async def _record_owners(store: Store) -> None:
    owners: dict[str, list[str]] = {}
    for manifest in (await read_manifests(store)).values():
        for tool in manifest.tools:
            owners.setdefault(tool.name, []).append(manifest.app)
    change = Change(CIRCUITS.shard).expect(*_FIRST_OWNERS, None).put(*_FIRST_OWNERS, msgspec.json.encode(owners))
    [circuits] = await store.rows([CIRCUITS])
    for name, circuit in circuits.items():  # A tool that was switched off stays off.
        if len(apps := owners.get(name, [])) > 1:
            for app in apps:
                change.put(CIRCUITS, _own_key(FullName(app, name)), circuit)
    await store.commit(change)
