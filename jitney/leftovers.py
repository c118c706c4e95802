"""Apps that a developer's own state remembers, and that were since renamed or replaced.

A supervisor remembers every app, so that work waits while its workers are away. In a folder where one process runs
everything, no worker is on its way. Text that is routed to the old app would wait for ever, and a name that the old
app shares with the new one would be refused.
"""

import sys

from jitney.app import App
from jitney.client import Client
from jitney.client.direct.backlog import ends_of, unread_of
from jitney_core.bus import Bus
from jitney_core.crew.mailbox import who_is_present
from jitney_core.plans.manifest import Manifest
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import forget_apps, read_manifests


def is_local(settings: Settings) -> bool:
    return settings.bus.startswith("sqlite://") and settings.store.startswith("sqlite://")


async def forget_namesakes(app: App, bus: Bus, store: Store, client: Client) -> None:
    """Forget the other apps that have one of this app's names, unless anything runs or any work is left."""

    def shares_a_name(other: Manifest) -> bool:
        return (
            any(it.name in app.tools for it in other.tools)
            or any(it.name in app.playbooks for it in other.playbooks)
            or any(it.name in app.agents for it in other.agents)
        )

    old = {it.app for it in (await read_manifests(store)).values() if shares_a_name(it)} - {app.name}
    if old and not await who_is_present(bus) and not await has_work_left(bus, store, client):
        await forget_apps(store, old)


async def has_work_left(bus: Bus, store: Store, client: Client) -> bool:
    if await unread_of(await ends_of(bus), bus, store):
        return True
    return any(summary.ended_at is None for summary in await client.tasks(limit=sys.maxsize))
