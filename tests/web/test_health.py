"""The web role proves that it can work as every other role does."""

from unittest.mock import patch

from jitney.web.server import serving
from jitney_core.crew.health import fault_of
from jitney_core.process.background import Background
from jitney_core.settings import load_settings
from tests.support.severable import Severable
from tests.support.waiting import until


async def test_the_web_role_is_unhealthy_for_as_long_as_it_cannot_reach_its_store(sqlite_backend):
    settings, health, stores = load_settings(**sqlite_backend, web={"port": 0}, lease_seconds=0.5), [], []
    with patch("jitney.client.direct.transport.open_store", Severable.opener(stores)):
        async with serving(settings, Background(), health.append):
            stores[0].is_cut = True
            await until(lambda: fault_of(health) == "The store does not answer, or takes no commits.")
            stores[0].is_cut = False
            await until(lambda: not fault_of(health))
