"""One streamed request: its text is passed on as it comes, and only a reply that reached its end is returned."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPartDelta,
)

current_stream: ContextVar["ReplyStream | None"] = ContextVar("current_stream", default=None)
"""For the code under pydantic-ai, which is not handed the request that it serves."""


class ReplyStream:
    def __init__(self, on_text: Callable[[str], None], on_other: Callable[[], None]) -> None:
        self.written: list[str] = []
        """All that the model has written so far, reasoning and calls included."""
        self.partial: ModelResponse | None = None
        """With whatever counts the server gave before the stream broke."""
        self.sent_whole: Any = None
        """The HTTP response of a server that did not stream, though it was asked to."""
        self._on_text, self._on_other = on_text, on_other

    def hear(self, piece: str, is_text: bool) -> None:
        self.written.append(piece)
        if is_text:
            self._on_text(piece)
        else:
            self._on_other()

    async def request(self, *arguments: Any, is_generic: bool, **options: Any) -> ModelResponse:
        """With the arguments of `model_request`. A generic server's stream is read by `make_lenient`."""
        token = current_stream.set(self)
        try:
            if not is_generic:
                try:
                    return await self._streamed(*arguments, **options)
                except Exception:
                    if self.sent_whole is None:
                        raise
            return await model_request(*arguments, **options)
        finally:
            current_stream.reset(token)

    async def _streamed(self, *arguments: Any, **options: Any) -> ModelResponse:
        async with model_request_stream(*arguments, **options) as stream:
            try:
                async for event in stream:
                    self._hear_event(event)
            finally:
                with suppress(Exception):  # It must not hide what broke the stream.
                    self.partial = stream.get()
            response = stream.get()
        # pydantic-ai takes a stream that just stops for a whole reply, since some servers give no reason.
        gave_reason = (response.provider_details or {}).get("finish_reason")
        if response.state == "incomplete" or (
            not gave_reason and response.finish_reason in (None, "stop", "tool_call")
        ):
            raise ConnectionError("the stream ended before the reply did")
        return response

    def _hear_event(self, event: ModelResponseStreamEvent) -> None:
        match event:
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)) | PartStartEvent(part=TextPart(content=text)):
                self.hear(text, True)
            case (
                PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(other)))
                | PartDeltaEvent(delta=ToolCallPartDelta(args_delta=str(other)))
                | PartStartEvent(part=ThinkingPart(content=other))
            ):
                self.hear(other, False)


def accept_whole_replies(client: Any) -> None:
    """Some gateways ignore `stream`. Their reply has been paid for, so it is read again as the whole reply it is."""
    http = getattr(client, "_client", None)  # The SDKs of OpenAI, Anthropic and Groq.
    if http is None or not hasattr(http, "send"):
        return
    send = http.send

    async def send_once(request: Any, **options: Any) -> Any:
        stream = current_stream.get()
        if stream and stream.sent_whole is not None:
            return stream.sent_whole
        response = await send(request, **options)
        if stream and options.get("stream") and response.is_success and is_whole(response):
            await response.aread()
            stream.sent_whole = response
        return response

    http.send = send_once


def is_whole(response: Any) -> bool:
    return "event-stream" not in response.headers.get("content-type", "").lower()
