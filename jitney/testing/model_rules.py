"""What the real providers refuse, so that the scripted model refuses it too."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jitney.testing.model_formats import Reply, Request, signature_of

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NEEDS_RESPONSES = re.compile(r"gpt-(5\.6|6)")


class Rules:
    def __init__(self) -> None:
        self._states: dict[str, set[str | None]] = {}
        """For each tool that has been called, the reasoning state that its calls came with."""

    def remember(self, request: Request, reply: Reply) -> None:
        state = reply.reasoning if request.provider == "openai" else reply.reasoning and signature_of(reply.reasoning)
        for name, _ in reply.calls:
            self._states.setdefault(name, set()).add(state or None)

    def fault_in(self, request: Request) -> str | None:
        return next(iter([*_option_faults(request), *_tool_faults(request), *self._history_faults(request)]), None)

    def _history_faults(self, request: Request) -> Iterator[str]:
        called, answered, state = [], [], None
        for item in _items(request):
            kind = item.get("type")
            state = item.get("reasoning_content") or item.get("signature") or item.get("encrypted_content") or state
            if kind in ("function", "function_call", "tool_use"):
                called.append(item.get("call_id") or item["id"])
                if not _is_object(item["input"] if kind == "tool_use" else item.get("function", item)["arguments"]):
                    yield "The arguments of a call must be a JSON object."
                if state not in self._states.get(item.get("function", item)["name"], {state}):
                    yield "A call came back without the reasoning that it was made with."
            elif id := item.get("tool_call_id") or item.get("tool_use_id") or item.get("call_id"):
                answered.append(id)
                state = None
            elif kind == "text" and not item["text"] and request.provider == "anthropic":
                yield "A text block must not be empty."
        if len(set(called)) < len(called) or sorted(called) != sorted(answered):
            yield "Each call needs an id of its own, and exactly one result."


def _option_faults(request: Request) -> Iterator[str]:
    body = request.body
    if request.provider == "anthropic":
        if "max_tokens" not in body:
            yield "max_tokens is required."
        if "temperature" in body and request.headers.get("anthropic-version", "") >= "2026-10-21":
            yield "This version of the API takes no temperature."
    elif request.provider == "openai-responses":
        if body.get("max_output_tokens", 16) < 16:
            yield "max_output_tokens must be at least 16."
    elif body.get("tools") and _NEEDS_RESPONSES.match(body["model"]) and body.get("reasoning_effort") != "none":
        yield "This model takes function tools here only with reasoning_effort 'none'. Use /v1/responses."


def _tool_faults(request: Request) -> Iterator[str]:
    for tool in request.body.get("tools", ()):
        tool = tool.get("function", tool)
        name, schema = tool["name"], tool.get("parameters") or tool.get("input_schema") or {}
        if not _TOOL_NAME.fullmatch(name):
            yield f"The name {name!r} does not match {_TOOL_NAME.pattern}."
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum"}:
            yield f"The schema of {name} must be a plain object at its top."
        if request.provider != "anthropic" and _lacks_items(schema):
            yield f"The schema of {name} has an array without items."


def _items(request: Request) -> Iterator[dict[str, Any]]:
    """Each message, and then the blocks and calls inside it."""
    for message in request.messages:
        yield message
        yield from message["content"] if isinstance(message.get("content"), list) else ()
        yield from message.get("tool_calls") or ()


def _is_object(arguments: Any) -> bool:
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except ValueError:
        return False


def _lacks_items(schema: Any) -> bool:
    if isinstance(schema, dict):
        is_bare = schema.get("type") == "array" and not isinstance(schema.get("items"), dict)
        return is_bare or _lacks_items([value for key, value in schema.items() if key not in ("default", "examples")])
    return isinstance(schema, list) and any(map(_lacks_items, schema))
