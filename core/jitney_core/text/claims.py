"""What a sentence claims, and whether another agrees with it or contradicts it.

An embedding hardly notices a changed number, id, date or "not", and those matter most here. So claims are compared by
their figures, their negation and their words. When in doubt, two claims do not agree.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Literal

from jitney_core.text.figures import Figure, figures_in, plain
from jitney_core.text.words import FUNCTION_WORDS, UNSPACED, terms

Relation = Literal["agrees", "contradicts"] | None

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b(?:No|Mr|Ms|Dr|St|Co)\.)(?<!\b(?:Inc|Ltd|Mrs|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec)\.)"
    r"(?<=[.!?])\s+|(?<=[。!?;])(?![\x21-\x7e])|(?<=。)|\n\s*\n|\n(?=\s*[-*|] )"
)
_DENIAL = re.compile(
    r"\b(?:(?:not?|never)(?! (?:more|less|later|earlier)\b|\.? ?\d{4}|\. ?\d)|cannot|\w{2,7}n['’]t|old|former(?:ly)?|"
    r"used to|stopped|closed|cancell?ed|revoked|invalid|wrong|obsolete|forbidden|prohibited|denied|rejected)\b"
    r"|不再|不(?![过错同仅断]|超过|少于|低于|高于|晚于)|没有?|无法|无效|并非|未(?!来)|勿|禁止|停用|作废|注销|取消|旧",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    r"\b(?:changed|moved|raised|lowered|cut|rose|fell|(?:in|de)creased|updated|now)\b|[改变调降升提]", re.I
)
_REPLACED = re.compile(
    r"(?:\b(?:not|instead of|rather than|from|was|previously|replac\w+)|不是|而非|[从由]|原[来先]?[是为]?) ?$", re.I
)
_COPULA = re.compile(r"\b(?:is|are|was|were)\b|[:=是为]", re.IGNORECASE)
_NAME = re.compile(r"(?<![A-Za-z])[A-Z][a-z]+")
_HAN = UNSPACED.pattern.removesuffix("+")
_WORD = re.compile(rf"{_HAN}|(?:(?!{_HAN})[^\W\d_])+")
_FILLER = FUNCTION_WORDS | {
    *terms("now still any anymore longer actually can will really new current currently also please all each per"),
    *"的了是为在和与及个吗呢吧也都就已经将请把被于",
}
_OPPOSITES = [
    [set(terms(side)) | set(filter(UNSPACED.fullmatch, side.split())) for side in pair.split("|")]
    for pair in (
        "minimum min least above over exceeds|maximum max most below under",
        "before until|after since",
        "open opens start starts begin begins|closes end ends",
        "include includes|exclude excludes",
        "increase rise|decrease fall",
        "enabled active|disabled inactive",
        "低 少 小|高 多 大",
        "前|后",
        "始|束",
    )
]
_LONGEST = 1_000
"""The work on a claim grows with the square of its figures, so a longer sentence is taken in parts."""
_DIMENSIONS = dict.fromkeys(("usd", "eur", "gbp", "cny"), "money") | {"months": "time", "pm": "am"}
_LONGEST_ID_OF_A_THING = 7
"""A longer id, such as an account's, is so unlikely to recur by chance that it says much of the subject by itself."""


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    words: tuple[str, ...]
    """In order, without figures, negations and filler. In a script without spaces, each character is a word."""
    names: frozenset[str]
    """The words that have a capital."""
    subject: tuple[str, ...]
    """The words before "is" or a colon, if it has one."""
    about: str
    """The id of what it is about, as in "Order A-1042 costs 20"."""
    figures: tuple[Figure, ...]
    retired: tuple[Figure, ...]
    """Those that it says do not hold, as the first in "changed from 5 to 7"."""
    denials: int

    @property
    def denied(self) -> bool:
        return self.denials > 0

    def states(self, value: "Claim") -> bool:
        """Whether it has all the figures and words of a value, such as a call's argument."""
        has_figures = all(_is_among(figure, (*self.figures, *self.retired)) for figure in value.figures)
        return has_figures and bool(value.figures or value.words) and set(value.words) <= set(self.words)


