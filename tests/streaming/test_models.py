"""The model client's side of streaming, against a local server in each provider's format."""

import json

import httpx2
import pytest

from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.models import Prompt
from jitney_core.models.client.chat_events import gather_reply
from tests.models.conftest import model as model
from tests.models.conftest import short_backoff as short_backoff
from tests.models.test_providers import HELLO, WEATHER, models_for


class Heard:
    def __init__(self):
        self.text, self.ever = "", []

    def add(self, text):
        self.text += text
        self.ever.append(self.text)

    def clear(self):
        self.text = ""


async def streamed(settings, prompt=HELLO, **others):
    heard = Heard()
    async with models_for(settings, **others) as models:
        return await models.complete(prompt, draft=heard), heard


every_format = pytest.mark.parametrize("provider", ["openai", "deepseek", "openai-responses", "anthropic"])


@every_format
@pytest.mark.parametrize("finish", ["done", "cut_off", "broken_off", "refused"])
async def test_a_streamed_reply_is_read_as_the_same_reply_sent_whole(model, provider, finish):
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})] if finish == "done" else []
    model.play(lambda _: Reply("Let me look, Ana.", calls, finish, (900, 40), reasoning="Hidden thoughts."))
    settings, prompt = model.settings(provider=provider), Prompt(HELLO.messages, tools=[WEATHER])
    completion, heard = await streamed(settings, prompt)
    async with models_for(settings) as models:
        whole = await models.complete(prompt)

    def gist(it):
        arguments = [json.loads(a.arguments) if isinstance(a.arguments, str) else a.arguments for a in it.actions]
        return it.finish, it.finish == "done" and (it.text, arguments, it.usage.tokens, bool(it.reasoning))

    assert model.requests[0].body["stream"] and not model.requests[-1].body.get("stream")
    assert gist(completion) == gist(whole)
    assert heard.ever[:4] == ["Let", "Let me", "Let me look,", "Let me look, Ana."]


@every_format
async def test_a_broken_stream_is_taken_back_and_counted_and_the_fallback_answers(model, provider):
    model.play(Reply("The wrong start of it", drop_after=3))
    with ScriptedModel(Reply("Right.", tokens=(100, 10))) as spare:
        first = model.settings(provider=provider, retries=0, fallback=["spare"])
        completion, heard = await streamed(first, spare=spare.settings())

    assert (completion.text, completion.model, heard.text) == ("Right.", "spare", "Right.")
    assert "The wrong start" in heard.ever
    assert completion.usage.input_tokens > 100 and completion.usage.output_tokens > 10


@every_format
async def test_a_stream_that_closes_cleanly_before_its_end_is_no_answer(model, provider, monkeypatch):
    whole = model._streamed
    monkeypatch.setattr(model, "_streamed", lambda *given: (it for it in list(whole(*given))[:6]))
    model.play(Reply("One two three four five six seven eight"))
    completion, heard = await streamed(model.settings(provider=provider, retries=0))

    assert (completion.finish, completion.text, heard.text) == ("broken_off", "", "")
    assert completion.usage.output_tokens


@every_format
async def test_a_server_that_ignores_stream_is_asked_only_once(model, provider, monkeypatch):
    monkeypatch.setattr(model, "_streamed", lambda request, reply, whole: whole)
    model.play("All at once.")
    completion, _ = await streamed(model.settings(provider=provider))
    assert (completion.text, len(model.requests)) == ("All at once.", 1)


async def test_a_server_that_refuses_to_stream_is_asked_without(model):
    model.play([Refusal(400, "Your organization must be verified to stream this model."), "Whole."])
    completion, _ = await streamed(model.settings(retries=0))
    assert (completion.text, completion.details["left_out"]) == ("Whole.", ["stream"])


@pytest.mark.parametrize("named", [True, False])
async def test_reasoning_that_the_prompt_opened_is_held_back_once_it_is_expected(model, named):
    model.play(lambda _: "I could lie. </think> The answer is four.")
    first, second = Heard(), Heard()
    async with models_for(model.settings(name="DeepSeek-R1-Distill" if named else "local")) as models:
        for heard in (first, second):
            await models.complete(HELLO, draft=heard)

    assert first.text == second.text == "The answer is four."
    assert not any("lie" in text for text in (first.ever if named else []) + second.ever)


async def test_calls_without_indexes_or_ids_are_kept_apart():
    calls = [{"function": {"name": "weather", "arguments": {"city": city}}} for city in ("Oslo", "Rome")]
    events = [f"data:{json.dumps({'choices': [{'delta': {'tool_calls': [call]}}]})}\r\n\r\n" for call in calls]
    reply = await gather_reply(httpx2.Response(200, text="".join(events) + "data: [DONE]"), lambda *_: None)

    written = [call["function"]["arguments"] for call in reply["choices"][0]["message"]["tool_calls"]]
    assert written == ['{"city": "Oslo"}', '{"city": "Rome"}']
