"""Servers that are only roughly like OpenAI's."""

import json

import pytest

from jitney.testing.model import ScriptedModel
from jitney_core.models import ModelsDown
from tests.models.test_providers import complete


async def completion_of(reply, **settings):
    class Bare(ScriptedModel):
        def _answer(self, request, size):
            return reply

    with Bare() as model:
        return await complete(model.settings(retries=0, **settings))


@pytest.mark.parametrize(
    ("usage", "counted"),
    [(None, False), ({}, False), ({"total_tokens": 7}, False), ({"prompt_tokens": 5, "completion_tokens": 2}, True)],
)
async def test_a_reply_needs_only_its_message(usage, counted):
    completion = await completion_of({"choices": [{"message": {"content": "Hi"}}], "usage": usage})
    assert (completion.text, completion.finish) == ("Hi", "done")
    assert completion.usage.tokens == 7 if counted else completion.details["estimated"]


@pytest.mark.parametrize("arguments", ['{"city": "Oslo"}', {"city": "Oslo"}])
async def test_a_call_needs_only_its_name_and_arguments(arguments):
    message = {"tool_calls": [{"function": {"name": "weather", "arguments": arguments}}] * 2}
    completion = await completion_of({"choices": [{"message": message}]})
    assert [(it.name, json.loads(it.arguments)) for it in completion.actions] == [("weather", {"city": "Oslo"})] * 2


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("eos", "done"), ("length", "cut_off"), ("max_tokens", "cut_off"), ("abort", "broken_off"), ("new", "broken_off")],
)
async def test_only_a_known_ending_is_a_whole_reply(reason, finish):
    reply = {"choices": [{"message": {"content": "Hi"}, "finish_reason": reason}]}
    assert (await completion_of(reply)).finish == finish


@pytest.mark.parametrize("reply", [{"choices": []}, {"error": "busy"}, [], {"choices": [{"message": "Hi"}]}])
async def test_a_reply_without_a_message_is_a_passing_fault(reply):
    with pytest.raises(ModelsDown, match="Invalid response"):
        await completion_of(reply)


@pytest.mark.parametrize("name", ["scripted", "gemini-2.5-pro"])
@pytest.mark.parametrize("details", [None, {"reasoning_tokens": 900}])
@pytest.mark.parametrize("written", [10, 910])
async def test_thinking_is_counted_once_wherever_the_server_puts_it(name, details, written):
    usage = {"prompt_tokens": 90, "completion_tokens": written, "total_tokens": 1_000}
    reply = {"choices": [{"message": {"content": "Hi"}}], "usage": usage | {"completion_tokens_details": details}}
    assert (await completion_of(reply, name=name)).usage.output_tokens == 910
