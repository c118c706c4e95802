"""Before `jitney run` and `serve --reload`: forgetting the old apps that text could be routed to."""

from jitney.cli.display.text import note
from jitney.client import open_client
from jitney.client.direct import open_back_ends
from jitney.leftovers import has_work_left, is_local
from jitney_core.crew.mailbox import who_is_present
from jitney_core.settings import Settings
from jitney_core.tasks.repository import forget_apps, read_manifests


async def forget_old_apps(settings: Settings, current: str = "") -> None:
    """Only while nothing runs and no task is open."""
    if not is_local(settings):
        return
    async with open_back_ends(settings) as (bus, store):
        manifests = await read_manifests(store)
        old = {it.app for it in manifests.values() if any(playbook.examples for playbook in it.playbooks)} - {current}
        if not old or await who_is_present(bus):
            return
        async with open_client(settings) as client:
            is_busy = await has_work_left(bus, store, client)
        if not is_busy:
            await forget_apps(store, old)
        elif current:
            note(
                f"Text may be routed to the app {min(old)!r}, which is not running, and wait for it. "
                "If that app is gone, cancel the open tasks and run again, or delete the state folder.",
                "yellow",
            )
