import re
import shutil
import struct

import huggingface_hub
import pytest

from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.crew.degradation import set_by_hand
from jitney_core.errors import SettingsError
from jitney_core.settings.models import EmbeddingSettings
from tests.memory.rig import running, texts

NOTES = ["Leave policy", "Paid time off is 25 days a year, and it grows by one day for each year of service"]


def using(model, setting):
    return {"models": {"small": model.settings(retries=0)}, "memory": {setting: "small"}}


async def test_a_model_reranks_and_a_useless_answer_leaves_the_order_marked_degraded(sqlite_backend):
    def choose_paid_time(request):
        number = re.search(r"(\d)] Paid", request.text)[1]
        return f"Best: [{number}], then 99."

    with ScriptedModel(choose_paid_time) as model:
        async with running(sqlite_backend, **using(model, "rerank_model")) as rig:
            await rig.remember_all(NOTES)
            [hit] = hits = await rig.memory.recall("leave policy", k=1)
            assert hit.text == NOTES[1] and hit.why["rerank"] > 0 and not hits.degraded
            model.play(["I cannot say.", Reply("Is it 2, or", finish="cut_off"), Refusal(500)])
            for _ in range(3):
                hits = await rig.memory.recall("leave policy")
                assert texts(hits) == NOTES and hits.degraded


async def test_a_models_rewrites_are_searched_too(sqlite_backend):
    with ScriptedModel(['Here they are:\n1. "paid time off"\n\n- vacation']) as model:
        async with running(sqlite_backend, embedding={"model": "./absent"}, **using(model, "rewrite_model")) as rig:
            await rig.remember_all([*NOTES, "Here they are"])
            assert texts(await rig.memory.recall("PTO")) == [NOTES[1]]


async def test_at_level_3_no_model_is_called_and_the_hits_are_marked_degraded(sqlite_backend):
    with ScriptedModel(lambda request: "2, 1") as model:
        settings = using(model, "rewrite_model") | {"memory": {"rewrite_model": "small", "rerank_model": "small"}}
        async with running(sqlite_backend, **settings) as rig:
            await rig.remember_all(NOTES)
            await set_by_hand(rig.store, 3, "A drill.", "ana")
            hits = await rig.memory.recall("leave policy")
            assert texts(hits) == NOTES and hits.degraded and not model.requests
            await set_by_hand(rig.store, None, "", "ana")
            assert not (await rig.memory.recall("leave policy")).degraded and len(model.requests) == 2


async def test_a_model_that_the_settings_lack_stops_the_service_at_its_start(sqlite_backend):
    with pytest.raises(SettingsError, match=r"memory\.summary_model.*no model 'smal'"):
        async with running(sqlite_backend, memory={"summary_model": "smal"}):
            pass


async def test_a_cross_encoder_reranks_and_a_missing_one_degrades(sqlite_backend, tmp_path):
    async with running(sqlite_backend, memory={"cross_encoder": str(tmp_path)}) as rig:
        await rig.remember_all(NOTES)
        hits = await rig.memory.recall("leave policy")
        assert texts(hits) == NOTES and hits.degraded
    shutil.copy(huggingface_hub.try_to_load_from_cache(EmbeddingSettings().model, "tokenizer.json"), tmp_path)
    (tmp_path / "model.onnx").write_bytes(model_that_likes_long_passages())
    async with running(sqlite_backend, memory={"cross_encoder": str(tmp_path)}) as rig:
        hits = await rig.memory.recall("leave policy")
        assert texts(hits) == NOTES[::-1] and not hits.degraded


def model_that_likes_long_passages():
    """An ONNX file whose logit is the passage's length in tokens, less 10. The numbers are ONNX's protobuf fields."""

    def message(*fields):
        data = b""
        for number, value in fields:
            if isinstance(value, int):
                data += bytes([number << 3, value])
            else:
                size = [len(value)] if len(value) < 128 else [len(value) & 127 | 128, len(value) >> 7]
                data += bytes([number << 3 | 2, *size]) + value
        return data

    def node(operator, inputs, output):
        return 1, message(*((1, name) for name in inputs), (2, output), (4, operator))

    def tensor(name, element):
        return message((1, name), (2, message((1, message((1, element))))))

    floats, integers = 1, 7
    graph = message(
        node(b"CastLike", [b"token_type_ids", b"ten"], b"passage"),
        node(b"ReduceSum", [b"passage"], b"length"),
        node(b"Sub", [b"length", b"ten"], b"logit"),
        (2, b"test"),
        (5, message((2, floats), (8, b"ten"), (9, struct.pack("<f", 10)))),
        (11, tensor(b"token_type_ids", integers)),
        (12, tensor(b"logit", floats)),
    )
    return message((1, 8), (7, graph), (8, message((2, 17))))
