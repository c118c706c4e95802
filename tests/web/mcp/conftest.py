import pytest

from tests.web.mcp.desk import Desk


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def direct(desk, sqlite_backend, tmp_path):
    async with desk.app.embedded(tmp_path, **sqlite_backend) as client:
        yield client
        desk.release.set()
