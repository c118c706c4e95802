"""Putting a streamed chat completion together, as the reply that the server would otherwise have sent whole.

The SDK and pydantic-ai build several objects for each token, which is most of a worker's time when hundreds of replies
are streamed at once. And a whole reply can be read as leniently as any other.
"""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
import msgspec
from openai import APIError

from jitney_core.values import Json

_WRITTEN_IN_PIECES = ("content", "refusal", "reasoning_content", "reasoning")


async def gather_reply(response: httpx2.Response, hear: Callable[[str, bool], None]) -> Json:
    """`hear` gets each piece that the model writes, and whether it is of the text. It raises if the stream is cut."""
    reply = _Reply(hear)
    async for line in _lines(response):
        if line.startswith((b"data:", b"error:")):  # llama.cpp has used the second.
            name, _, data = line.partition(b":")
            if data.strip() == b"[DONE]":
                reply.finish = reply.finish or "stop"
            elif data.strip():
                event = _decode(data)
                if error := event if name == b"error" else event.get("error"):
                    said = error.get("message", error) if isinstance(error, dict) else error
                    raise APIError(str(said), response.request, body=error)
                reply.add(event)
    if not reply.finish:
        raise ConnectionError("the stream ended before the reply did")
    return reply.whole()


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:  # The slower parser also takes NaN, and half of a surrogate pair.
        return json.loads(data)


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    rest = b""
    async for data in response.aiter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            yield line
    yield rest


class _Reply:
    def __init__(self, hear: Callable[[str, bool], None]) -> None:
        self.finish = ""
        self._hear = hear
        self._envelope: dict[str, Json] = {}
        self._message: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []

    def add(self, event: dict[str, Any]) -> None:
        self._envelope |= {name: event[name] for name in ("id", "model", "usage") if event.get(name)}
        for choice in event.get("choices") or ():
            self.finish = choice.get("finish_reason") or self.finish
            for name, value in (choice.get("delta") or {}).items():
                if not value:
                    continue
                if name == "tool_calls":
                    for call in value:
                        self._add_call(call)
                elif name in _WRITTEN_IN_PIECES and isinstance(value, str):
                    self._message[name] = self._message.get(name, "") + value
                    self._hear(value, name == "content")
                elif name not in _WRITTEN_IN_PIECES:
                    self._message[name] = value

    def whole(self) -> Json:
        message = self._message | ({"tool_calls": self._calls} if self._calls else {})
        return self._envelope | {"choices": [{"message": message, "finish_reason": self.finish}]}

    def _add_call(self, piece: dict[str, Any]) -> None:
        function, id = piece.get("function") or {}, piece.get("id")
        call = next((it for it in reversed(self._calls) if it.get("index") == piece.get("index")), None)
        # Some servers give every call the same index, or none. A new id or a second name then starts the next call.
        if call is None or (id != call.get("id", id) if id else function.get("name") and call["function"]["name"]):
            call = {"function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        call |= {name: value for name, value in piece.items() if name != "function" and value not in (None, "")}
        arguments = function.get("arguments") or ""
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        call["function"]["arguments"] += written
        self._hear(written, False)
