"""A model agent's answer, streamed while the model writes it.

Whether a reply is the answer is known only at its end. So its text is sent in good faith, and taken back if the reply
turns out to be a call, is cut off or cannot be used. Text that looks like a call or an order to the loop waits.
"""

import re
from collections.abc import Callable, Iterable

from jitney_core.values import Json
from jitney_workers.attempt import Attempt

_ORDERS = ("CANNOT", "CRITICAL")
_CALL = r"""\{\s*["']|<\|?(?:tool_call|function_call|function=|python_tag)|\[TOOL_CALLS\]"""
_MAY_START_A_CALL = r"(?:\{\s*|<\|?[a-z_]*|\[[A-Z_]*)?"
_SIGNS = re.compile(r"\W*")


class AnswerDraft:
    def __init__(self, attempt: Attempt, clean: Callable[[Json], Json]) -> None:
        self._attempt = attempt
        self._clean = clean
        self._openings: tuple[str, ...] = _ORDERS
        self._call: re.Pattern[str] | None = None
        self._undecided = re.compile(r"\s*\Z")
        self._shown: list[str] = []
        self._held = ""
        self._stopped = False

    def expect_calls(self, tool_names: Iterable[str]) -> None:
        """A model may write a call to one of these as text."""
        if names := list(tool_names):
            self._openings = (*_ORDERS, *(f"{name}{sign}" for name in names for sign in ("(", "{", " {")))
            self._call = re.compile(rf"{_CALL}|(?:{'|'.join(map(re.escape, names))})\(")
            self._undecided = re.compile(rf"\s*{_MAY_START_A_CALL}\Z")

    def add(self, text: str) -> None:
        if self._stopped:
            return
        # Half a surrogate pair cannot be sent. `settle` puts the text right.
        self._held += self._clean(text.encode(errors="ignore").decode())
        if not self._shown:
            self._held = self._held.lstrip()
            opening = self._held[_end_of(_SIGNS.match(self._held)) :]
            self._stopped = opening.startswith(self._openings)
            if self._stopped or any(it.startswith(opening) for it in self._openings):
                return
        call = self._call.search(self._held) if self._call else None
        self._stopped = call is not None
        undecided = self._undecided.search(self._held[: call.start()] if call else self._held)
        length = undecided.start() if undecided else 0
        if not (call and not self._shown):
            self._show(self._held[:length])
        self._held = self._held[length:]

    def clear(self) -> None:
        if self._shown:
            self._attempt.emit("reset")
        self._shown, self._held, self._stopped = [], "", False

    def settle(self, answer: str) -> None:
        """Make the step's text exactly this."""
        if not answer.startswith("".join(self._shown)):
            self.clear()
        self._show(answer[sum(map(len, self._shown)) :])

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._attempt.emit("text", text)


def _end_of(match: re.Match[str] | None) -> int:
    return match.end() if match else 0
