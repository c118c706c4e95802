"""A model's reasoning is never its answer or its calls. It goes back to the provider, and has room of its own."""

import pytest

from jitney import Context, TaskError
from jitney.testing.model import Refusal, Reply, ScriptedModel
from jitney_core.models.reasoning import split_reasoning
from tests.models.test_loop import open_reviews
from tests.models.test_providers import HELLO, complete, models_for

DRAFT = '<tool_call>{"name": "pay", "arguments": {"amount": 900}}</tool_call>'
TAGS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<seed:think>", "</seed:think>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


@pytest.mark.parametrize(("opening", "closing"), TAGS)
async def test_only_what_follows_the_reasoning_is_the_reply(model, provider, opening, closing):
    model.play([f"{opening}Perhaps {DRAFT}, but no.\n{closing}\n\nSorry."])
    assert (await complete(model.settings(provider=provider))).text == "Sorry."


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (f"One.</think>{DRAFT} No.</think>Sorry.", "Sorry."),
        (f"Well. <think>{DRAFT}</think>Sorry.", "Well. Sorry."),
        (f"<think>I end with `</think>`. {DRAFT}</think>Sorry.", "Sorry."),
        ('Hm.</think>{"tag": "a </think> b"}', '{"tag": "a </think> b"}'),
    ],
)
def test_reasoning_is_removed_wherever_it_stands(reply, text):
    assert split_reasoning(reply).text == text


@pytest.mark.parametrize(
    "reply", [" Plain.\n", "It ends at `</think>`.", '{"tag": "<think>"}', "<a>1</a><reasoning>It is odd.</reasoning>"]
)
def test_an_answer_that_only_speaks_of_the_tags_stays_whole(reply):
    assert split_reasoning(reply).text == reply


async def test_a_call_that_the_server_found_in_unfinished_reasoning_is_no_call(model, provider):
    model.play([Reply("<think>I might call", [("pay", {"amount": 900})])])
    completion = await complete(model.settings(provider=provider))
    assert (completion.text, completion.actions) == ("", []) and completion.finish != "done"


async def test_a_call_that_was_only_drafted_is_not_made(app, model, tmp_path):
    paid = []

    @app.tool
    def pay(amount: int) -> None:
        paid.append(amount)

    app.model_agent("clerk", instructions="Be careful.", tools=[pay], recall=0)
    model.play([f"That would be {DRAFT}, but it is too old.</think>Sorry."])
    async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
        assert await (await client.submit("Pay 900.", skills="clerk")).result() == "Sorry."
    assert not paid


def limit_of(request):
    return request.body.get("max_tokens") or request.body["max_output_tokens"]


@pytest.fixture
def clerk(app):
    @app.tool(effect="read")
    def find(order: str) -> str:
        return "shipped"

    @app.tool(needs_approval=True)
    def pay(amount: int) -> str:
        return "paid"

    app.model_agent("clerk", instructions="Help.", tools=[find, pay], recall=0)


async def test_reasoning_goes_back_with_its_turn_also_after_a_replay(app, clerk, model, provider, tmp_path):
    twice = [("find", {"order": "A"}), ("find", {"order": "A"}), ("find", {"order": "B"})]
    paying = Reply(calls=[("pay", {"amount": 1})], reasoning="Now pay.", call_ids=["a"])
    model.play([Reply("Looking.", twice, reasoning="Look \0 first.", call_ids=["a", "b", "c"]), paying, "Done."])
    async with app.embedded(tmp_path, models={"default": model.settings(provider=provider)}) as client:
        task = await client.submit("Pay 1 for A.", skills="clerk")
        [review] = await open_reviews(client, 1)
        await review.approve()
        assert await task.result() == "Done."
    assert len(model.requests) == 3 and "paid" in model.requests[-1].last  # None was refused.


async def test_turns_that_another_model_made_go_as_text_to_one_that_wants_its_reasoning(app, clerk, model, tmp_path):
    def strict(request):
        has_turns = any(message["role"] == "assistant" for message in request.messages)
        return Refusal(400, "Function call is missing a thought_signature.") if has_turns else "It has shipped."

    model.play([Reply(calls=[("find", {"order": "A"})], reasoning="A private thought."), Refusal(503)])
    with ScriptedModel(strict) as spare:
        models = {"default": model.settings(retries=0, fallback=["spare"]), "spare": spare.settings(name="other")}
        async with app.embedded(tmp_path, models=models) as client:
            assert await (await client.submit("Where is A?", skills="clerk")).result() == "It has shipped."
    assert "shipped" in spare.requests[-1].text and "private" not in str([it.body for it in spare.requests])


async def test_reasoning_is_the_first_to_go_from_a_prompt_that_is_too_long(app, clerk, model, tmp_path):
    def answer(request):
        if "Long thought" in str(request.body):
            return Refusal(400, "prompt is too long")
        return (
            "Done." if "shipped" in request.text else Reply(calls=[("find", {"order": "A"})], reasoning="Long thought")
        )

    model.play(answer)
    async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
        assert await (await client.submit("Where is A?", skills="clerk")).result() == "Done."


async def test_a_model_that_is_seen_to_reason_gets_room_for_it(app, model, provider, tmp_path):
    @app.agent
    async def judge(ctx: Context) -> str:
        return await ctx.model("Is it fair?")

    model.play(lambda request: "Yes." if limit_of(request) > 9_000 else Reply(reasoning="Hm", finish="cut_off"))
    async with app.embedded(tmp_path, models={"default": model.settings(provider=provider)}) as client:
        assert await (await client.submit(skills="judge")).result() == "Yes."
        assert len(model.requests) == 2 and "briefer" not in model.requests[-1].text
        model.play(lambda request: Reply(reasoning="Hm", finish="cut_off"))
        with pytest.raises(TaskError, match="reasoning_tokens"):
            await (await client.submit(skills="judge")).result()


async def test_a_model_that_is_known_to_reason_has_room_at_once_within_its_window(model):
    model.play(lambda request: "Hi")
    await complete(model.settings(name="gpt-5.6"))
    await complete(model.settings(name="gpt-5.6", context_tokens=8_000))
    await complete(model.settings(reasoning_tokens=500))
    wide, narrow, given = map(limit_of, model.requests)
    assert wide == 4_096 + 25_000 and 7_900 < narrow < 8_000 and given == 4_096 + 500


@pytest.mark.parametrize("message", ["The valid range of max_tokens is [1, 8192].", "It exceeds the context length."])
async def test_the_room_for_reasoning_shrinks_to_what_the_server_allows(model, message):
    model.play(lambda request: Refusal(400, message) if limit_of(request) > 8_192 else "Hi")
    async with models_for(model.settings(reasoning_tokens=25_000, retries=0)) as models:
        assert (await models.complete(HELLO)).text == "Hi"
    assert limit_of(model.requests[-1]) > 7_000


async def test_reasoning_with_no_answer_after_it_is_not_an_empty_answer(model, provider):
    model.play([Reply(reasoning="The answer is yes.")])
    assert (await complete(model.settings(provider=provider))).finish == "malformed"
