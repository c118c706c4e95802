import pytest

from jitney import App
from jitney.testing.model import ScriptedModel
from jitney_core.models import chain


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def app():
    return App("desk")


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(chain, "BACKOFF_SECONDS", 0.001)
