import pytest

from jitney import connect
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from tests.api.shop import Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def client(shop, backend, tmp_path):
    """Every role of the shop, on each back end."""
    async with shop.app.embedded(tmp_path, **backend) as client:
        yield client


@pytest.fixture
async def local(shop, tmp_path):
    """For what does not depend on the back end."""
    async with shop.app.embedded(tmp_path) as client:
        yield client


@pytest.fixture
async def lonely(backend):
    """A client whose crew has not been started."""
    async with connect(**backend) as client:
        yield client


@pytest.fixture
def start(shop, backend):
    return lambda *roles, **options: run_roles(shop.app, roles, load_settings(**backend), **options)
