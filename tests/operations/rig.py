"""The vault, embedded, and the `jitney` command pointed at it."""

import asyncio
import json
import urllib.error
import urllib.request
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from jitney.cli import cli
from jitney.client.direct import open_back_ends
from jitney.roles import ROLES, run_roles
from jitney_core.settings import Settings
from tests.operations import vault

VAULT = Path(vault.__file__)
KEY = "a key of sixteen letters and more"


@asynccontextmanager
async def running(backend, **settings):
    """The client also has the crew's `bus`, `store` and `settings`."""
    settings = Settings(**{"backoff_seconds": 0.01, **backend, **settings})
    vault.outage.clear()
    async with run_roles(vault.app, ROLES, settings, embedded=True) as crew, open_back_ends(settings) as back_ends:
        crew.client.bus, crew.client.store = back_ends
        crew.client.settings = settings
        yield crew.client


async def jitney(settings, *arguments):
    """Run a command in a thread of this process, which spares the seconds that a new one spends on imports."""
    environment = {
        f"JITNEY_{key.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
        for key, value in settings.items()
    }
    with mock.patch("jitney_core.process.logs.configure"):
        arguments = list(map(str, arguments))
        return await asyncio.to_thread(CliRunner().invoke, cli, arguments, env=environment, catch_exceptions=False)


async def get(port, path):
    def fetch():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{port}{path}", timeout=20) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    return await asyncio.to_thread(fetch)
