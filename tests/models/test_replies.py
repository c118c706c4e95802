"""Replies that are not whole, and refusals that concern only one prompt."""

import pytest

from jitney import Context, TaskError
from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.models import Message, ModelError, Prompt
from tests.models.test_providers import HELLO, KEY, complete, models_for


@pytest.mark.parametrize(
    "first",
    [
        Reply("You may cancel", finish="broken_off"),
        Reply(calls=[("pay", {"amount": 9})], finish="broken_off"),
        Refusal(400, "Failed to call a function.", "tool_use_failed"),
    ],
)
async def test_a_reply_that_is_not_whole_is_counted_and_asked_for_again(app, model, tmp_path, first):
    paid = []

    @app.tool
    def pay(amount: int) -> None:
        paid.append(amount)

    app.model_agent("clerk", instructions="Help.", tools=[pay], recall=0)
    model.play([first, Reply("Only within 14 days.", tokens=(1, 1))])
    async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
        task = await client.submit("May I cancel?", skills="clerk")
        assert await task.result() == "Only within 14 days." and not paid
        assert (await task.status()).usage.tokens > 2


async def test_a_fallback_answers_after_a_reply_that_broke_off(model):
    model.play([Reply("You may", finish="broken_off")])
    with ScriptedModel(["Hi"]) as spare:
        async with models_for(model.settings(fallback=["spare"]), spare=spare.settings()) as models:
            assert [(await models.complete(HELLO)).finish for _ in range(2)] == ["broken_off", "done"]


@pytest.mark.parametrize(
    ("refusal", "answered_by"),
    [
        (Refusal(400, "The prompt was stopped.", "content_filter"), "default"),
        (Refusal(400, "Content Exists Risk"), "default"),
        (Refusal(400, "Message 3 is not valid."), "spare"),
    ],
)
async def test_one_refused_prompt_does_not_cost_others_their_model(model, provider, refusal, answered_by):
    model.play([refusal, "Hi"])
    with ScriptedModel(["Spare"]) as spare:
        async with models_for(model.settings(provider=provider, fallback=["spare"]), spare=spare.settings()) as models:
            first, second = await models.complete(HELLO), await models.complete(HELLO)
    assert (first.model, first.finish == "refused", second.text) == (answered_by, answered_by == "default", "Hi")


async def test_forbidden_gives_the_servers_reason_without_the_key_and_tries_the_fallback(model, provider):
    model.play(lambda request: Refusal(403, f"{KEY[:6]}****{KEY[-4:]} may not use it in this region."))
    settings = model.settings(provider=provider, api_key=KEY)
    with pytest.raises(ModelError, match=r"403: \*\*\* may not use it in this region"):
        await complete(settings)
    with ScriptedModel(["Hi"]) as spare:
        assert (await complete(settings | {"fallback": ["spare"]}, spare=spare.settings())).text == "Hi"


async def test_a_prompt_that_the_server_cut_in_silence_fails_and_is_counted(app, model, tmp_path):
    @app.agent
    async def audit(ctx: Context) -> str:
        return await ctx.model("It was sent on time. " * 700)

    model.play([Reply("All is well.", tokens=(2_050, 4))])
    async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
        task = await client.submit(skills="audit")
        with pytest.raises(TaskError, match="cut the prompt") as caught:
            await task.result()
        assert caught.value.code == "context_length" and (await task.status()).usage.tokens == 2_054


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("word " * 3_000, 3_000), ("=" * 40_000, 700), ("订单已经发出" * 900, 2_700)],
    ids=["words", "signs", "Chinese"],
)
async def test_a_prompt_that_takes_few_tokens_is_not_taken_for_a_cut_one(model, text, tokens):
    model.play([Reply("Hi", tokens=(tokens, 1))])
    assert (await complete(model.settings(), Prompt([Message("user", text)]))).text == "Hi"
