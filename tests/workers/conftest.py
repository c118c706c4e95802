import pytest

from tests.workers.rig import Rig


@pytest.fixture
async def rig(sqlite_backend):
    async with Rig(sqlite_backend) as rig:
        yield rig


@pytest.fixture
async def each_rig(backend):
    async with Rig(backend) as rig:
        yield rig
