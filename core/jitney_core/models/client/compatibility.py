"""Servers that are only roughly like OpenAI's. A reply that has been paid for is not thrown away over its envelope."""

import json
from contextlib import aclosing
from typing import Any

import httpx2
import msgspec
from openai import AsyncOpenAI, AsyncStream, NotGiven, Omit
from openai.types.chat import ChatCompletion

from jitney_core.models.client.chat_events import gather_reply
from jitney_core.models.client.streaming import current_stream, is_whole
from jitney_core.values import Json


def make_lenient(client: AsyncOpenAI, model: str) -> None:
    completions: Any = client.chat.completions

    async def create_leniently(
        *, extra_headers: Any, timeout: Any, extra_body: Any = None, **fields: Any
    ) -> ChatCompletion | str:
        # The SDK's own `create` walks the type hints of every message and tool, a cost that grows with the history.
        body = {name: value for name, value in fields.items() if not isinstance(value, Omit | NotGiven)}
        options: Any = {"headers": extra_headers, "timeout": timeout, "security": {"bearer_auth": True}}
        body |= extra_body or {}
        if stream := current_stream.get():
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        # The SDK's stream is used only for its HTTP response, whose body has not been read yet.
        opened = await client.post(
            "/chat/completions",
            cast_to=object,
            content=msgspec.json.encode(body),
            options=options,
            stream=True,
            stream_cls=AsyncStream[object],
        )
        async with aclosing(opened.response) as response:
            if stream and not is_whole(response):
                reply = await gather_reply(response, stream.hear)
            else:
                reply = await _whole_reply(response)
        match reply:
            case {"choices": [{"message": dict()} as choice, *_]}:
                return ChatCompletion.construct(**_completed(reply, choice, model))
        return response.text  # pydantic-ai reports text as an invalid response.

    completions.create = create_leniently


async def _whole_reply(response: httpx2.Response) -> Json:
    await response.aread()
    try:
        return response.json()
    except ValueError:
        return None


def _completed(reply: dict[str, Json], choice: dict[str, Json], model: str) -> dict[str, Json]:
    message = choice["message"] | {"role": "assistant"}
    if isinstance(calls := message.get("tool_calls"), list):
        message["tool_calls"] = list(map(_call, calls))
    finish = str(choice.get("finish_reason") or "stop")
    return {
        "id": str(reply.get("id") or ""),
        "object": "chat.completion",
        "created": 0,
        "model": str(reply.get("model") or model),
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": _usage(reply.get("usage")),
    }


def _call(call: Json) -> Json:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments") or ""
            written = arguments if isinstance(arguments, str) else json.dumps(arguments)
            return call | {
                "id": str(call.get("id") or ""),
                "type": "function",
                "function": {"name": name, "arguments": written},
            }
    return call


def _usage(usage: Json) -> Json:
    """A count that is missing is 0, and is then estimated."""
    given = usage if isinstance(usage, dict) else {}
    read, written, total = (
        count if isinstance(count := given.get(f"{name}_tokens"), int) else 0
        for name in ("prompt", "completion", "total")
    )
    if read and (thought := total - read - written) > 0:  # Gemini and xAI count their reasoning only in the total.
        given, written = given | {"completion_tokens_details": {"reasoning_tokens": thought}}, written + thought
    return given | {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
