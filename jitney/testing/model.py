"""A scripted language model on loopback. It speaks OpenAI's two formats and Anthropic's, and needs no extra.

with ScriptedModel([Reply(calls=[("find_order", {"order_id": "A-1"})]), "It has shipped."]) as model:
    async with app.embedded(folder, models={"default": model.settings()}) as client:
        ...
    assert "shipped" in model.requests[-1].text
"""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from jitney.testing.model_formats import PATHS, Refusal, Reply, Request, as_text, response_to
from jitney.testing.model_rules import Rules
from jitney.testing.model_streams import frames_of

__all__ = ["Line", "Refusal", "Reply", "Request", "Script", "ScriptedModel"]

Line = Reply | Refusal | str | dict[str, Any] | list[Any]
"""Text is a reply with that text. A dict or a list is one with its JSON."""
Script = Iterable[Line] | Callable[[Request], Line] | Line
"""A list is a series of lines. Any other line is a series of one."""
_Answer = Refusal | dict[str, Any] | Iterator[bytes]


class ScriptedModel:
    def __init__(self, script: Script = ()) -> None:
        """A function is called in the request's own thread. A list that runs out answers with HTTP 400."""
        self.requests: list[Request] = []
        self._rules = Rules()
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

    def _answer(self, request: Request, size: int) -> _Answer:
        if self._closing.is_set():  # Over a connection that was kept open.
            return Refusal(503, "The scripted model has stopped.")
        with self._arrival:
            self.requests.append(request)
            number, script = len(self.requests), self._script
            if fault := self._rules.fault_in(request):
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
        reply = line if isinstance(line, Reply) else Reply(as_text(line))
        self._closing.wait(reply.delay_seconds)
        self._rules.remember(request, reply)
        whole = response_to(request, reply, number, size)
        return self._streamed(request, reply, whole) if request.body.get("stream") else whole

    def _streamed(self, request: Request, reply: Reply, whole: dict[str, Any]) -> Iterator[bytes]:
        sent = 0
        for frame in frames_of(request, reply, whole):
            if frame.is_piece and reply.before_piece:
                reply.before_piece(sent)
            if sent == reply.drop_after and (sent or frame.is_piece):
                raise ConnectionError
            if frame.is_piece and sent and reply.piece_seconds:
                self._closing.wait(reply.piece_seconds)
            sent += frame.is_piece
            yield frame.encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, answer: Callable[[Request, int], _Answer]) -> None:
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
        answer: _Answer = Refusal(404, f"There is nothing at {path}.")
        if provider := next((provider for pattern, provider in PATHS.items() if re.fullmatch(pattern, path)), None):
            headers = {name.lower(): value for name, value in self.headers.items()}
            answer = self.server.answer(Request(provider, json.loads(data), headers, time.monotonic(), self.path), size)
        if isinstance(answer, Refusal):
            error = {"message": answer.message, "type": answer.code or "error", "code": answer.code}
            self._send(answer.status, {"type": "error", "error": error}, answer.headers)
        elif isinstance(answer, dict):
            self._send(200, answer, {})
        else:
            self._send_events(answer)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _send_events(self, events: Iterator[bytes]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, status: int, body: dict[str, Any], headers: Mapping[str, str]) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
