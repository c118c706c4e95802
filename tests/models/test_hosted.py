"""Each named provider, through its own SDK, against a local server that answers in its format."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest

from jitney import SettingsError
from jitney.testing.model import Refusal, Reply
from jitney_core import values
from jitney_core.models import Action, Completion, Message, ModelsDown, Prompt
from jitney_core.models.client.connection import connect
from jitney_core.settings import load_settings
from tests.models.test_providers import HELLO, KEY, WEATHER, complete, models_for

OSLO, SIGNATURE = {"city": "Oslo"}, "c2lnbmVk"
ASKING = Prompt(HELLO.messages, "Be brief.", [WEATHER], temperature=0.3)


@pytest.fixture(autouse=True)
def no_cloud_credentials(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")


@contextmanager
def answering(reply, status=200):
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()


async def two_rounds(settings):
    """The first reply, which the second round gets as it would from a journal."""
    async with models_for(settings) as models:
        first = msgspec.convert(values.to_json(await models.complete(ASKING)), Completion)
        call = Action("weather", OSLO, "call00001")
        turn = [Message("assistant", first.text, [call], first.reasoning), Message("tool", "sunny", [call])]
        await models.complete(Prompt([*ASKING.messages, *turn], ASKING.system, ASKING.tools))
    assert [action.name for action in first.actions] == ["weather"] and first.finish == "done"
    return first


@pytest.mark.parametrize(
    ("provider", "name", "url", "path"),
    [
        ("openai", "gpt-5.6", "/v1", "/v1/responses"),
        ("openai-chat", "gpt-5.6", "/v1", "/v1/chat/completions"),
        ("openai", "desk", "/openai/deployments/desk?v=1", "/openai/deployments/desk/chat/completions?v=1"),
        ("anthropic", "claude-sonnet-4-6", "/v1?team=a", "/v1/messages?team=a"),
        (
            "azure",
            "desk",
            "/openai/deployments/desk?api-version=1",
            "/openai/deployments/desk/chat/completions?api-version=1",
        ),
        ("azure", "gpt-5.6", "/openai/v1", "/openai/v1/responses"),
        ("deepseek", "deepseek-reasoner", "/v1", "/v1/chat/completions"),
        ("ollama", "qwen3:8b", "/v1", "/v1/chat/completions"),
        ("vllm", "Qwen/Qwen3-8B", "/v1", "/v1/chat/completions"),
        ("groq", "llama-3.3-70b-versatile", "", "/openai/v1/chat/completions"),
    ],
)
async def test_a_provider_is_asked_at_its_own_path_and_only_once(model, provider, name, url, path):
    model.play([Reply(calls=[("weather", OSLO)]), "Sunny.", Refusal(500)])
    settings = {"provider": provider, "name": name, "url": model.url.removesuffix("/v1") + url, "api_key": KEY}
    await two_rounds(settings)
    with pytest.raises(ModelsDown):
        await complete(settings | {"retries": 0})
    assert [request.path for request in model.requests] == [path] * 3


async def test_openai_itself_is_spoken_to_through_responses_and_keeps_nothing(model):
    own = load_settings(models={"default": {"name": "gpt-4o", "api_key": KEY}}).models["default"]
    assert connect("default", own).uses_responses
    model.play(["Hi"])
    await complete(model.settings(provider="openai-responses", name="gpt-5.6"))
    assert model.requests[0].body["store"] is False
    assert "reasoning.encrypted_content" in model.requests[0].body["include"]


async def test_gemini_gets_its_signature_back_and_its_thoughts_are_counted():
    parts = [
        {"text": "Hm.", "thought": True},
        {"functionCall": {"name": "weather", "args": OSLO}, "thoughtSignature": SIGNATURE},
    ]
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 5, "thoughtsTokenCount": 100, "totalTokenCount": 114}
    reply = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }
    with answering(reply) as (url, bodies):
        first = await two_rounds({"provider": "google", "name": "gemini-3-pro-preview", "url": url, "api_key": KEY})
    assert (first.text, first.usage.tokens) == ("", 114) and SIGNATURE in bodies[1]


@pytest.mark.parametrize(
    ("reason", "finish"), [("OTHER", "broken_off"), ("SAFETY", "refused"), ("MALFORMED_FUNCTION_CALL", "malformed")]
)
async def test_geminis_other_endings_are_no_answer(reason, finish):
    reply = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Well"}]}, "finishReason": reason}]}
    with answering(reply) as (url, _):
        assert (await complete({"provider": "google", "name": "gemini-made-up", "url": url})).finish == finish


async def test_gemini_gets_its_signature_back_through_chat_completions():
    call = {
        "function": {"name": "weather", "arguments": OSLO},
        "extra_content": {"google": {"thought_signature": SIGNATURE}},
    }
    with answering({"choices": [{"message": {"tool_calls": [call]}}]}) as (url, bodies):
        await two_rounds({"name": "gemini-3-pro-preview", "url": url})
    assert SIGNATURE in bodies[1]


async def test_bedrock_gets_its_signature_back_and_does_not_retry_by_itself():
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}
    content = [thought, {"toolUse": {"toolUseId": "use1", "name": "weather", "input": OSLO}}]
    reply = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "tool_use"}
    reply["usage"] = {"inputTokens": 9, "outputTokens": 5, "totalTokens": 14}
    settings = {"provider": "bedrock", "name": "us.anthropic.claude-sonnet-4-6", "retries": 0}
    with answering(reply) as (url, bodies):
        await two_rounds(settings | {"url": url})
    assert SIGNATURE in bodies[1]
    with answering({"message": "Busy."}, 503) as (url, bodies), pytest.raises(ModelsDown, match="Busy"):
        await complete(settings | {"url": url})
    assert len(bodies) == 1


async def test_a_call_that_groq_could_not_read_is_not_made():
    written = json.dumps({"name": "weather", "arguments": OSLO})
    error = {"message": "No.", "type": "invalid_request_error", "code": "tool_use_failed", "failed_generation": written}
    with answering({"error": error}, 400) as (url, _):
        assert (
            await complete({"provider": "groq", "name": "qwen/qwen3-32b", "url": url}, ASKING)
        ).finish == "malformed"


def test_a_provider_must_be_one_that_pydantic_ai_has():
    assert load_settings(models={"default": {"name": "a", "provider": "together"}})
    with pytest.raises(SettingsError, match=r"no provider 'gemini'.*google"):
        load_settings(models={"default": {"name": "a", "provider": "gemini"}})
