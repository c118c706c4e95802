"""A chat with the person at the keyboard."""

import asyncio
import difflib
import os
import shlex
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import NestedCompleter, PathCompleter
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.live import Live
from rich.text import Text

from jitney.cli.chat.screen import Message
from jitney.cli.chat.wording import words_of
from jitney.cli.display.live import transient
from jitney.cli.display.streams import StepOutputs
from jitney.cli.display.text import note, out, safe, show
from jitney.cli.display.tree import spinner
from jitney.client import ChatReply, Chunk
from jitney_core.errors import InputError
from jitney_core.values.file_type import File

HELP = "/attach PATH adds a file, /new starts afresh, and /quit or Ctrl-D leaves. Ctrl-C stops a reply."

_FRAME_SECONDS = 0.05
_PROMPT = FormattedText([("bold ansicyan", "> ")])
_COMMANDS = {"/attach": PathCompleter(expanduser=True), "/new": None, "/help": None, "/quit": None}

_keys = KeyBindings()


@_keys.add("c-c")
def _clear_or_leave(event: KeyPressEvent) -> None:
    if event.current_buffer.text:
        event.current_buffer.reset()
    else:
        event.app.exit(exception=InterruptedError)


class Terminal:
    """What streams is a draft, which is redrawn in place so that a `reset` can take it back. The reply replaces it."""

    is_interactive = True

    def __init__(self) -> None:
        completer = NestedCompleter.from_nested_dict(_COMMANDS)
        self._prompt: PromptSession[str] = PromptSession(
            _PROMPT, key_bindings=_keys, completer=completer, complete_while_typing=False, reserve_space_for_menu=0
        )
        self._draft = StepOutputs()
        self._printed: dict[str, str] = {}
        """Each step's text that led up to the open question. The stream of the answer repeats it."""
        self._last_turn = ""
        self._wants_secret = False

    async def read(self) -> Message | None:
        message = Message("")
        # A prompt of its own keeps a secret out of the history that the arrow keys reach.
        prompt = PromptSession(_PROMPT, key_bindings=_keys, is_password=True) if self._wants_secret else self._prompt
        while not message.text:
            try:
                with patch_stdout(raw=True):  # Logs and the app's own prints go above the prompt.
                    line = await prompt.prompt_async(handle_sigint=False, set_exception_handler=False)
            except EOFError:
                return None
            except InterruptedError:
                raise asyncio.CancelledError from None
            match line.strip().partition(" "):
                case "/quit" | "/exit", _, "":
                    return None
                case "/help", _, "":
                    note(HELP)
                case "/new", _, "":
                    message, self._printed = Message("", starts_afresh=True), {}
                    prompt, self._wants_secret = self._prompt, False
                    note("Your next message starts a new conversation.")
                case "/attach", _, typed:
                    _attach(message, typed.strip())
                case "", _, _ if message.files and not self._wants_secret:
                    message.text = "Attached."  # A task needs text, and a file's name could be read as a request.
                case word, _, _ if not self._wants_secret and (command := _misspelled_command(word)):
                    # As a message it could be taken for an answer, or end the turn that waits for one.
                    note(f"Nothing was sent. Did you mean {command}?", "red")
                case _:
                    message.text = line.strip()
        return message

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._draft = StepOutputs(self._printed)
        with _without_echo(), transient(Text()) as live:
            drawing = asyncio.create_task(self._draw(live))
            try:
                yield
            finally:
                drawing.cancel()

    async def _draw(self, live: Live) -> None:
        while True:
            lines = self._draft.lines(max(out.height - 3, 1))
            live.update(Text("\n").join([*lines, Text(spinner(time.time()), "cyan")]), refresh=True)
            await asyncio.sleep(_FRAME_SECONDS)

    def show_chunk(self, chunk: Chunk) -> None:
        self._draft.add(chunk)

    def show_reply(self, reply: ChatReply, saved: list[str]) -> None:
        if reply.task_id != self._last_turn:  # The message was no answer, so nothing is a repeat.
            self._draft.seen, self._printed, self._last_turn = {}, {}, reply.task_id
        words = words_of(reply)
        streamed = [] if isinstance(reply.value, str) else self._draft.unseen_texts()
        lines = [safe(text) for text in streamed if text not in words]
        lines += [
            safe(words, "bold magenta" if reply.question else ""),
            *(safe(f"Saved {it}", "green") for it in saved),
        ]
        self._print(*lines if any(lines) else [Text("Done.", "dim")])
        self._printed = self._printed | self._draft.texts() if reply.question else {}
        self._wants_secret = reply.secret
        if reply.confirmation:  # A yes that was typed before the question was shown must not confirm a write.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            clear_typeahead(self._prompt.app.input)

    def show_failure(self, code: str, message: str) -> None:
        self._print(safe(message, "yellow" if code == "not_confirmed" else "red") + safe(f" ({code})", "dim"))
        self._printed, self._wants_secret = {}, False

    def show_stopped(self) -> None:
        self._print(*map(safe, self._draft.unseen_texts()), Text("Stopped.", "yellow"))
        self._printed, self._wants_secret = {}, False

    def _print(self, *lines: Text) -> None:
        show(Text("\n").join(line for line in lines if line), "")


def _misspelled_command(word: str) -> str | None:
    if not word.startswith("/") or word in _COMMANDS:
        return None
    return next(iter(difflib.get_close_matches(word.lower(), _COMMANDS, n=1, cutoff=0.8)), None)


def _attach(message: Message, typed: str) -> None:
    if not typed:
        return note("Give a path, as in /attach photo.jpg", "red")
    path = os.path.expanduser(typed)
    with suppress(ValueError):  # A terminal quotes the path of a file that is dropped on it.
        if not os.path.exists(path) and len(words := shlex.split(typed)) == 1:
            path = os.path.expanduser(words[0])
    try:
        message.files.append(File(path))
    except InputError as error:
        return note(str(error), "red")
    return note(f"{message.files[-1].name} goes with your next message.")


@contextmanager
def _without_echo() -> Iterator[None]:
    """Keys that are pressed meanwhile would be written into the draft. They appear at the next prompt instead."""
    before = termios.tcgetattr(sys.stdin)
    quiet = before.copy()
    quiet[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
