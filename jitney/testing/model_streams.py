"""The scripted model's replies as server-sent events, in the order and shape that each provider sends them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jitney.testing.model_formats import Reply, Request, as_text

Body = dict[str, Any]

_WORD = re.compile(r"\s*\S+|\s+")
_ARGUMENT_CHARACTERS = 8


@dataclass(frozen=True)
class Frame:
    data: Body | str
    is_piece: bool = False
    """It holds a piece of the reply's text."""

    def encode(self) -> bytes:
        name = f"event: {self.data['type']}\n" if isinstance(self.data, dict) and "type" in self.data else ""
        return f"{name}data: {as_text(self.data)}\n\n".encode()


def frames_of(request: Request, reply: Reply, whole: Body) -> Iterator[Frame]:
    """`whole` is the response that a request without `stream` gets."""
    pieces = reply.pieces or _WORD.findall(reply.text)
    if request.provider == "openai":
        wants_usage = bool((request.body.get("stream_options") or {}).get("include_usage"))
        return _chat(whole, pieces, wants_usage)
    if request.provider == "anthropic":
        return _anthropic(whole, pieces)
    frames = enumerate(_responses(whole, pieces))
    return (Frame(data | {"sequence_number": number}, is_piece) for number, (data, is_piece) in frames)


def _chat(whole: Body, pieces: Sequence[str], wants_usage: bool) -> Iterator[Frame]:
    [choice] = whole["choices"]
    message = choice["message"]
    envelope = {name: whole[name] for name in ("id", "model", "created")} | {"object": "chat.completion.chunk"}

    def chunk(delta: Body, finish: str | None = None) -> Body:
        return envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield Frame(chunk({"role": "assistant", "content": ""}))
    yield from (Frame(chunk({"reasoning_content": it})) for it in _WORD.findall(message.get("reasoning_content", "")))
    yield from (Frame(chunk({"content": piece}), is_piece=True) for piece in pieces)
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        yield Frame(chunk({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}))
        for part in _parts(function["arguments"]):
            yield Frame(chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]}))
    yield Frame(chunk({}, choice["finish_reason"]))
    if wants_usage:
        yield Frame(envelope | {"choices": [], "usage": whole["usage"]})
    yield Frame("[DONE]")


def _responses(whole: Body, pieces: Sequence[str]) -> Iterator[tuple[Body, bool]]:
    def event(name: str, /, **fields: Any) -> tuple[Body, bool]:
        return {"type": f"response.{name}"} | fields, name == "output_text.delta"

    begun: Body = whole | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield from (event("created", response=begun), event("in_progress", response=begun))
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {name: type(item[name])() for name in ("content", "arguments") if name in item}
        yield event("output_item.added", output_index=index, item=item | empty)
        if item["type"] == "message":
            [part], place = item["content"], place | {"content_index": 0}
            yield event("content_part.added", **place, part=part | {"text": ""})
            yield from (event("output_text.delta", **place, delta=piece, logprobs=[]) for piece in pieces)
            yield event("output_text.done", **place, text=part["text"], logprobs=[])
            yield event("content_part.done", **place, part=part)
        elif item["type"] == "function_call":
            yield from (event("function_call_arguments.delta", **place, delta=it) for it in _parts(item["arguments"]))
            yield event("function_call_arguments.done", **place, name=item["name"], arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event(whole["status"], response=whole)


def _anthropic(whole: Body, pieces: Sequence[str]) -> Iterator[Frame]:
    usage = whole["usage"]
    begun: Body = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield from (Frame({"type": "message_start", "message": begun}), Frame({"type": "ping"}))
    for index, block in enumerate(whole["content"]):
        empty: Body
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _WORD.findall(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            written = as_text(block["input"])
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": it} for it in _parts(written)]
        yield Frame({"type": "content_block_start", "index": index, "content_block": block | empty})
        for delta in deltas:
            yield Frame({"type": "content_block_delta", "index": index, "delta": delta}, block["type"] == "text")
        yield Frame({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield Frame({"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}})
    yield Frame({"type": "message_stop"})


def _parts(arguments: str) -> list[str]:
    return [arguments[at : at + _ARGUMENT_CHARACTERS] for at in range(0, len(arguments), _ARGUMENT_CHARACTERS)]
