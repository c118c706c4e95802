import uuid

import pytest

from tests.memory.rig import running
from tests.support.servers.namespaces import delete_keys


@pytest.fixture(params=["sqlite", "redis"])
def place(request, sqlite_backend):
    """Settings for a fresh namespace in each store."""
    if request.param == "sqlite":
        yield sqlite_backend
        return
    url, namespace = request.getfixturevalue("redis_url"), f"test-{uuid.uuid4().hex[:12]}"
    yield {**sqlite_backend, "store": url, "namespace": namespace}
    delete_keys(namespace, url)


@pytest.fixture
async def rig(place):
    async with running(place) as rig:
        yield rig


@pytest.fixture
async def memory(sqlite_backend):
    """For rules that do not depend on the store."""
    async with running(sqlite_backend) as rig:
        yield rig.memory
