"""Sentences worth keeping word for word: a user's constraints, stable facts about them, and the gist of a turn."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jitney_core.services.memory import Kind
from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_memory.conversation.details import details_in
from jitney_memory.conversation.tokens import cut_to
from jitney_memory.wording import MONTH, WEEKDAY

_SENTENCE_TOKENS = 80
_CHARACTERS_READ = 20_000
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)\s+|(?<=[。！？])|\n+")
_I_AM = r"i(?: am|['’]m)"
_OR_NOT = r"(?:(?:no longer|do not|don['’]t) )?"
_LIMIT = re.compile(
    r"\b(?:budget|deadline|at (?:most|least|the latest)|no (?:more|less|later|earlier) than|maximum|minimum|afford|"
    r"exceed|allergic|important|remember|keep in mind|under no circumstances|"
    r"(?:under|below|within|up to|less than|more than|max|limit (?:is|of)) [$€£¥₹]?\d+|"
    r"(?:by|before|until|due) (?:the )?"
    rf"(?:(?:next |this )?{WEEKDAY}|tomorrow|tonight|noon|end of|(?:{MONTH}) \d+|\d\w*))\b"
    r"|预算|截止|最多|不超过|之前|必须|记住",
    re.IGNORECASE,
)
_RULE = re.compile(
    r"\b(?:must|never|always|only (?:want|use|if|by)|do(?: not|n['’]t) (?:want|use|ever))\b", re.IGNORECASE
)
_FACTS: list[tuple[re.Pattern[str], Kind, str | None]] = [
    (re.compile(pattern, re.IGNORECASE), kind, key)
    for pattern, kind, key in (
        (r"\bmy (?:full )?name is\b|我叫", "fact", "name"),
        (r"\bi (?:now )?live (?:in|at|on)\b|\bi(?: have|['’]ve)? moved to\b|我住在", "fact", "home"),
        (r"\bi (?:now )?work (?:at|for)\b", "fact", "employer"),
        (r"\bmy (?:new )?e-?mail(?: address)? is\b", "fact", "email"),
        (r"\bmy (?:new )?(?:phone|mobile)(?: number)? is\b", "fact", "phone"),
        (rf"\b{_I_AM} (?:allergic|(?:a )?(?:vegetarian|vegan))\b|\bi (?:work as|speak)\b", "fact", None),
        (r"\bmy (?:birthday|time ?zone|favou?rite \w+) is\b", "fact", None),
        (rf"\bi {_OR_NOT}(?:prefer|hate|dislike|(?:like|love)(?! (?:to|it|that|this)\b))\b", "preference", None),
        (r"\bi (?:always|usually)\b|我喜欢", "preference", None),
    )
]  # fmt: skip


class Fact(NamedTuple):
    text: str
    kind: Kind
    key: str | None


def constraints_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is firm: a limit, or something that the user asked to have remembered."""
    for sentence in _sentences(text):
        firm = bool(_LIMIT.search(sentence))
        if firm or (_RULE.search(sentence) and not sentence.endswith("?")):
            yield cut_to(sentence, _SENTENCE_TOKENS), firm


def facts_in(text: str) -> Iterator[Fact]:
    for sentence in _sentences(text):
        fitting = [(kind, key) for pattern, kind, key in _FACTS if pattern.search(sentence)]
        if fitting and not sentence.endswith(("?", "？")):
            kind, key = fitting[0]
            # A sentence that holds two facts must not be superseded by news of one.
            yield Fact(cut_to(sentence, _SENTENCE_TOKENS), kind, key if len(fitting) == 1 else None)


def gist(text: str, tokens: int) -> str:
    """The sentence that says most. Of equals, the first."""

    def weight(sentence: str) -> int:
        return min(len(set(terms(sentence)) - FUNCTION_WORDS), 6) + 3 * any(details_in(sentence))

    return cut_to(max(_sentences(text), key=weight, default=""), tokens)


def _sentences(text: str) -> list[str]:
    return [sentence for part in _BREAK.split(text[:_CHARACTERS_READ]) if (sentence := " ".join(part.split()))]
