import pytest
import structlog
from structlog.testing import capture_logs

from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding import load_embedder, supplements
from jitney_core.text.embedding.supplements import MULTILINGUAL, SECOND_ENGLISH, load_supplement
from tests.support.waiting import until


def test_a_built_model_gives_the_vectors_of_a_published_one():
    """The default model's file was exported by others, so building the same model checks every operator."""
    texts = ["Where is my parcel?", "Refunds take five days. " * 20, ""]
    twin = supplements.Supplement("sentence-transformers/all-MiniLM-L6-v2", "")
    built, published = load_supplement(EmbeddingSettings(), twin), load_embedder(EmbeddingSettings())
    assert (built.embed(texts) * published.embed(texts)).sum(axis=1).min() > 0.97


async def test_a_supplement_that_cannot_be_had_is_reported_once_and_sought_again_later(tmp_path, monkeypatch):
    (folder := tmp_path / "models").write_text("This is no folder.")
    settings = EmbeddingSettings(folder=str(folder))
    # An earlier test's crew may have left a level that hides the entry.
    monkeypatch.setattr(
        supplements, "log", structlog.wrap_logger(None, wrapper_class=structlog.make_filtering_bound_logger(0))
    )
    with capture_logs() as logs:
        assert [load_supplement(settings, SECOND_ENGLISH) for _ in range(2)] == [None, None]
    [entry] = logs
    assert entry["model"] == SECOND_ENGLISH.name and str(folder) in entry["reason"]
    folder.unlink()
    supplements._loaders[SECOND_ENGLISH, str(folder)]._try_at -= supplements._RETRY_SECONDS
    await until(lambda: load_supplement(settings, SECOND_ENGLISH))
    assert sorted(file.name for file in folder.rglob("*.*")) == ["model.onnx", "tokenizer.json"]


@pytest.mark.parametrize("chosen", [{"model": "./mine"}, {"url": "http://localhost/v1"}, {"supplements": False}])
def test_none_is_sought_for_a_model_that_is_to_work_alone(tmp_path, chosen):
    with capture_logs() as logs:
        assert load_supplement(EmbeddingSettings(folder=str(tmp_path), **chosen), MULTILINGUAL) is None
    assert not logs
