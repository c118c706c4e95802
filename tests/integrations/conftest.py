import pytest
from agents import TracingProcessor
from agents.tracing import setup
from agents.tracing.provider import DefaultTraceProvider

from jitney.testing import Crew, ScriptedModel
from tests.integrations import rig


class Traces(TracingProcessor):
    def __init__(self):
        self.seen = []

    def _see(self, thing=None):
        self.seen += [thing] if thing else []

    on_trace_start = on_trace_end = on_span_start = on_span_end = shutdown = force_flush = _see


@pytest.fixture(autouse=True)
def traces(monkeypatch):
    """In place of the exporter, so that nothing here can upload."""
    provider = DefaultTraceProvider()
    provider.set_processors([traces := Traces()])
    monkeypatch.setattr(setup, "GLOBAL_TRACE_PROVIDER", provider)
    return traces


@pytest.fixture(autouse=True)
def without_uploads(monkeypatch):
    """With no key, neither SDK has anywhere to send a trace."""
    for name in ("OPENAI_API_KEY", "LANGSMITH_API_KEY", "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def without_certificates(monkeypatch, tmp_path):
    """Each new client of a model would parse the whole bundle of authorities, and none here uses TLS."""
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))


@pytest.fixture(scope="module")
def crew(tmp_path_factory):
    with Crew(rig.app, tmp_path_factory.mktemp("rig")) as crew:
        yield crew


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
