"""Sentences worth keeping word for word: a user's constraints, stable facts about them, and the gist of a turn."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jitney_core.services.memory import Kind
from jitney_core.text.tokens import cut_to
from jitney_core.text.words import FUNCTION_WORDS, terms
from jitney_memory.conversation.details import details_in
from jitney_memory.cue_words import MONTH, WEEKDAY

_SENTENCE_TOKENS = 80
_CHARACTERS_READ = 20_000
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)\s+|(?<=[。！？])|\n+")
_I_AM = r"i(?: am|['’]m)"
_OR_NOT = r"(?:(?:no longer|do not|don['’]t) )?"
_SUM = r"(?:[$€£¥₹] ?\d|\d[\d,.]* ?(?:[€£]|dollars|euros|pounds))"
_DUE = rf"(?:the )?(?:(?:next |this )?{WEEKDAY}|tomorrow|tonight|noon|end of|(?:{MONTH}) \d|\d)"
_CONSTRAINTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:must|never|always|important|only (?:want|use|if|by)|do(?: not|n['’]t) (?:want|use|ever))\b|必须",
        r"\b(?:budget|deadline|at the latest|no (?:more|less|later|earlier) than|afford|exceed)\b|最多|之前"
        r"|\b(?:at most|at least|under|below|within|up to|less than|max(?:imum)?|min(?:imum)?|limit)(?: is| of)? \d"
        rf"|\b(?:by|before|until|due) {_DUE}",
        r"(?:^|please )remember\b|\b(?:keep in mind|allergic|under no circumstances|important:)|记住|预算|截止|不超过"
        rf"|\b(?:budget|spend|afford|limit|most|max(?:imum)?|under|below|than|up to|exceed)\b.{{0,30}}{_SUM}"
        rf"|\b(?:budget\b.{{0,30}}\d|deadline\b.{{0,30}}{_DUE}|(?:by|due|no later than) {_DUE})",
    )
]
"""From a passing rule to a limit with a figure, which outlasts all others."""
_FACTS: list[tuple[str, Kind, str | None]] = [
    (r"\bmy (?:full )?name is\b|我叫", "fact", "name"),
    (r"\bi (?:now )?live (?:in|at|on)\b|\bi(?: have|['’]ve)? moved to\b|我住在", "fact", "home"),
    (r"\bi (?:now )?work (?:at|for)\b", "fact", "employer"),
    (r"\bmy (?:new )?e-?mail(?: address)? is\b", "fact", "email"),
    (r"\bmy (?:new )?(?:phone|mobile)(?: number)? is\b", "fact", "phone"),
    (rf"\b{_I_AM} (?:allergic|(?:a )?(?:vegetarian|vegan))\b|\bi (?:work as|speak)\b", "fact", None),
    (r"\bmy (?:birthday|time ?zone|favou?rite \w+) is\b", "fact", None),
    (rf"\bi {_OR_NOT}(?:prefer|hate|dislike|(?:like|love)(?! (?:to|it|that|this)\b))\b", "preference", None),
    (r"\bi (?:always|usually)\b|我喜欢", "preference", None),
]


class Fact(NamedTuple):
    text: str
    kind: Kind
    key: str | None


def constraints_in(text: str) -> Iterator[tuple[str, int]]:
    """Each with its firmness."""
    for sentence in _sentences(text):
        firmness = max((place for place, pattern in enumerate(_CONSTRAINTS) if pattern.search(sentence)), default=-1)
        if firmness > 0 or (firmness == 0 and not sentence.endswith("?")):
            yield cut_to(sentence, _SENTENCE_TOKENS), firmness


def facts_in(text: str) -> Iterator[Fact]:
    for sentence in _sentences(text):
        fitting = [(kind, key) for pattern, kind, key in _FACTS if re.search(pattern, sentence, re.IGNORECASE)]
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
