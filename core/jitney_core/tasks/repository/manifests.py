"""The latest manifest of each app and role. They belong to no partition, so these need only the store."""

import uuid
from collections.abc import Collection

from jitney_core.plans.manifest import Manifest
from jitney_core.store import Change, Store, Table
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.repository.tables import MANIFESTS

_LAST_SEEN = Table(MANIFESTS.shard, "apps-last-seen")
_STAMP = Table(MANIFESTS.shard, "retirements"), "latest"


async def read_packed_manifests(store: Store) -> dict[str, bytes]:
    """In the order of their keys, so that all readers agree on which app wins a name that two declare."""
    [rows] = await store.rows([MANIFESTS])
    return dict(sorted(rows.items()))


async def read_manifests(store: Store) -> dict[str, Manifest]:
    return {key: Manifest.unpack(row) for key, row in (await read_packed_manifests(store)).items()}


async def count_manifests(store: Store) -> int:
    return await store.count(MANIFESTS)


async def forget_apps(store: Store, apps: Collection[str]) -> None:
    """An app that starts again is learned again."""
    change = Change(MANIFESTS.shard).put(*_STAMP, uuid.uuid4().bytes)
    for key, manifest in (await read_manifests(store)).items():
        if manifest.app in apps:
            change.delete(MANIFESTS, key).delete(_LAST_SEEN, manifest.app)
    await store.commit(change)


async def retirement_stamp(store: Store) -> bytes | None:
    """It changes whenever apps are forgotten."""
    return (await store.get([_STAMP]))[0]


async def note_present(store: Store, present: Collection[str], now: float) -> dict[str, float]:
    """When each app was last seen. One that was never noted, as after an upgrade, counts as seen now."""
    manifests, noted = await store.rows([MANIFESTS, _LAST_SEEN])
    apps = {key.rpartition("/")[0] for key in manifests} - {BUILT_IN_APP}
    seen = dict.fromkeys((app for app in apps if app in present or app not in noted), b"%.3f" % now)
    if seen:
        await store.commit(Change(_LAST_SEEN.shard, rows=[(_LAST_SEEN, app, at) for app, at in seen.items()]))
    return {app: float(seen.get(app) or noted[app]) for app in apps}
