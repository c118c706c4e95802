"""The wire formats, and their errors, against a local server."""

import sys
from contextlib import asynccontextmanager

import pytest

from jitney import SettingsError
from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.models import Action, Message, ModelError, Models, ModelsDown, Offer, Prompt
from jitney_core.models.client.connection import connect
from jitney_core.settings import load_settings

HELLO = Prompt([Message("user", "Hello")], "Be brief.", temperature=0.3)
WEATHER = Offer("weather", "Today's.", {"type": "object", "properties": {"city": {"type": "string"}}})
KEY = "sk-made-up-0123456789"


@asynccontextmanager
async def models_for(default, **others):
    models = Models(load_settings(models={"default": default, **others}).models, None)
    try:
        yield models
    finally:
        await models.close()


async def complete(settings, prompt=HELLO, **others):
    async with models_for(settings, **others) as models:
        return await models.complete(prompt)


async def test_calls_results_usage_and_cost_cross_the_wire(model, provider):
    model.play([Reply("Next.", [("weather", {"city": "Oslo"})], tokens=(1_000, 100))])
    earlier = Action("weather", {"city": "Rome"}, "call00001")
    history = [*HELLO.messages, Message("assistant", "", [earlier]), Message("tool", "sunny", [earlier])]
    settings = model.settings(provider=provider, input_price=2, output_price=10, max_output_tokens=77)
    completion = await complete(settings, Prompt(history, "Be brief.", [WEATHER]))

    [request], [action] = model.requests, completion.actions
    limit = request.body["max_output_tokens" if provider == "openai-responses" else "max_tokens"]
    assert (request.provider, request.tools, limit) == (provider, ["weather"], 77)
    assert request.text.split("\n")[:2] == ["Be brief.", "Hello"] and request.last == "sunny"
    assert action.name == "weather" and action.arguments in ({"city": "Oslo"}, '{"city": "Oslo"}')
    assert (completion.text, completion.usage.tokens, completion.usage.money) == ("Next.", 1_100, 0.003)


@pytest.mark.parametrize(("provider", "name"), [("openai", "gpt-4o"), ("anthropic", "claude-sonnet-4-6")])
async def test_a_known_model_has_its_list_price_and_another_is_marked_unpriced(model, provider, name):
    model.play(lambda request: Reply("Hi", tokens=(10_000, 0)))
    assert 0.001 < (await complete(model.settings(provider=provider, name=name))).usage.money < 0.1
    assert (await complete(model.settings(provider=provider))).usage.unpriced


async def test_tokens_are_estimated_when_a_server_does_not_count_them(model):
    model.play([Reply("Hi there", tokens=(0, 0))])
    completion = await complete(model.settings())
    assert completion.details["estimated"] and completion.usage.input_tokens and completion.usage.output_tokens


@pytest.mark.parametrize("finish", ["cut_off", "broken_off", "refused"])
async def test_an_unfinished_reply_says_so(model, provider, finish):
    model.play([Reply("Well", finish=finish)])
    assert (await complete(model.settings(provider=provider))).finish == finish


async def test_a_bad_key_fails_at_once_names_its_setting_and_is_never_shown(model, provider, monkeypatch):
    monkeypatch.setenv("DESK_KEY", KEY + "\n")
    settings = model.settings(provider=provider, api_key="${DESK_KEY}", fallback=["spare"])
    model.play([Refusal(401, f"Incorrect API key: {KEY}"), Refusal(503, f"No route for {KEY}"), "Hi"])
    with pytest.raises(ModelError, match=r"DESK_KEY \(models.default.api_key\)") as caught:
        await complete(settings, spare=model.settings())
    [request] = model.requests
    assert KEY in request.headers.get("x-api-key", request.headers.get("authorization"))
    assert caught.value.code == "bad_key" and KEY not in str(caught.value)
    assert "No route for ***" in (await complete(settings, spare=model.settings())).details["failures"][0]


async def test_a_providers_usual_key_goes_to_no_other_server(model, provider, monkeypatch):
    variable = f"{provider.partition('-')[0].upper()}_API_KEY"
    own = load_settings(models={"default": {"provider": provider, "name": "any"}}).models["default"]
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ModelError, match=f"Set the variable {variable}"):
        connect("default", own)
    monkeypatch.setenv(variable, KEY)
    assert connect("default", own).key.value == KEY
    model.play(["Hi"])
    await complete(model.settings(provider=provider))
    assert KEY not in str(model.requests[0].headers)


