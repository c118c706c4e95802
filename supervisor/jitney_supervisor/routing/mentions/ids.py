"""Ids whose type is plain text, such as `order_id: str`. With no pattern to go by, a token that has a digit counts if

- it follows a word of the parameter's name: "order A-1042", "order no. 7"; or
- it has letters too, in the same shape as an id that follows such a word in one of the playbook's examples.
"""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from datetime import date
from typing import ClassVar, NamedTuple

from jitney_supervisor.routing.mentions import phrases
from jitney_supervisor.routing.mentions.finder import LETTER, Mention, matches, name_words, tidy

_ID_WORDS = {"id", "number", "num", "no", "code", "ref", "reference"}
_TOKEN = re.compile(
    rf"(?<!{LETTER})(?<![-/@$€£¥₹])(?<![0-9][.,:])(?=[-/_A-Za-z]*+[0-9])"
    rf"[A-Za-z0-9]++(?:[-_/][A-Za-z0-9]++)*+(?!{LETTER}|[%@]|[.,:][0-9]| ?[$€£¥₹元块円])"
    r"(?! [0-9][0-9A-Z]{2})"  # Only the first group of a telephone number or a postcode.
)
_WORDS_BEFORE = re.compile(
    rf"([^\W\d_]+)(?P<marker>[ _](?:{'|'.join(sorted(_ID_WORDS))})\.?)?(?: is)? ?(?P<sign>[:=]? ?#?)[\"'“(]?$"
)
_QUANTITY = re.compile(r"[0-9]{1,2}|[0-9]{1,4}-?[a-z]+")  # 2, 3rd, 500ml, 6-pack


class _Token(NamedTuple):
    text: str
    label: str
    """The word before it."""

    @property
    def shape(self) -> str:
        return re.sub("[0-9]+", "9", re.sub("[A-Za-z]", "A", self.text))


@dataclass(frozen=True)
class Ids:
    labels: Set[str]
    others_labels: Set[str]
    shapes: Set[str]
    most_characters: ClassVar[int] = 5_000

    def within(self, text: str, today: date) -> Iterator[Mention]:
        for token in _tokens(text):
            if token.label in self.labels:
                yield Mention(token.text, labelled=token.label not in self.others_labels)
            elif token.shape in self.shapes and token.label not in self.others_labels:
                yield Mention(token.text)


def ids_for(name: str, others: Iterable[str], examples: Iterable[str]) -> Ids | None:
    """None unless the name or an example shows that the parameter is an id."""
    own, theirs = _labels(name), {label for other in others for label in _labels(other)}
    labels = own - theirs or (own if _is_id(name) else set())  # "Order" leads to `order_id`, not `order_note`.
    shown = [token for example in examples for token in _tokens(example[:500]) if token.label in labels]
    if not shown and not _is_id(name):
        return None
    return Ids(labels, theirs, {token.shape for token in shown if "A" in token.shape})


def _is_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(name_words(name)[-1:])


def _labels(name: str) -> set[str]:
    words = set(name_words(name))
    return words - _ID_WORDS or words


def _tokens(text: str) -> Iterator[_Token]:
    text = tidy(text)
    dates = [phrase.span() for phrase in matches(phrases.DATE, text.lower())]
    for match in matches(_TOKEN, text):
        start, end = match.span()
        before = _WORDS_BEFORE.search(text[max(start - 40, 0) : start].lower())
        is_announced = before and (before["marker"] or "#" in before["sign"])
        is_other = _QUANTITY.fullmatch(match[0]) or any(first <= start and end <= last for first, last in dates)
        if is_announced or not is_other:
            yield _Token(match[0], before[1] if before else "")
