"""Whether one memory revises another, judged by their words alone. Nothing is discarded on this evidence."""

from typing import NamedTuple

from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_memory.cue_words import NEGATION

_FILLER = FUNCTION_WORDS | set(terms("now still any more anymore longer actually can will really"))
_LONGEST_CLAIM = 400


class Statement(NamedTuple):
    words: frozenset[str]
    denied: bool


def statement_of(text: str) -> Statement | None:
    """None for a text too long to be one claim."""
    if len(text) > _LONGEST_CLAIM:
        return None
    affirmed, denials = NEGATION.subn(" ", text)
    return Statement(frozenset(terms(affirmed)) - _FILLER, denials > 0)


def contradicts(one: Statement, other: Statement) -> bool:
    """As "Ana likes tea" and "Ana no longer likes tea" do."""
    if one.denied == other.denied:
        return False
    smaller, larger = sorted((one.words, other.words), key=len)
    return len(smaller) > 1 and smaller <= larger and len(larger) <= 2 * len(smaller)


def varies(newer: Statement, older: Statement) -> bool:
    """It says the same but for one word. That may be a new value, or another fact altogether."""
    return len(older.words) == len(newer.words) > 2 and len(older.words - newer.words) == 1
