import shutil

import huggingface_hub
import numpy as np
import pytest

from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding import EmbedderUnavailable, load_embedder
from jitney_core.text.embedding.endpoint import EndpointEmbedder
from tests.memory.embedding_server import EmbeddingServer

TEXTS = ["Where is my parcel?", "My delivery has not come.", "Bananas are yellow."]


def test_vectors_have_unit_length_follow_meaning_and_ignore_their_batch():
    embedder = load_embedder(EmbeddingSettings())
    parcel, delivery, bananas, *odd = vectors = embedder.embed([*TEXTS, "", "\ud800", "word " * 100_000])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5) and len(odd) == 3
    assert parcel @ delivery > parcel @ bananas + 0.2
    assert np.array_equal(embedder.embed(TEXTS[:1])[0], parcel)


def test_a_model_keeps_its_identity_when_it_moves_to_a_folder(tmp_path):
    from_hub = load_embedder(EmbeddingSettings())
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(huggingface_hub.try_to_load_from_cache(EmbeddingSettings().model, name), tmp_path)
    assert load_embedder(EmbeddingSettings(model=str(tmp_path))).identity == from_hub.identity


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(EmbedderUnavailable, match=r"has no model\.onnx"):
        load_embedder(EmbeddingSettings(model=str(tmp_path)))


def test_a_server_gives_vectors_in_the_order_of_the_texts():
    with EmbeddingServer(dimensions=384) as server:
        vectors = EndpointEmbedder(EmbeddingSettings(**server.settings)).embed(TEXTS * 12)
    assert vectors[-3:] == pytest.approx(load_embedder(EmbeddingSettings()).embed(TEXTS), abs=1e-5)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ((500, {"error": "overloaded"}), "answered 500.*overloaded"),
        ((200, "hello"), "did not answer with embeddings"),
        ((200, {"data": []}), "one usable vector"),
        ((200, {"data": [{"index": 0, "embedding": [1, 0]}]}), "now serves openai:mini:2"),
    ],
)
def test_a_wrong_answer_from_the_server_is_never_used(answer, complaint):
    with EmbeddingServer() as server:
        embedder = EndpointEmbedder(EmbeddingSettings(**server.settings))
        server.answer = answer
        with pytest.raises(EmbedderUnavailable, match=complaint):
            embedder.embed(["text"])


@pytest.mark.parametrize(
    "indexes", [[None, 1, 2], [2, 1, None], [None, None, None], [2, None, 0]], ids=lambda indexes: str(indexes)
)
def test_rows_without_an_index_take_the_places_that_are_left(indexes):
    with EmbeddingServer(dimensions=3) as server:
        embedder = load_embedder(EmbeddingSettings(**server.settings))
        free = iter(sorted({0, 1, 2} - set(indexes)))
        rows = [
            {"embedding": np.eye(3)[next(free)].tolist()}
            if index is None
            else {"embedding": np.eye(3)[index].tolist(), "index": index}
            for index in indexes
        ]
        server.answer = (200, {"data": rows})
        assert (embedder.embed(["a", "b", "c"]) == np.eye(3)).all()
