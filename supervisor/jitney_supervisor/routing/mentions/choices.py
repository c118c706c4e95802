"""The choices of an enum, by their own spelling or a synonym."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import ClassVar

from jitney_core.values import Json
from jitney_supervisor.routing.mentions.finder import LETTER, Mention, Unclear, matches, tidy

_DENIAL = re.compile(
    r"(?:(?:\b(?:no|not|never|without|except|anything but|instead of|rather than|other than|dont|cannot)|n't)"
    r"(?: \w+){0,2} |\bnon-?|[不别非][\u4e00-\u9fff]{0,2})$",
    re.IGNORECASE,
)
_CODE_LETTERS = 2  # Case is all that tells the country US from "us", or size M from "5 m".


class Choices:
    most_characters: ClassVar[int] = 5_000

    def __init__(self, spellings: Iterable[tuple[str, Json]]) -> None:
        self._choices: dict[str, list[Json]] = {}
        forms = set()
        for spelling, choice in spellings:
            if key := _key(spelling):
                self._choices.setdefault(key, []).append(choice)
                forms.add(tidy(spelling))
        # Longest first, so that "extra large" is not also "large".
        self._pattern = re.compile("|".join(map(_pattern, sorted(forms, key=len, reverse=True))) or "(?!)")

    def within(self, text: str, today: date) -> Iterator[Mention]:
        text = tidy(text)
        for match in matches(self._pattern, text):
            if _DENIAL.search(text, max(match.start() - 60, 0), match.start()):
                raise Unclear(f"it seems to rule out {match[0]!r}")
            yield from map(Mention, self._choices.get(_key(match[0]), ()))


def _key(spelling: str) -> str:
    return " ".join(re.split("[-_ ]", tidy(spelling))).strip().casefold()


def _pattern(spelling: str) -> str:
    body = "[-_ ]".join(map(re.escape, re.split("[-_ ]", spelling)))
    if len(spelling) > _CODE_LETTERS:
        body = f"(?i:{body})"
    before = f"(?<!{LETTER})(?<!{LETTER}')" if re.match(LETTER, spelling[0]) else ""
    after = rf"(?!{LETTER}|-\d)" if re.match(LETTER, spelling[-1]) else ""
    return before + body + after
