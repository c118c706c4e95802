"""The user's end of a chat."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from jitney.client import ChatReply, Chunk
from jitney_core.values.file_type import File


@dataclass
class Message:
    text: str
    files: list[File] = field(default_factory=list)
    starts_afresh: bool = False
    """It is the first of a new conversation."""


class Screen(Protocol):
    is_interactive: bool

    async def read(self) -> Message | None:
        """The next message, or None if the user has no more."""

    def waiting(self) -> AbstractContextManager[None]:
        """Chunks are shown inside this block."""

    def show_chunk(self, chunk: Chunk) -> None: ...

    def show_reply(self, reply: ChatReply, saved: list[str]) -> None:
        """`saved` has the paths of the reply's files."""

    def show_failure(self, code: str, message: str) -> None: ...

    def show_stopped(self) -> None:
        """The user has interrupted the turn."""
