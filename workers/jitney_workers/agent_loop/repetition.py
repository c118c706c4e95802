"""Detects repeated and cyclic tool calls. The same call with a new result is progress, not repetition."""

import re
from collections import Counter, deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jitney_core import values
from jitney_core.values import Json, schemas

_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"-?\d+")
_NEAR_WINDOW = 12
_SHARED_WORDS = 0.7
_LONGEST_CYCLE = 8

Pattern = Literal["repeat", "cycle", "near repeat"]


class Repeat(NamedTuple):
    pattern: Pattern
    is_loop: bool
    """Otherwise it is only worth a warning."""
    text: str


@dataclass(frozen=True, slots=True)
class _Wording:
    tool: str
    call: bytes
    arguments: dict[str, frozenset[str]]
    numbers: list[str]
    result: frozenset[str]
    """Less the words of the arguments, which a result often quotes."""


class Repetition:
    def __init__(self) -> None:
        self._counts: Counter[tuple[bytes, int]] = Counter()
        self._order: list[tuple[bytes, int]] = []
        self._repeated: set[bytes] = set()
        self._called: set[bytes] = set()
        self._recent: deque[_Wording] = deque(maxlen=_NEAR_WINDOW)

    def has_called(self, tool: str, arguments: Json) -> bool:
        return _call(tool, arguments) in self._called

    def has_repeated(self, tool: str, arguments: Json) -> bool:
        return _call(tool, arguments) in self._repeated

    def see(self, tool: str, arguments: Json, result: Json) -> Repeat | None:
        call = _call(tool, arguments)
        key = (call, hash(values.canonical(result)))
        self._counts[key] += 1
        self._order.append(key)
        self._called.add(call)
        shown = f"{tool}({schemas.show(arguments, 200)})"
        if (times := self._counts[key]) > 1:
            self._repeated.add(call)
            if period := self._period():
                text = f"A cycle of {period} calls has come to {shown} {times} times, with the same results."
                return Repeat("cycle", times > 2, text)
            return Repeat("repeat", times > 2, f"{shown} was repeated: {times} calls gave the same result.")

        wording = _wording(tool, call, arguments, result)
        times = 1 + sum(_is_near(wording, earlier) for earlier in self._recent)
        self._recent.append(wording)
        if times < 3:  # Rewording a search once is ordinary.
            return None
        self._repeated.add(call)
        return Repeat("near repeat", times > 3, f"{shown} is a near repeat: {times} wordings gave the same result.")

    def _period(self) -> int | None:
        """How many calls ago the latest was last made, if the one before it came round in the same way."""
        order = self._order
        for period in range(1, min(_LONGEST_CYCLE, len(order) - 2) + 1):
            if order[-1] == order[-1 - period]:
                return period if period > 1 and order[-2] == order[-2 - period] else None
        return None


def _call(tool: str, arguments: Json) -> bytes:
    return values.canonical([tool, arguments])


def _wording(tool: str, call: bytes, arguments: Json, result: Json) -> _Wording:
    named = arguments if isinstance(arguments, dict) else {"": arguments}
    words = {name: _words(value) for name, value in named.items()}
    return _Wording(tool, call, words, _NUMBER.findall(call.decode()), _words(result).difference(*words.values()))


def _is_near(one: _Wording, other: _Wording) -> bool:
    """Calls that differ in a number, or much in any one argument, are about different things."""
    if (one.tool, one.numbers, one.result) != (other.tool, other.numbers, other.result) or one.call == other.call:
        return False
    return one.arguments.keys() == other.arguments.keys() and all(
        len(words & other.arguments[name]) >= _SHARED_WORDS * len(words | other.arguments[name])
        for name, words in one.arguments.items()
    )


def _words(value: Json) -> frozenset[str]:
    return frozenset(_WORD.findall((value if isinstance(value, str) else values.canonical(value).decode()).casefold()))
