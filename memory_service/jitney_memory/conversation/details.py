"""Ids, numbers, dates and names, taken out of a turn before any summary can lose them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_core.values import Json
from jitney_memory.wording import MONTH, WEEKDAY

_CHARACTERS_READ = 100_000
_LONGEST_VALUE = 100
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


class Found(NamedTuple):
    value: str
    label: str
    """What it is: its key in JSON, or the words before it."""
    is_name: bool = False


def details_in(value: Json, key: str = "") -> Iterator[Found]:
    match value:
        case dict():
            for name, inner in value.items():
                yield from (found for found in _in_text(name, "") if not found.is_name)
                yield from details_in(inner, name[:_LABEL_REACH])
        case list():
            for inner in value:
                yield from details_in(inner, key)
        case bool() | None:
            return
        case str() if not key or len(value) > _LONGEST_VALUE or len(value.split()) > 1:
            yield from _in_text(value[:_CHARACTERS_READ], key)
        case _ if text := str(value).strip()[:_LONGEST_VALUE]:
            is_word = text.replace("_", "").isalpha() and not text.isupper()
            yield Found(text, key or "number", is_name=is_word)


def _in_text(text: str, key: str) -> Iterator[Found]:
    for match in _DETAIL.finditer(text):
        value, kind = match[0], match.lastgroup or ""
        before = text[max(0, match.start() - _LABEL_REACH) : match.start()]
        if kind == "name":
            if not key and not value.isupper() and _SENTENCE_START.search(before):
                first, _, rest = value.partition(" ")
                if not rest:
                    continue  # Any word has a capital here.
                value = rest if set(terms(first)) <= FUNCTION_WORDS else value
            yield Found(value, key or "name", is_name=True)
        elif not (kind == "number" and _LIST_NUMBER.search(before) and text.startswith((". ", ") "), match.end())):
            yield Found(value, _label(before) or key or kind)


def _label(before: str) -> str:
    words = _LABEL_WORD.findall(_LABEL_BREAK.split(before)[-1])
    return " ".join([word.lower() for word in words if not set(terms(word)) <= FUNCTION_WORDS][-_LABEL_WORDS:])
