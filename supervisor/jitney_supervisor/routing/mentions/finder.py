"""What all finders share."""

import re
from collections.abc import Iterator
from datetime import date
from typing import ClassVar, NamedTuple, Protocol

from jitney_core.values import Json

MOST_MATCHES = 200

LETTER = r"[^\W\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]"
"""A character that continues a word. Thai, kana, Han and Hangul put the next word straight after the last."""

# NFKC would do more, but can make a text 18 times as long.
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
_PLAIN_FORMS = str.maketrans("’−‐‑￥￡￠￦", "'---¥£¢₩", _INVISIBLE) | {
    code + 0xFEE0: code for code in range(0x21, 0x7F)
}
# In 订单1042，20元 the comma ends a clause. As a plain one it would make the two numbers one.
_CHINESE_COMMA = re.compile(r"(?<=\d{4})，(?=\d)|(?<=\d)，(?=\d)(?!\d{3}(?!\d))")


class Mention(NamedTuple):
    value: Json
    labelled: bool = False
    """The text says which parameter it is for, so another parameter may have an equal value."""


class Unclear(Exception):
    """Its message is the reason why the text cannot settle the value."""


class MentionFinder(Protocol):
    most_characters: ClassVar[int]

    def within(self, text: str, today: date) -> Iterator[Mention]:
        """`today` is the date for the text's writer. Raises `Unclear`."""


def matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for count, match in enumerate(pattern.finditer(text)):
        if count == MOST_MATCHES:
            raise Unclear(f"over {MOST_MATCHES} places in it could hold the value")
        yield match


def tidy(text: str) -> str:
    """With full-width forms as plain ones, and one space for each gap."""
    return " ".join(_CHINESE_COMMA.sub(", ", text).translate(_PLAIN_FORMS).split())


def name_words(name: str) -> list[str]:
    """The words of `start_date` or `startDate`."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_currency(name: str) -> bool:
    return name_words(name) in (["currency"], ["currency", "code"])
