"""Forgetting apps: one that an operator retires, and those in a developer's own state that were renamed or replaced.

A supervisor remembers every app, so that work waits while its workers are away. In a folder where one process runs
everything, no worker is on its way. Text that is routed to the old app would wait for ever, and a name that the old
app shares with the new one would be refused.
"""

import sys

from jitney.client import Client, open_client
from jitney.client.direct import open_back_ends
from jitney.client.direct.backlog import ends_of, unread_of
from jitney.definition import AppDefinition
from jitney_core.bus import Bus
from jitney_core.crew.mailbox import who_is_present
from jitney_core.errors import InputError
from jitney_core.plans.manifest import Manifest
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.repository import forget_apps, read_manifests


async def retire_app(settings: Settings, name: str) -> None:
    async with open_back_ends(settings) as (bus, store):
        known = sorted({it.app for it in (await read_manifests(store)).values()} - {BUILT_IN_APP})
        if name not in known:
            raise InputError(f"There is no app {name!r} to retire. Apps: {', '.join(known) or 'none'}.")
        if running := sorted(it.address.id for it in await who_is_present(bus) if it.app == name):
            raise InputError(f"App {name!r} is still running, as {', '.join(running[:5])}. Stop its processes first.")
        await forget_apps(store, [name])


def is_local(settings: Settings) -> bool:
    return settings.bus.startswith("sqlite://") and settings.store.startswith("sqlite://")


async def forget_clashing_apps(app: AppDefinition, bus: Bus, store: Store, client: Client) -> None:
    """Forget the other apps that have one of this app's names, unless anything runs or any work is left."""

    def shares_a_name(other: Manifest) -> bool:
        return (
            any(it.name in app.tools for it in other.tools)
            or any(it.name in app.playbooks for it in other.playbooks)
            or any(it.name in app.agents for it in other.agents)
        )

    old = {it.app for it in (await read_manifests(store)).values() if shares_a_name(it)} - {app.name}
    if old and not await who_is_present(bus) and not await _has_work_left(bus, store, client):
        await forget_apps(store, old)


async def _has_work_left(bus: Bus, store: Store, client: Client) -> bool:
    if await unread_of(await ends_of(bus), bus, store):
        return True
    return any(summary.ended_at is None for summary in await client.tasks(limit=sys.maxsize))


async def forget_routable_apps(settings: Settings, current: str = "") -> set[str]:
    """Forget the other apps that text could be routed to, unless anything runs.

    Open tasks may need them, so while there are any, the apps are kept and their names are returned.
    """
    if not is_local(settings):
        return set()
    async with open_back_ends(settings) as (bus, store):
        manifests = await read_manifests(store)
        old = {it.app for it in manifests.values() if any(playbook.examples for playbook in it.playbooks)} - {current}
        if not old or await who_is_present(bus):
            return set()
        async with open_client(settings) as client:
            if await _has_work_left(bus, store, client):
                return old
        await forget_apps(store, old)
    return set()
