"""A model's reasoning is never its answer or its calls."""

import pytest

from jitney.testing.model import Reply
from jitney_core.models.reasoning import split_reasoning
from tests.models.test_providers import complete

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
