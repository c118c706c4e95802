"""A chat with a program: a message a line in, and replies out.

No line is a command, since the lines may be somebody else's words, and `/attach` would read this machine's files.
"""

import asyncio
import sys
import threading
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext

import msgspec

from jitney.cli.chat.screen import Message
from jitney.cli.chat.wording import words_of
from jitney.cli.display.text import note, safe, show, show_json
from jitney.client import ChatReply, Chunk
from jitney_core import limits
from jitney_core.errors import InputError


class Pipe:
    """Printed text cannot be taken back at a `reset`, so it prints only whole replies."""

    is_interactive = False

    def __init__(self) -> None:
        # Python cannot exit while a thread is blocked on `sys.stdin` itself.
        self._input = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._lines_read = 0

    async def read(self) -> Message | None:
        while line := await self._read_line():
            self._lines_read += 1
            if len(line) > limits.VALUE_BYTES:
                raise InputError(f"Line {self._lines_read} is longer than {limits.VALUE_BYTES >> 20} MiB.")
            try:
                text = line.decode("utf-8-sig").strip()
            except UnicodeDecodeError:
                raise InputError(f"Line {self._lines_read} is not UTF-8. Convert the input, as with iconv.") from None
            if text:
                return Message(text)
        return None

    async def _read_line(self) -> bytes:
        """In a daemon thread, because Ctrl-C would have to wait for one of `asyncio.to_thread`."""
        line: Future[bytes] = Future()
        line.set_running_or_notify_cancel()

        def read() -> None:
            try:
                line.set_result(self._input.readline(limits.VALUE_BYTES + 1))
            except OSError as error:
                line.set_exception(InputError(f"The input cannot be read: {error.strerror}."))

        threading.Thread(target=read, daemon=True).start()
        return await asyncio.wrap_future(line)

    def waiting(self) -> AbstractContextManager[None]:
        return nullcontext()

    def show_chunk(self, chunk: Chunk) -> None:
        pass

    def show_reply(self, reply: ChatReply, saved: list[str]) -> None:
        show(*(safe(line) for line in (words_of(reply), *(f"Saved {path}" for path in saved)) if line))

    def show_failure(self, code: str, message: str) -> None:
        note(f"{message} ({code})", "red")

    def show_stopped(self) -> None:
        note("Stopped.")


class JsonPipe(Pipe):
    """Each message gets its chunks, and then one `reply` or one `failure`."""

    def show_chunk(self, chunk: Chunk) -> None:
        show_json({"chunk": chunk})

    def show_reply(self, reply: ChatReply, saved: list[str]) -> None:
        show_json({"reply": msgspec.structs.asdict(reply) | {"saved": saved}})

    def show_failure(self, code: str, message: str) -> None:
        show_json({"failure": {"code": code, "message": message}})