async def test_retry_after_is_waited_out(model, provider):
    model.play([Refusal(429, "Slow down", headers={"Retry-After": "1"}), "Hi"])
    assert (await complete(model.settings(provider=provider))).text == "Hi"
    assert model.requests[1].at - model.requests[0].at > 0.99


@pytest.mark.parametrize(
    ("trouble", "tries"),
    [
        (Refusal(500), 2),
        (Refusal(529, "Overloaded", "overloaded_error"), 2),
        (Refusal(429, headers={"Retry-After": "3600"}), 1),
        (Refusal(404, "No such model"), 1),
    ],
)
async def test_a_model_in_trouble_gives_way_to_its_fallback_and_is_then_passed_over(model, provider, trouble, tries):
    model.play(lambda request: trouble)
    with ScriptedModel(["One", "Two"]) as spare:
        first = model.settings(provider=provider, retries=1, fallback=["spare"])
        async with models_for(first, spare=spare.settings()) as models:
            replies = [await models.complete(HELLO), await models.complete(HELLO)]
    assert [(reply.text, reply.model) for reply in replies] == [("One", "spare"), ("Two", "spare")]
    assert len(model.requests) == tries and replies[0].details["failures"]


async def test_it_is_known_when_the_whole_chain_is_down_and_when_it_is_back(model):
    model.play([Refusal(503, "Asleep"), "Hi"])
    with ScriptedModel(lambda request: Reply("Late", delay_seconds=60)) as slow:
        spare = slow.settings(retries=0, timeout_seconds=0.05, fallback=["default"])
        async with models_for(model.settings(retries=0, fallback=["spare"]), spare=spare) as models:
            with pytest.raises(ModelsDown, match=r"'default': HTTP 503: Asleep.*'spare'"):
                await models.complete(HELLO)
            models.reply_share = 0.25
            await models.complete(HELLO)
            assert model.requests[-1].body["max_tokens"] == 1_024


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("openai", Refusal(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")),
        ("openai", Refusal(400, "the request exceeds the available context size", "exceed_context_size_error")),
        ("anthropic", Refusal(400, "prompt is too long: 210000 tokens > 200000 maximum", "invalid_request_error")),
    ],
)
async def test_a_prompt_that_is_too_long_is_recognised(model, provider, refusal):
    model.play([refusal])
    with pytest.raises(ModelError) as caught:
        await complete(model.settings(provider=provider))
    assert caught.value.code == "context_length"


@pytest.mark.parametrize(
    ("provider", "option", "message"),
    [
        ("openai", "temperature", "Unsupported value: 'temperature' does not support 0.3 with this model."),
        ("openai", "max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("openai", "tools", "registry.ollama.ai/library/gemma:2b does not support tools"),
    ],
)
async def test_a_setting_that_a_model_rejects_is_left_out_from_then_on(model, provider, option, message):
    model.play(lambda request: Refusal(400, message) if option in request.body else "Hi")
    prompt = Prompt(HELLO.messages, tools=[WEATHER], temperature=0.3)
    async with models_for(model.settings(provider=provider, retries=0)) as models:
        replies = [await models.complete(prompt), await models.complete(prompt)]
    assert len(model.requests) == 3 and replies[1].details["left_out"] == [option]


async def test_a_bound_too_long_for_a_grammar_is_not_sent(model):
    model.play(["{}"])
    schema = {"type": "object", "properties": {"maxItems": {"maxLength": 20_000, "minLength": 1}}}
    await complete(model.settings(), Prompt(HELLO.messages, output=schema))
    assert model.requests[0].body["response_format"]["json_schema"]["schema"]["properties"] == {
        "maxItems": {"minLength": 1}
    }


async def test_a_missing_extra_is_named_with_its_install_command(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "jitney_core.models.client.server", None)
    with pytest.raises(ModelError, match=r"pip install 'jitney\[models\]'"):
        await complete(model.settings())


def test_a_fallback_must_be_a_model():
    with pytest.raises(SettingsError, match="falls back on 'spar', which is not one of default, spare"):
        load_settings(models={"default": {"name": "a", "fallback": ["spar"]}, "spare": {"name": "b"}})
