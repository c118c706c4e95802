"""A scripted language model on loopback. It speaks the OpenAI and Anthropic formats, and needs no extra.

with ScriptedModel([Reply(calls=[("find_order", {"order_id": "A-1"})]), "It has shipped."]) as model:
    async with app.embedded(folder, models={"default": model.settings()}) as client:
        ...
    assert "shipped" in model.requests[-1].text
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

Provider = Literal["openai", "anthropic"]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Any]] = ()
    """Names with arguments. Arguments given as text are sent as they are, so they can be broken."""
    finish: Literal["done", "cut_off", "refused"] = "done"
    tokens: tuple[int, int] | None = None
    """Input and output. Unset: one for every four bytes."""
    call_ids: Sequence[str] = ()
    delay_seconds: float = 0.0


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

    @cached_property
    def text(self) -> str:
        """The system prompt and every message, tool results included."""
        return "\n".join(filter(None, map(_text_of, [self.body.get("system"), *self.body["messages"]])))

    @property
    def last(self) -> str:
        """The text of the last message."""
        return _text_of(self.body["messages"][-1])

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]


Line = Reply | Refusal | str | dict[str, Any] | list[Any]
"""Text is a reply with that text. A dict or a list is one with its JSON."""
Script = Iterable[Line] | Callable[[Request], Line] | Line
"""A list is a series of lines. Any other line is a series of one."""


class ScriptedModel:
    def __init__(self, script: Script = ()) -> None:
        """A function is called in the request's own thread. A list that runs out answers with HTTP 400."""
        self.requests: list[Request] = []
        self._arrival = threading.Lock()
        self._closing = threading.Event()
        self.play(script)

    def play(self, script: Script) -> None:
        """Replace the script."""
        lines = [script] if isinstance(script, Reply | Refusal | str | dict) else script
        self._script = lines if callable(lines) else iter(lines)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    def settings(self, **more: Any) -> dict[str, Any]:
        """One entry of the `models` setting."""
        return {"url": self.url, "name": "scripted"} | more

    def __enter__(self) -> Self:
        self._server = _Server(self._answer)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), name="scripted-model", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: Request, size: int) -> Refusal | dict[str, Any]:
        if self._closing.is_set():  # Over a connection that was kept open.
            return Refusal(503, "The scripted model has stopped.")
        with self._arrival:
            self.requests.append(request)
            number, script = len(self.requests), self._script
            if fault := _fault_in(request):
                return Refusal(400, fault)
            if not callable(script):
                line = next(script, Refusal(400, f"The script has no reply for request {number}."))
        if callable(script):
            try:
                line = script(request)
            except Exception as error:
                return Refusal(400, f"The script raised {error!r}.")
        if isinstance(line, Refusal):
            return line
        reply = line if isinstance(line, Reply) else Reply(_as_text(line))
        self._closing.wait(reply.delay_seconds)
        tokens = reply.tokens or (size // 4, len(f"{reply.text}{reply.calls}") // 4 + 1)
        ids = reply.call_ids or [f"call_{number}_{index}" for index in range(len(reply.calls))]
        write = _as_anthropic if request.provider == "anthropic" else _as_openai
        return {"id": f"reply_{number}", "model": request.body["model"]} | write(reply, ids, *tokens)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer: Callable[[Request, int], Refusal | dict[str, Any]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The caller was cancelled or killed.
            super().handle()

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        path = self.path.partition("?")[0]
        provider: Provider = "anthropic" if path == "/v1/messages" else "openai"
        answer: Refusal | dict[str, Any] = Refusal(404, f"There is nothing at {path}.")
        if path in ("/v1/messages", "/v1/chat/completions"):
            headers = {name.lower(): value for name, value in self.headers.items()}
            answer = self.server.answer(Request(provider, json.loads(data), headers, time.monotonic()), size)
        if isinstance(answer, Refusal):
            error = {"message": answer.message, "type": answer.code or "error", "code": answer.code}
            self._send(answer.status, {"type": "error", "error": error}, answer.headers)
        else:
            self._send(200, answer, {})

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _send(self, status: int, body: dict[str, Any], headers: Mapping[str, str]) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


def _as_openai(reply: Reply, ids: Sequence[str], read: int, written: int) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _as_text(arguments)}}
            for id, (name, arguments) in zip(ids, reply.calls, strict=True)
        ]
    finishes = {"done": "tool_calls" if reply.calls else "stop", "cut_off": "length", "refused": "content_filter"}
    return {
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{"index": 0, "message": message, "finish_reason": finishes[reply.finish]}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _as_anthropic(reply: Reply, ids: Sequence[str], read: int, written: int) -> dict[str, Any]:
    content: list[dict[str, Any]] = [{"type": "text", "text": reply.text}] if reply.text else []
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        content.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    finishes = {"done": "tool_use" if reply.calls else "end_turn", "cut_off": "max_tokens", "refused": "refusal"}
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": finishes[reply.finish],
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _fault_in(request: Request) -> str | None:
    """Why a real provider would refuse this history."""
    called, answered = [], []
    for message in request.body["messages"]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        calls = [(block["id"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        for call in message.get("tool_calls") or ():
            try:
                calls.append((call["id"], json.loads(call["function"]["arguments"])))
            except ValueError:
                calls.append((call["id"], None))
        if not all(isinstance(arguments, dict) for _, arguments in calls):
            return "The arguments of a call must be a JSON object."
        called += [id for id, _ in calls]
        answered += [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        answered += [message["tool_call_id"]] if message["role"] == "tool" else []
    if len(set(called)) < len(called) or sorted(called) != sorted(answered):
        return "Each call needs an id of its own, and exactly one result."
    return None


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text") or content.get("content"))
    return content or ""


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
