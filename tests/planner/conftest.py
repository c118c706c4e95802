import pytest

from jitney.testing.model import ScriptedModel
from tests.planner.shop import Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def crew(shop, model, tmp_path):
    """Starts the shop with the scripted model. Each start has the state of the one before."""

    def start(backend=None, **planner):
        models = {"default": model.settings(retries=0)}
        planner.setdefault("reflect_on", "nothing")
        return shop.app.embedded(tmp_path, models=models, planner=planner, **backend or {})

    return start
