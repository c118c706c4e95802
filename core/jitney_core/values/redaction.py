"""Taking known secrets out of whatever they have flowed into.

A secret is found as it stands, as JSON, Python or a URL would quote it, and where a message has cut it short. A short
one counts only where it stands alone, or a three-digit code would eat into every order number.
"""

import json
import re
from collections.abc import Iterator
from enum import EnumType
from functools import cache, lru_cache
from string import ascii_letters, digits
from typing import Any, Literal, TypeVar, cast, get_args, get_origin
from urllib.parse import quote, quote_plus

import msgspec
from msgspec import Struct

T = TypeVar("T")

MASK = "[secret]"

_SHORT_CHARACTERS = 6
_CUT = re.compile(r"…|\.\.\.")
_LEAST_OF_A_CUT_SECRET = 4
_FRAME = re.compile(r'[ |]*File ".*", line \d+.*')
# Fields of Jitney's own records that hold names, which readers need unchanged to follow a journal.
_NAMES = frozenset(
    {"id", "step", "call_id", "review", "signal", "task_id", "after", "parent", "tenant", "fingerprint", "code", "name"}
    | {"kind", "playbook", "tool", "skills", "worker", "agent", "version", "traceparent", "returns", "queue"}
)


def redact(value: T, secrets: frozenset[str]) -> T:
    """A copy of text, JSON or one of Jitney's records, without the secrets."""
    return cast(T, _redactor(secrets).value(value)) if secrets else value


def settled_length(text: str, secrets: frozenset[str]) -> int:
    """How much of an unfinished text can be redacted by itself, whatever text follows."""
    return _redactor(secrets).settled_length(text) if secrets else len(text)


def frames_only(traceback: str) -> str:
    """For the logs of a process that runs users' code, which does not know what the task's secrets are."""
    frames = [line for line in traceback.splitlines() if _FRAME.fullmatch(line)]
    return "\n".join([*frames, "The message may hold a secret. The task's journal has it, redacted."])


class _Redactor:
    def __init__(self, secrets: frozenset[str]) -> None:
        self._secrets = secrets
        self._forms = sorted({form for secret in secrets for form in _forms_of(secret)}, key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(_pattern_of, self._forms), re.escape(MASK)]))

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {self.value(key): self.value(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.value(member) for member in value]
        if isinstance(value, Struct):
            changes = {
                name: self.value(member)
                for name, is_free in _fields_of(type(value))
                if not isinstance(member := getattr(value, name), int | float) or is_free
            }
            return msgspec.structs.replace(value, **changes)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return MASK if str(value) in self._secrets or str(value).removesuffix(".0") in self._secrets else value
        return value

    def settled_length(self, text: str) -> int:
        # One or two dots may become the three that mark a secret as cut short.
        ends = {len(text), max(len(text.rstrip(".")), len(text) - 2)}
        length = min(end - _stump_length(text[:end], form, least=1) for end in ends for form in self._forms)
        if len(self._forms[-1]) < _SHORT_CHARACTERS:  # Whether a short one stands alone depends on its neighbours.
            length = len(text[:length].rstrip(ascii_letters + digits))
        return length if self._text(text[:length]) + self._text(text[length:]) == self._text(text) else 0

    def _text(self, text: str) -> str:
        text = self._pattern.sub(MASK, text)
        pieces, start = [], 0
        for cut in _CUT.finditer(text):
            before = text[start : cut.start()]
            stump = max(_stump_length(before, form) for form in self._forms)
            pieces += [before[:-stump] + MASK if stump else before, cut[0]]
            start = cut.end()
        return "".join([*pieces, text[start:]])


_redactor = lru_cache(maxsize=256)(_Redactor)


@cache
def _fields_of(record: type[Struct]) -> list[tuple[str, bool]]:
    """The fields that may hold a user's data, each with whether a number in it is the user's too."""
    fields = msgspec.structs.fields(record)
    return [(it.name, it.type is Any) for it in fields if it.name not in _NAMES and not _is_choice(it.type)]


def _is_choice(hint: Any) -> bool:
    return get_origin(hint) is Literal or isinstance(hint, EnumType) or any(map(_is_choice, get_args(hint)))


def _forms_of(secret: str) -> Iterator[str]:
    forms = {secret}
    for _ in range(2):  # An error's text is often quoted in another's.
        forms |= {it for form in forms for it in _quoted(form)}
    yield from forms
    yield from (quote(secret, safe=""), quote(secret), quote_plus(secret))


def _quoted(text: str) -> Iterator[str]:
    yield from (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1])
    yield repr(f'{text}"')[1:-2]  # Beside a double quote, Python escapes the single ones.


def _pattern_of(form: str) -> str:
    escaped = re.escape(form)
    return escaped if len(form) >= _SHORT_CHARACTERS else rf"(?<![0-9A-Za-z]){escaped}(?![0-9A-Za-z])"


def _stump_length(text: str, secret: str, least: int = _LEAST_OF_A_CUT_SECRET) -> int:
    """How much of the secret's start the text ends with."""
    opening = secret[:least]
    at = text.find(opening, max(len(text) - len(secret), 0)) if len(secret) > least or least == 1 else -1
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(opening, at + 1)
    return len(text) - at if at >= 0 else 0
