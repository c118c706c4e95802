import pytest

from tests.files.studio import Studio


@pytest.fixture
def studio():
    return Studio()


@pytest.fixture
async def client(studio, sqlite_backend, tmp_path):
    async with studio.app.embedded(tmp_path, **sqlite_backend) as client:
        yield client