def claims_in(text: str) -> list[Claim]:
    sentences = (sentence for sentence in _SENTENCE_END.split(plain(text)) if sentence.strip())
    return [claim_of(part) for it in sentences for part in ([it] if len(it) <= _LONGEST else wrap(it, _LONGEST))]


def claim_of(sentence: str) -> Claim:
    text = " ".join(plain(sentence).split())
    figures = figures_in(text)
    retired = _retired(text, figures)
    rest = text
    for figure in figures:  # Blanked and not cut, so that places stay as they are.
        cue = _REPLACED.search(text, max(figure.start - 20, 0), figure.start) if figure in retired else None
        start = cue.start() if cue else figure.start
        rest = rest[:start] + " " * (figure.end - start) + rest[figure.end :]
    denials = len(_DENIAL.findall(rest if retired else text))
    rest = _DENIAL.sub(lambda denial: " " * len(denial[0]), rest)
    copula = _COPULA.search(rest)
    about = ""
    if figures and (first := figures[0]) not in retired and not first.unit and first.kind != "date":
        is_in_subject = first.end <= copula.start() if copula else len(_words(rest[: first.start])) <= 2
        if is_in_subject and (len(figures) > 1 or (first.kind == "id" and _words(rest[first.end :]))):
            about = first.value if copula or len(first.value) <= _LONGEST_ID_OF_A_THING else ""
    return Claim(
        text,
        _words(rest),
        frozenset(_words(" ".join(_NAME.findall(rest)))),
        _words(rest[: copula.start()]) if copula else (),
        about,
        tuple(figure for figure in figures if figure not in retired),
        tuple(retired),
        denials,
    )


def relation(claim: Claim, other: Claim, focus: Sequence[Figure] = ()) -> Relation:
    """What `other` says of `claim`. With a `focus`, it is asked only about the figures that match one of those."""
    asked = [it for it in claim.figures if _is_among(it, focus)] or list(claim.figures)
    if other.text.endswith("?") or claim.text.endswith("?") or _are_about_others(claim, other):
        return None
    if all(it.value == claim.about for it in asked):
        return _by_words(claim, other)
    long_id = any(it.kind == "id" and len(it.value) > _LONGEST_ID_OF_A_THING for it in asked)
    if not _share_a_subject(claim, other, loosely=long_id):
        return None
    if missing := [it for it in asked if not _is_among(it, other.figures)]:
        rivals = [it for it in other.figures if not _is_among(it, claim.figures) and it.value != other.about]
        is_rivalled = any(_could_replace(rival, it) for it in missing for rival in rivals) and not other.denied
        is_retired = any(_is_among(it, other.retired) for it in missing)
        return "contradicts" if (is_rivalled or is_retired) and not claim.denied else None
    return "contradicts" if _are_swapped(claim, other) else _by_denials(claim, other)


def overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """The share of the shorter's words that the other has."""
    return len(set(one) & set(other)) / max(min(len(set(one)), len(set(other))), 1)


def may_repeat(claim: Claim, earlier: Claim) -> bool:
    """Whether it may have been taken from the earlier one, even reworded or translated. It errs towards yes."""
    if values := [it for it in claim.figures if it.value != claim.about]:
        return any(_is_among(it, earlier.figures) for it in values)
    return overlap(claim.words, earlier.words) >= 0.5


def _by_words(claim: Claim, other: Claim) -> Relation:
    """With no figure to go by, a word that differs may be the very value, so agreement takes every word."""
    ours, theirs = set(claim.words), set(other.words)
    if len(ours) + bool(claim.about) < 2 or (claim.about and not any(it.value == claim.about for it in other.figures)):
        return None
    if ours <= theirs and len(theirs) <= 3 * len(ours):
        return _by_denials(claim, other)
    if claim.denied != other.denied:
        return "contradicts" if len(theirs) > 1 and theirs <= ours else None
    # As "Ana lives in Porto" and "Ana lives in Lisbon": they begin alike, and only the value at the end differs.
    same = _same_start(claim.words, other.words)
    ends, longest = (claim.words[same:], other.words[same:]), 3 if _is_unspaced(claim) else 1
    is_alike = same + bool(claim.about) >= 2 and all(0 < len(end) <= min(longest, same) for end in ends)
    return "contradicts" if is_alike and not claim.denied and set(ends[0]).isdisjoint(ends[1]) else None


