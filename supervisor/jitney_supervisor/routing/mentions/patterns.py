"""Values that match a pattern, such as order numbers. The search uses RE2, which never backtracks."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import ClassVar

import re2

from jitney_supervisor.routing.mentions.finder import MOST_MATCHES, Mention, Unclear

# These scripts write the next word or particle straight after an id, so they end a token as a space does.
_EDGE = r"[^\pL\pN\pM_]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]"
_JOINED_BEFORE = re.compile(rb"(?<=[0-9A-Za-z]-)|(?<=[0-9][.,])[0-9]")
_JOINED_AFTER = re.compile(rb"-[0-9A-Za-z]|(?<=[0-9])[.,][0-9]")
_SYNTAX = re.compile(r"(?P<anchor>[$^]|\\[AZz])|\\[pP]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]", re.DOTALL)


class Patterns:
    """Searches for whole tokens that match any of some JSON Schema patterns."""

    most_characters: ClassVar[int] = 200_000

    def __init__(self, patterns: Sequence[str]) -> None:
        options = re2.Options()
        options.log_errors = False
        options.longest_match = True
        value = "|".join(f"(?:{_unanchored(pattern)})" for pattern in patterns)
        try:
            self._search = re2.compile(f"(?:^|{_EDGE})({value})(?:$|{_EDGE})".encode(), options).search
        except re2.error:
            self._search = None

    def within(self, text: str, today: date) -> Iterator[Mention]:
        if self._search is None:
            raise Unclear("its pattern uses syntax that RE2 lacks, such as a lookahead")
        data = text.encode(errors="replace")
        position = 0
        for _ in range(MOST_MATCHES):
            if position >= len(data) or not (match := self._search(data, position)):
                return
            start, end = match.span(1)
            if start < end and not _JOINED_BEFORE.match(data, start) and not _JOINED_AFTER.match(data, end):
                yield Mention(data[start:end].decode())
            position = max(end, position + 1)
        raise Unclear(f"its pattern matches in {MOST_MATCHES:,} places or more")


def _unanchored(pattern: str) -> str:
    """Anchors mark the ends of the value, which here lies inside a longer text."""
    return _SYNTAX.sub(lambda token: "" if token["anchor"] else token[0], pattern)
