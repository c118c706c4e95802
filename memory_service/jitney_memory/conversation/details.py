"""Ids, numbers, dates and names, taken out of a turn before any summary can lose them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_core.values import Json
from jitney_memory.cue_words import MONTH, WEEKDAY

_CHARACTERS_READ = 50_000
_LEAF_COST = 5
_LONGEST_VALUE = 100
_WORDS_OF_A_VALUE = 4
_LABEL_REACH = 40
_LABEL_WORDS = 2
_ORDINAL = r"\d{1,2}(?:st|nd|rd|th)?"
_NUMBER = r"\d{1,20}(?:[,.]\d{1,20}){0,6}"
_EDGE = r"(?<![A-Za-z0-9_])"
"""Not `\\b`, which finds no edge where an id stands among Chinese characters."""
_END = r"(?![A-Za-z0-9_])"
_CAPITALISED = r"[A-ZÀ-ÖØ-ÞА-Я][a-zß-öø-ÿа-я]{1,30}"
_DETAIL = re.compile(
    rf"""
    (?P<address>https?://[^\s<>"')\]]{{1,200}}[\w/] | {_EDGE}[\w.+-]{{1,64}}@[\w-]{{1,64}}(?:\.[\w-]{{1,64}})+)
    | {_EDGE}(?P<date>(?i:
        \d{{4}}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d)?)? | \d{{4}}年\d\d?月(?:\d\d?[日号])? | \d\d?月\d\d?[日号]
        | (?:{MONTH})\.?\ {_ORDINAL}(?:,?\ \d{{4}})? | {_ORDINAL}\ (?:of\ )?(?:{MONTH})(?:,?\ \d{{4}})?
        | (?:{MONTH})\ \d{{4}} | \d\d?(?::\d\d){{0,2}}\ ?[ap]m | \d\d?(?::\d\d){{1,2}} | {WEEKDAY}
    )){_END}
    | (?P<amount>[$€£¥₹]\ ?{_NUMBER}[kKmM]? | {_EDGE}{_NUMBER}\ ?(?i:[%€£元]|(?:dollars?|euros?|pounds?|usd|eur|gbp)\b))
    | (?P<phone>\+\d[\d\ ()-]{{6,18}}\d)
    | {_EDGE}(?P<number>{_NUMBER})(?![A-Za-z0-9_]|[-/][A-Za-z0-9])
    | {_EDGE}(?P<id>\#?(?=[A-Za-z_./-]{{0,40}}\d)[A-Za-z0-9]{{1,64}}(?:[-_./][A-Za-z0-9]{{1,64}}){{0,8}}
        | [A-Z]{{5,12}}{_END})
    | {_EDGE}(?P<name>{_CAPITALISED}(?:[\ -]{_CAPITALISED}){{0,3}} | [A-Z]{{3,4}}){_END}
    """,
    re.VERBOSE,
)
_SENTENCE_START = re.compile(r"(?:^|[.!?\n])[\W\d]*$")
_LIST_NUMBER = re.compile(r"(?:^|\n)\s*$")
_LABEL_BREAK = re.compile(r"[\n,;!?(){}\[\]]|\. |\S*\d\S*")
_LABEL_WORD = re.compile(r"[^\W\d]{2,}")
_ID_WORTH, _NAME_WORTH = 1, -2


class FoundDetail(NamedTuple):
    value: str
    label: str
    """What it is: its key in JSON, or the words before it."""
    worth: int = 0
    """Nothing can stand in for a lost id, while names are many and often mere capitals."""


def details_in(value: Json) -> Iterator[FoundDetail]:
    """Those at the start of a value, however large it is."""
    left = _CHARACTERS_READ
    for key, leaf in _leaves(value, ""):
        text = "" if isinstance(leaf, bool | None) else str(leaf)[:left]
        if key is None:
            yield from (found for found in _in_text(text, "") if found.worth == _ID_WORTH)
        else:
            yield from _in_leaf(text, key, isinstance(leaf, str))
        if (left := left - len(text) - _LEAF_COST) <= 0:
            return


def _leaves(value: Json, key: str) -> Iterator[tuple[str | None, Json]]:
    """Each with the key that it stands under. A key, which may be an id, is a leaf under None."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield None, name
            yield from _leaves(inner, name[:_LABEL_REACH])
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, key)
    else:
        yield key, value


def _in_leaf(text: str, key: str, is_text: bool) -> Iterator[FoundDetail]:
    words = text.split()
    if (is_text and not key) or len(text) > _LONGEST_VALUE:
        yield from _in_text(text, "")
    elif len(words) > _WORDS_OF_A_VALUE:
        yield from _in_text(text, key)
    elif words:
        worth = 0
        if not text.isupper() and not any(map(str.isdigit, text)):
            worth = _NAME_WORTH
        elif is_text and len(words) == 1:
            worth = _ID_WORTH
        yield FoundDetail(" ".join(words), key or "number", worth)


def _in_text(text: str, key: str) -> Iterator[FoundDetail]:
    for match in _DETAIL.finditer(text):
        value, kind = match[0], match.lastgroup or ""
        before = text[max(0, match.start() - _LABEL_REACH) : match.start()]
        if kind == "name":
            if not value.isupper() and _SENTENCE_START.search(before):
                first, _, rest = value.partition(" ")
                if not rest:
                    continue  # Any word has a capital here.
                value = rest if set(terms(first)) <= FUNCTION_WORDS else value
            yield FoundDetail(value, key or "name", _NAME_WORTH)
        elif not (kind == "number" and _LIST_NUMBER.search(before) and text.startswith((". ", ") "), match.end())):
            yield FoundDetail(
                value, _label(before) or key or kind, _ID_WORTH if kind in ("id", "address", "phone") else 0
            )


def _label(before: str) -> str:
    words = _LABEL_WORD.findall(_LABEL_BREAK.split(before)[-1])
    return " ".join([word.lower() for word in words if not set(terms(word)) <= FUNCTION_WORDS][-_LABEL_WORDS:])
