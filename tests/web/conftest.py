import pytest

from jitney import connect
from tests.api.conftest import shop as shop
from tests.web.rig import TOKENS, secret, web_role


@pytest.fixture
async def direct(shop, sqlite_backend, tmp_path):
    """The shop's crew, and a client that is not behind the API."""
    async with shop.app.embedded(tmp_path, **sqlite_backend) as client:
        yield client


@pytest.fixture
async def url(direct, sqlite_backend):
    async with web_role(sqlite_backend, tokens=TOKENS, requests_per_second=10_000) as url:
        yield url


@pytest.fixture
async def acme(url):
    async with connect(url=url, token=secret("acme")) as client:
        yield client


@pytest.fixture
async def globex(url):
    async with connect(url=url, token=secret("globex")) as client:
        yield client
