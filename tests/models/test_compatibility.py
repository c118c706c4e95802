"""Servers that are only roughly like OpenAI's."""

import json

import pytest

from jitney.testing.model import ScriptedModel
from jitney_core.models import ModelsDown
from tests.models.test_providers import complete


async def completion_of(reply):
    class Bare(ScriptedModel):
        def _answer(self, request, size):
            return reply

    with Bare() as model:
        return await complete(model.settings(retries=0))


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


@pytest.mark.parametrize(("reason", "finish"), [("eos", "done"), ("length", "cut_off"), ("max_tokens", "cut_off")])
async def test_a_cut_is_known_by_either_name(reason, finish):
    reply = {"choices": [{"message": {"content": "Hi"}, "finish_reason": reason}]}
    assert (await completion_of(reply)).finish == finish


@pytest.mark.parametrize("reply", [{"choices": []}, {"error": "busy"}, [], {"choices": [{"message": "Hi"}]}])
async def test_a_reply_without_a_message_is_a_passing_fault(reply):
    with pytest.raises(ModelsDown, match="Invalid response"):
        await completion_of(reply)