def _by_denials(claim: Claim, other: Claim) -> Relation:
    """Of two that otherwise agree. If both deny something, it is not known what a further denial applies to."""
    if claim.denials == other.denials:
        return "agrees"
    return "contradicts" if claim.denied != other.denied or claim.words == other.words else None


def _are_about_others(one: Claim, other: Claim) -> bool:
    """They differ in an id, in a name, or in a word such as "minimum"."""
    if one.about and other.about and one.about != other.about:
        return True
    ours, theirs = set(one.words) - set(other.words), set(other.words) - set(one.words)
    if any((ours & a and theirs & b) or (ours & b and theirs & a) for a, b in _OPPOSITES):
        return True
    if not one.figures:
        return False
    if _is_unspaced(one) and one.subject != other.subject and len(one.subject) == len(other.subject) > 0:
        # There are no capitals to show a name, but one subject is the other with another name in it.
        start = _same_start(one.subject, other.subject)
        end = _same_start(one.subject[::-1], other.subject[::-1])
        return end > 1 and len(one.subject) - start - end <= 3
    return bool(ours & one.names and theirs & other.names)


def _share_a_subject(one: Claim, other: Claim, *, loosely: bool) -> bool:
    if one.about and one.about == other.about and not (one.words and other.words):
        return True
    head = 2 if _is_unspaced(one) else 1
    if not (set(one.words[:head]) <= set(other.words) or set(other.words[:head]) <= set(one.words)):
        return False
    if loosely:
        return overlap(one.words, other.words) >= 1 / 3
    if one.subject and other.subject:
        return set(one.subject) <= set(other.words) or set(other.subject) <= set(one.words)
    return overlap(one.words, other.words) >= 0.5


def _could_replace(one: Figure, other: Figure) -> bool:
    """A price does not contradict a duration, nor an e-mail address an account."""
    if one.kind != other.kind:
        return False
    if one.kind == "id":
        return ("@" in one.value) == ("@" in other.value)
    units = {_DIMENSIONS.get(it.unit, it.unit) for it in (one, other)} - {""}
    return one.kind == "date" or len(units) <= 1


def _are_swapped(one: Claim, other: Claim) -> bool:
    """As "from A-1 to A-2" and "from A-2 to A-1"."""
    pairs = list(zip(one.figures, other.figures, strict=False))
    is_same_sentence = one.words == other.words and len(one.figures) == len(other.figures)
    return is_same_sentence and any(
        a.kind == b.kind and not a.matches(b) and _is_among(a, other.figures) for a, b in pairs
    )


def _retired(text: str, figures: list[Figure]) -> list[Figure]:
    retired = []
    for figure in figures:
        cue = _REPLACED.search(text, max(figure.start - 20, 0), figure.start)
        # "From 9 to 5" is a range, unless the sentence tells of a change.
        is_replaced = cue and (cue[0].strip().lower() not in ("from", "从", "由", "was") or _CHANGE.search(text))
        if is_replaced and any(it != figure and it not in retired and _could_replace(it, figure) for it in figures):
            retired.append(figure)
    return retired


def _words(text: str) -> tuple[str, ...]:
    stems = (term for word in _WORD.findall(text) for term in terms(word)[:1])
    return tuple(stem for stem in stems if stem not in _FILLER)


def _same_start(one: Sequence[str], other: Sequence[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _is_among(figure: Figure, figures: Sequence[Figure]) -> bool:
    return any(figure.matches(other) for other in figures)


def _is_unspaced(claim: Claim) -> bool:
    return UNSPACED.search(claim.text) is not None
