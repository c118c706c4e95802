"""What a model is shown of files, at its HTTP boundary."""

import base64
import json
from contextlib import asynccontextmanager

import pytest

from jitney import File, TaskFailed
from jitney.testing import Refusal, Reply, ScriptedModel
from jitney_core.models import Message, Models, Prompt
from jitney_core.services import file_store
from jitney_core.settings.models import ModelSettings
from jitney_core.store import Change
from tests.conversations.desk import Chat
from tests.files.studio import PNG, noise

PHOTO = File("kettle.png", PNG + noise(3_000))
MANUAL = File("说明书", b"%PDF-1.7 " + noise(3_000, 1))


def encoded(file):
    return base64.b64encode(file.data).decode()


def shows(request, file):
    return encoded(file) in json.dumps(request.body)


def text_only(request):
    if "data:image/png;base64,i" in (sent := json.dumps(request.body)):
        return Refusal(400, f"Invalid content type. image_url is not supported: {sent[sent.index('base64,') :]}")
    return "Words only."


@pytest.fixture
def crew(studio, sqlite_backend, tmp_path):
    @asynccontextmanager
    async def running(script, **settings):
        with ScriptedModel(script) as model:
            models = {"default": model.settings(**settings)}
            async with studio.app.embedded(tmp_path, **sqlite_backend, models=models) as client:
                yield client, model

    return running


async def say(client, text, *files, skills="helper", user="ana"):
    return await (await client.submit(text, skills=skills, files=files, conversation="c", user=user)).result()


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic"])
async def test_each_provider_gets_pictures_and_pdfs(provider):
    with ScriptedModel("A kettle.") as model:
        models = Models({"default": ModelSettings(**model.settings(provider=provider, api_key="key"))}, None)
        await models.complete(Prompt([Message("user", "What?", files=[PHOTO, MANUAL]), Message("user", "Be brief.")]))
        await models.close()
    assert shows(model.requests[0], PHOTO)
    assert shows(model.requests[0], MANUAL)


async def test_a_model_agent_sees_files_and_passes_them_on_and_the_journal_has_none_of_their_bytes(crew):
    table = File("orders.csv", b"id,amount")
    calls = [("weigh", {"photo": table.reference()}), ("snap", {})]
    async with crew([Reply(calls=calls), "It leaks.", "A kettle."]) as (client, model):
        task = await client.submit("What is wrong?", skills="helper", files=[PHOTO, table])
        assert await task.result() == "It leaks."
        assert encoded(PHOTO)[:40] not in repr(await task.journal())
        assert await say(client, "", MANUAL, skills="caption") == "A kettle."
        with pytest.raises(TaskFailed, match=r"cannot be shown <File 'orders\.csv'"):
            await say(client, "", table, skills="caption")
    first, second, captioned = model.requests
    assert shows(first, PHOTO)
    assert table.id in first.text
    assert not shows(first, table)
    assert '"weigh">\n9\n' in second.text
    assert shows(second, File("", PNG + b"the screen"))
    assert shows(captioned, MANUAL)


async def test_a_later_turn_sees_an_earlier_picture_or_is_told_that_it_has_gone(crew):
    async with crew(lambda _: "I see.") as (client, model):
        await say(client, "Look.", PHOTO)
        await say(client, "What colour is it?")
        await say(client, "And mine?", user="bo")
        stored = client._transport.files
        [key] = await stored._keys(file_store._FILES, "")
        await stored._store.commit(file_store._remove(Change("files"), key))
        await say(client, "And the lid?")
    assert [shows(request, PHOTO) for request in model.requests] == [True, True, False, False]
    assert "kettle.png" not in model.requests[2].text
    assert "kettle.png has expired" in model.requests[3].text


async def test_a_picture_answers_a_models_question_and_the_turn_goes_on(crew):
    async with crew([Reply(calls=[("jitney_ask_user", {"question": "A photo?"})]), "I see."]) as (client, model):
        chat = Chat(client, skills="helper")
        asked = await chat.say("It leaks.")
        reply = await chat.say("From the left", files=[PHOTO])
    assert (reply.task_id, reply.value) == (asked.task_id, "I see.")
    assert shows(model.requests[-1], PHOTO) and "From the left" in model.requests[-1].text


async def test_a_model_that_refuses_a_picture_fails_that_turn_clearly_and_no_later_one(crew):
    async with crew(text_only) as (client, _):
        task = await client.submit("Look.", skills="helper", files=[PHOTO], conversation="c", user="ana")
        with pytest.raises(TaskFailed, match=r"cannot be shown 'kettle\.png'.*accepts_files") as failure:
            await task.result()
        assert failure.value.code == "files_refused"
        assert encoded(PHOTO)[:40] not in repr(await task.journal())
        assert await say(client, "Never mind.") == "Words only."


async def test_a_model_that_takes_no_files_is_told_of_them_and_not_shown_them(crew):
    async with crew(text_only, accepts_files=False) as (client, model):
        assert await say(client, "Look.", PHOTO) == "Words only."
        with pytest.raises(TaskFailed, match="accepts_files is false"):
            await say(client, "", PHOTO, skills="caption")
    [request] = model.requests
    assert "is not shown" in request.text
