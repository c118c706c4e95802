"""A long text is found by any part of it."""

import pytest

from jitney import App
from jitney.testing.model import ScriptedModel
from jitney_memory.retrieval import embeddings
from tests.memory.rig import running, texts

FILLER = [f"Form {number} is stamped by the registry and kept in the basement for a decade." for number in range(40)]
ANSWER = "Staff who feel feverish should stay in bed and ring a doctor."
QUESTION = "What do I do when I am ill?"
NOTES = [f"{thing} {number} is on the second floor." for thing in ("Printer", "Desk") for number in range(25)]


def handbook(place, joint=" "):
    return joint.join([*FILLER[:place], ANSWER, *FILLER[place:]])


@pytest.mark.parametrize("joint", [" ", "\n\n"])
async def test_a_sentence_is_found_by_its_meaning_wherever_it_stands(sqlite_backend, joint):
    async with running(sqlite_backend) as rig:
        await rig.remember_all(NOTES)
        for place in (0, 13, 29, 40):
            id = await rig.memory.remember(handbook(place, joint))
            [hit] = await rig.memory.recall(QUESTION, k=1)
            assert hit.text == handbook(place, joint) and ANSWER in hit.passage
            await rig.memory.forget(id)


async def test_one_long_text_does_not_crowd_out_the_others(sqlite_backend):
    async with running(sqlite_backend) as rig:
        await rig.remember_all([" ".join([ANSWER] * 800), handbook(40)])
        await rig.remember_all(" ".join([*FILLER[number % 30 :][:8], note]) for number, note in enumerate(NOTES))
        assert handbook(40) in texts(await rig.memory.recall(QUESTION, k=2))


async def test_a_long_text_stored_with_one_vector_gets_the_others(place, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(embeddings, "passages_of", lambda text: [])
        async with running(place) as rig:
            await rig.remember_all([*NOTES, handbook(40)])
    async with running(place) as rig:
        hits = await rig.memory.recall(QUESTION, k=1)
    assert texts(hits) == [handbook(40)] and not hits.degraded


async def test_a_model_agent_is_shown_the_passage_though_the_text_is_cut(sqlite_backend, tmp_path):
    app = App("desk")
    app.model_agent("helper", instructions="Help.")
    with ScriptedModel(["Done."]) as model:
        async with app.embedded(tmp_path, **sqlite_backend, models={"default": model.settings()}) as client:
            await client.memory.remember(" ".join([*FILLER * 25, ANSWER]))
            await (await client.submit(QUESTION, skills="helper")).result(timeout=60)
    assert model.requests[0].text.count(ANSWER) == 1
