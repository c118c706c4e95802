"""The contracts that each running instance serves, written down so that `jitney check` can compare them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec import Struct

from jitney_core.plans.manifest import Manifest
from jitney_core.process import clock
from jitney_core.store import Change, Store, Table

_REGISTRATIONS = Table("tools", "roll")
RENEWAL_SECONDS = 10.0


class Registration(Struct):
    app: str
    version: str
    digests: dict[str, str]
    expires_at: float = 0.0

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        digests = {spec.name: spec.digest for spec in manifest.tools}
        return cls(manifest.app, manifest.version, digests, clock.now() + 3 * RENEWAL_SECONDS)


async def register(store: Store, instance: str, manifest: Manifest) -> None:
    row = msgspec.json.encode(Registration.of(manifest))
    await store.commit(Change(_REGISTRATIONS.shard).put(_REGISTRATIONS, instance, row))


async def deregister(store: Store, *instances: str) -> None:
    await store.commit(Change(_REGISTRATIONS.shard, rows=[(_REGISTRATIONS, instance, None) for instance in instances]))


async def running(store: Store) -> list[Registration]:
    """The live instances. Expired registrations, which dead instances leave behind, are deleted here."""
    [rows] = await store.rows([_REGISTRATIONS])
    entries = {instance: msgspec.json.decode(row, type=Registration) for instance, row in rows.items()}
    if expired := [instance for instance, entry in entries.items() if entry.expires_at < clock.now()]:
        await deregister(store, *expired)
    return [entry for instance, entry in entries.items() if instance not in expired]


def disagreements(instances: Iterable[Registration]) -> list[str]:
    """Two versions of one app may differ, since they run side by side during a deployment."""
    digests: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for instance in instances:
        for name, digest in instance.digests.items():
            digests[name, instance.app, instance.version].add(digest)
    return [
        f"Two instances of app {app!r}, version {version!r}, disagree on the contract of tool {name!r}. "
        "Give them the same code and files, or a new version to the one that changed."
        for (name, app, version), found in sorted(digests.items())
        if len(found) > 1
    ]
