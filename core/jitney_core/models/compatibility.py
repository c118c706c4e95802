"""Servers that are only roughly like OpenAI's. A reply that has been paid for is not thrown away over its envelope."""

import json
from typing import Any

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion

from jitney_core.values import Json

_FINISHES = {"length": "length", "max_tokens": "length", "content_filter": "content_filter", "tool_calls": "tool_calls"}


def make_lenient(client: AsyncOpenAI, model: str) -> None:
    completions: Any = client.chat.completions
    create = completions.with_raw_response.create

    async def create_leniently(*, messages: Any, extra_body: Any = None, **options: Any) -> ChatCompletion | str:
        # The SDK walks the type hints of every message, a cost that grows with the history. It spares `extra_body`.
        response = await create(messages=[], extra_body={"messages": messages, **(extra_body or {})}, **options)
        try:
            reply = response.http_response.json()
        except ValueError:
            reply = None
        match reply:
            case {"choices": [{"message": dict()} as choice, *_]}:
                return ChatCompletion.construct(**_completed(reply, choice, model))
        return str(response.http_response.text)  # pydantic-ai reports text as an invalid response.

    completions.create = create_leniently


def _completed(reply: dict[str, Json], choice: dict[str, Json], model: str) -> dict[str, Json]:
    message = choice["message"] | {"role": "assistant"}
    if isinstance(calls := message.get("tool_calls"), list):
        message["tool_calls"] = list(map(_call, calls))
    finish = _FINISHES.get(str(choice.get("finish_reason")), "stop")
    return {
        "id": str(reply.get("id") or ""),
        "object": "chat.completion",
        "created": 0,
        "model": str(reply.get("model") or model),
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": _usage(reply.get("usage")),
    }


def _call(call: Json) -> Json:
    """Its id does not matter, since a history has ids of our own."""
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments") or ""
            written = arguments if isinstance(arguments, str) else json.dumps(arguments)
            return {"id": "call", "type": "function", "function": {"name": name, "arguments": written}}
    return call


def _usage(usage: Json) -> Json:
    """Without both counts it is left out, and then estimated."""
    match usage:
        case {"prompt_tokens": int(read), "completion_tokens": int(written)}:
            return usage | {"total_tokens": read + written}
    return None
