import pytest

from jitney import App
from jitney.testing.model import ScriptedModel
from tests.memory.rig import running


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def app():
    return App("desk")


@pytest.fixture
async def rig(sqlite_backend, monkeypatch):
    """Its agents belong to no stored task, so their writes are not fenced."""

    async def is_current(self, caller):
        pass

    monkeypatch.setattr("jitney_memory.service.MemoryService._check_current", is_current)
    async with running(sqlite_backend) as rig:
        yield rig
