"""No role starts beside a process of the first release, which would go on working with a store that it misreads."""

import asyncio

import pytest

from jitney import SettingsError
from jitney.client.direct import open_back_ends
from jitney.roles import ROLES, run_roles
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.process import clock
from jitney_core.settings import Settings
from jitney_core.wire import Address, AgentMessage, Presence
from tests.compatibility.clinic import app


async def beat(bus, lease_seconds, times=1):
    for _ in range(times):
        old = Presence(address=Address(id="worker-old"), lease_seconds=lease_seconds, started_at=1, sent_at=clock.now())
        await bus.publish([Outgoing(Lane(Topic.PRESENCE, 0), None, AgentMessage(presence=old).SerializeToString())])
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("role", ROLES)
async def test_a_role_refuses_to_start_while_one_is_alive(sqlite_backend, role):
    settings = Settings(**sqlite_backend)
    async with open_back_ends(settings) as (bus, _), asyncio.TaskGroup() as group:
        await beat(bus, 60)
        beating = group.create_task(beat(bus, 60, times=1_200))
        with pytest.raises(SettingsError, match=r"0\.1\.0 is still running, as worker-old"):
            async with run_roles(app, [role], settings):
                pass
        beating.cancel()


async def test_one_that_was_killed_is_waited_out(sqlite_backend):
    settings, began = Settings(**sqlite_backend), clock.now()
    async with open_back_ends(settings) as (bus, _):
        await beat(bus, 0.5)
    async with run_roles(None, ["supervisor"], settings):
        assert clock.now() >= began + 0.5
