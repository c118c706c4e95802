"""The latest manifest of each app and role. They belong to no partition, so these need only the store."""

from collections.abc import Collection

from jitney_core.plans.manifest import Manifest
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.tables import MANIFESTS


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
    change = Change(MANIFESTS.shard)
    for key, manifest in (await read_manifests(store)).items():
        if manifest.app in apps:
            change.delete(MANIFESTS, key)
    await store.commit(change)
