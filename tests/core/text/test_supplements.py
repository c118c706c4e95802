import pytest
from structlog.testing import capture_logs

from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding.supplements import MULTILINGUAL, load_supplement


def test_a_missing_supplement_is_reported_once(tmp_path):
    settings = EmbeddingSettings(folder=str(tmp_path))
    with capture_logs() as logs:
        assert [load_supplement(settings, MULTILINGUAL) for _ in range(2)] == [None, None]
    assert [(entry["log_level"], entry["model"]) for entry in logs] == [("warning", MULTILINGUAL.name)]


@pytest.mark.parametrize("chosen", [{"model": "./mine"}, {"url": "http://localhost/v1"}, {"supplements": False}])
def test_none_is_sought_for_a_model_that_is_to_work_alone(tmp_path, chosen):
    with capture_logs() as logs:
        assert load_supplement(EmbeddingSettings(folder=str(tmp_path), **chosen), MULTILINGUAL) is None
    assert not logs
