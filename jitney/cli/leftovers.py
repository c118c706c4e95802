"""Apps that a developer's own state remembers, and that were since renamed or replaced.

A supervisor remembers every app, so that work waits while its workers are away. In a folder where only `jitney run`
or `serve --reload` runs, no worker is on its way, and text that is routed to the old app would wait for ever.
"""

import sys

from jitney.cli.backlog import ends_of, unread_of
from jitney.cli.display.text import note
from jitney.client import open_client
from jitney.client.direct import open_back_ends
from jitney_core.journal.reading import read_manifests
from jitney_core.journal.tables import MANIFESTS
from jitney_core.mail.mailbox import who_is_present
from jitney_core.settings import Settings
from jitney_core.store import Change


async def forget_old_apps(settings: Settings, current: str = "") -> None:
    """Only while nothing runs and no task is open. An app that starts again is learned again."""
    if not (settings.bus.startswith("sqlite://") and settings.store.startswith("sqlite://")):
        return
    async with open_back_ends(settings) as (bus, store):
        manifests = await read_manifests(store)
        old = {it.app for it in manifests.values() if any(playbook.examples for playbook in it.playbooks)} - {current}
        if not old or await who_is_present(bus):
            return
        if await unread_of(await ends_of(bus), bus, store) or await _has_open_task(settings):
            if current:
                note(
                    f"Text may be routed to the app {min(old)!r}, which is not running, and wait for it. "
                    "If that app is gone, cancel the open tasks and run again, or delete the state folder.",
                    "yellow",
                )
            return
        change = Change(MANIFESTS.shard)
        for key, manifest in manifests.items():
            if manifest.app in old:
                change.delete(MANIFESTS, key)
        await store.commit(change)


async def _has_open_task(settings: Settings) -> bool:
    async with open_client(settings) as client:
        return any(summary.ended_at is None for summary in await client.tasks(limit=sys.maxsize))
