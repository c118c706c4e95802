"""`jitney mcp`: one client, which may do what a token with the role `submit` may."""

import asyncio
import sys
from contextlib import AsyncExitStack, redirect_stdout, suppress

from mcp.server.stdio import stdio_server

from jitney.app import App
from jitney.client.direct import DirectTransport, open_back_ends
from jitney.loading import app_of
from jitney.roles import ROLES, run_roles
from jitney.stale_apps import is_local
from jitney.web.access import Identity
from jitney.web.mcp.server import PlaybookServer
from jitney.web.scope import RequestScope
from jitney_core.plans.manifest import Manifest
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import read_manifests
from jitney_core.tasks.repository.index import OpenTasks

_ANNOUNCE_SECONDS = 5


async def serve_stdio(settings: Settings, tenant: str | None) -> None:
    """Serve until the input ends. On SQLite there may be no other process, so the app's roles run here too."""
    wire = sys.stdout
    with redirect_stdout(sys.stderr):  # What the app prints must not reach the client.
        async with AsyncExitStack() as stack:
            crash = None
            bus, store = await stack.enter_async_context(open_back_ends(settings))
            if is_local(settings) and (app := app_of(settings)):
                on_demand = settings.model_copy(update={"run_schedules": False})
                crash = (await stack.enter_async_context(run_roles(app, ROLES, on_demand, embedded=True))).crash
                await _until_announced(app, store)
            transport = await stack.enter_async_context(DirectTransport(bus, store, settings, crash=crash))
            scope = RequestScope(settings, transport, OpenTasks(transport.lookup.tasks), Identity("", "submit", tenant))
            server = PlaybookServer(lambda _: scope)
            with redirect_stdout(wire):
                incoming, outgoing = await stack.enter_async_context(stdio_server())
            async with server.running():
                await server.sdk.run(incoming, outgoing, server.sdk.create_initialization_options())


async def _until_announced(app: App, store: Store) -> None:
    """Most clients list the tools once, as soon as they connect, so an older list must not be what they get."""
    wanted = Manifest.unpack(Manifest(app.name, "", "", playbooks=list(app.playbooks.values())).pack()).playbooks
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANNOUNCE_SECONDS):
            while not any(it.playbooks == wanted for it in (await read_manifests(store)).values()):
                await asyncio.sleep(0.02)
