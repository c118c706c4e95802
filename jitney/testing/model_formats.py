"""The scripted model's requests and replies, in each provider's format."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Provider = Literal["openai", "openai-responses", "anthropic"]

_OPENAI = r"(/v1|/openai(/v1|/deployments/[^/]+)?)"  # Also as Azure and Groq have it.
PATHS: dict[str, Provider] = {
    f"{_OPENAI}/chat/completions": "openai",
    f"{_OPENAI}/responses": "openai-responses",
    "/v1/messages": "anthropic",
}


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Any]] = ()
    """Names with arguments. Arguments given as text are sent as they are, so they can be broken."""
    finish: Literal["done", "cut_off", "broken_off", "refused"] = "done"
    tokens: tuple[int, int] | None = None
    """Input and output. Unset: one for every four bytes."""
    call_ids: Sequence[str] = ()
    delay_seconds: float = 0.0
    reasoning: str = ""
    """A later request that has this reply's calls is refused unless the reasoning comes back with them."""
    pieces: Sequence[str] = ()
    """The text as it is streamed, in place of `text`. Unset: a word at a time."""
    piece_seconds: float = 0.0
    """The pause before each piece but the first."""
    before_piece: Callable[[int], object] | None = None
    """Called with each piece's number, from 0, in the request's own thread. It may block, to hold the stream there."""
    drop_after: int | None = None
    """The connection of a streamed reply is lost after this many pieces."""

    def __post_init__(self) -> None:
        if self.pieces:
            object.__setattr__(self, "text", "".join(self.pieces))


@dataclass(frozen=True)
class Refusal:
    """An HTTP error."""

    status: int
    message: str = "The script refused the request."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    provider: Provider
    body: dict[str, Any]
    headers: dict[str, str]
    """With their names in lower case."""
    at: float
    """By `time.monotonic`."""
    path: str = ""
    """With its query."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """As they were sent."""
        messages: list[dict[str, Any]] = self.body["input" if self.provider == "openai-responses" else "messages"]
        return messages

    @cached_property
    def text(self) -> str:
        """The system prompt and every message, tool results included."""
        parts = [self.body.get("system"), self.body.get("instructions"), *self.messages]
        return "\n".join(filter(None, map(_text_of, parts)))

    @property
    def last(self) -> str:
        """The text of the last message."""
        return _text_of(self.messages[-1])

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]


def response_to(request: Request, reply: Reply, number: int, size: int) -> dict[str, Any]:
    tokens = reply.tokens or (size // 4, len(f"{reply.reasoning}{reply.text}{reply.calls}") // 4 + 1)
    ids = reply.call_ids or [f"call_{number}_{index}" for index in range(len(reply.calls))]
    write = {"openai": _as_chat, "openai-responses": _as_responses, "anthropic": _as_anthropic}[request.provider]
    return {"id": f"reply_{number}", "model": request.body["model"]} | write(reply, ids, *tokens)


def signature_of(reasoning: str) -> str:
    return hashlib.sha256(reasoning.encode()).hexdigest()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _as_chat(reply: Reply, ids: Sequence[str], read: int, written: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
            for id, (name, arguments) in zip(ids, reply.calls, strict=True)
        ]
    finishes = {"cut_off": "length", "broken_off": "abort", "refused": "content_filter"}
    finish = finishes.get(reply.finish, "tool_calls" if reply.calls else "stop")
    return {
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _as_responses(reply: Reply, ids: Sequence[str], read: int, written: int) -> dict[str, Any]:
    output: list[dict[str, Any]] = []
    signature = signature_of(reply.reasoning)
    if reply.reasoning:
        output.append({"type": "reasoning", "id": f"rs_{signature}", "summary": [], "encrypted_content": signature})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{signature}", "role": "assistant", "content": content})
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        output.append(
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": as_text(arguments)}
        )
    reason = {"cut_off": "max_output_tokens", "refused": "content_filter"}.get(reply.finish)
    return {
        "object": "response",
        "created_at": int(time.time()),
        "status": "completed" if reply.finish == "done" else "incomplete",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written},
    }


def _as_anthropic(reply: Reply, ids: Sequence[str], read: int, written: int) -> dict[str, Any]:
    content: list[dict[str, Any]] = []
    if reply.reasoning:
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": signature_of(reply.reasoning)})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        content.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    finishes = {"cut_off": "max_tokens", "broken_off": "pause_turn", "refused": "refusal"}
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": finishes.get(reply.finish, "tool_use" if reply.calls else "end_turn"),
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text") or content.get("content") or content.get("output"))
    return content or ""
