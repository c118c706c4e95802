"""Whether one claim agrees with another or contradicts it.

An embedding hardly notices a changed number, id, date or "not", and those matter most here. So claims are compared by
their figures, their negation and their words. When in doubt, two claims do not agree.
"""

import re
from collections.abc import Sequence
from itertools import permutations, product
from typing import Literal

from jitney_core.text.claims import CLAUSE_END, LONGEST_ID_OF_A_THING, Claim, words_in
from jitney_core.text.figures import Figure
from jitney_core.text.words import UNSPACED, terms

Relation = Literal["agrees", "contradicts"] | None

_HEDGE = re.compile(
    r"\b(?:may (?:be|have|take)|might|perhaps|maybe|possibly|allegedly|rumou?r\w*|if|unless|until|by(?= ?[$€£¥])"
    r"|(?<!no )(?:more|less) than)\b|可能|据说|也许|如果|除非|(?<!不)超过|(?<=\d) ?(?:to|[–~到至]) ?(?=[$€£¥]?\d)",
    re.IGNORECASE,
)
_DETAIL = re.compile(r" ?\(| (?:at|in|on|for|with|from|to|of|as|by|per|according|since|when)\b", re.IGNORECASE)
_ACRONYM = re.compile(r"(?<![A-Za-z])(?!(?:ID|IBAN|BIC|VAT)\b)[A-Z]{2,}(?![A-Za-z])")
_LONGEST_NAME = 4


def _choices(*rows: str) -> list[list[set[str]]]:
    return [[set(terms(side)) for side in row.split("|")] for row in rows]


_OPPOSITES = _choices(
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
_TIMES = _choices(
    "hour hourly|day daily|week weekly|month monthly|year yearly annual",
    "monday|tuesday|wednesday|thursday|friday|saturday|sunday",
    "january|february|march|april|may|june|july|august|september|october|november|december",
    "时|天 日|周|月|年",
    "上 早|下 晚",
)


def relation(claim: Claim, other: Claim, focus: Sequence[Figure] = ()) -> Relation:
    """What `other` says of `claim`. With a `focus`, it is asked only about the figures that match one of those."""
    asked = [it for it in claim.figures if it.is_among(focus)] or list(claim.figures)
    if other.text.endswith("?") or claim.text.endswith("?") or _are_about_others(claim, other):
        return None
    how = _by_words(claim, other) if all(it.value == claim.about for it in asked) else _by_figures(claim, other, asked)
    return None if how == "agrees" and _may_mean_otherwise(claim, other, asked) else how


def _by_figures(claim: Claim, other: Claim, asked: Sequence[Figure]) -> Relation:
    long_id = any(it.kind == "id" and len(it.value) > LONGEST_ID_OF_A_THING for it in asked)
    if not _share_a_subject(claim, other, loosely=long_id):
        return None
    if missing := [it for it in asked if not it.is_among(other.figures)]:
        rivals = [it for it in other.figures if not it.is_among(claim.figures) and it.value != other.about]
        is_rivalled = any(rival.could_replace(it) for it in missing for rival in rivals if rival not in other.negated)
        is_retired = any(it.is_among(other.retired) for it in missing)
        return "contradicts" if (is_rivalled or is_retired) and set(missing).isdisjoint(claim.negated) else None
    return "contradicts" if _are_swapped(claim, other) else _by_denials(claim, other)


def overlap(one: Sequence[str], other: Sequence[str]) -> float:
    """The share of the shorter's words that the other has."""
    return len(set(one) & set(other)) / max(min(len(set(one)), len(set(other))), 1)


def may_repeat(claim: Claim, earlier: Claim) -> bool:
    """Whether it may have been taken from the earlier one, even reworded or translated. It errs towards yes."""
    if values := [it for it in claim.figures if it.value != claim.about]:
        return any(it.is_among(earlier.figures) for it in values)
    return overlap(claim.words, earlier.words) >= 0.5


def _by_words(claim: Claim, other: Claim) -> Relation:
    """With no figure to go by, a word that differs may be the very value, so agreement takes every word."""
    ours, theirs = set(claim.words), set(other.words)
    if len(ours) + bool(claim.about) < 2 or (claim.about and not any(it.value == claim.about for it in other.figures)):
        return None
    if ours <= theirs and len(theirs) <= 3 * len(ours) and set(other.subject) <= ours:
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


def _may_mean_otherwise(claim: Claim, other: Claim, asked: Sequence[Figure]) -> bool:
    """They have the same subject and values, and yet `other` is no support for `claim`."""
    if bool(_HEDGE.search(claim.text)) != bool(_HEDGE.search(other.text)):
        return True
    pairs = ((ours, theirs) for ours in asked for theirs in other.figures if ours.matches(theirs))
    return (
        _choose_differently(claim, other, _TIMES)
        or (_has_own_acronym(claim, other) and _has_own_acronym(other, claim))
        or _have_changed_places(claim.words, other.words)
        or any(_is_qualified(claim, ours, other, theirs) for ours, theirs in pairs if ours.value != claim.about)
    )


def _has_own_acronym(one: Claim, other: Claim) -> bool:
    """It may be a name, as IBM is, or a common word. So it stops an agreement, and never hides a contradiction."""
    return any(word in one.words and word not in other.words for word in words_in(",".join(_ACRONYM.findall(one.text))))


def _is_qualified(claim: Claim, ours: Figure, other: Claim, theirs: Figure) -> bool:
    """By the words straight after a figure. No list could hold every unit, nor all that may be wrong with an id."""
    after_ours, after_theirs = _words_after(claim, ours), _words_after(other, theirs)
    if ours.kind == "id":
        return not (set(after_ours) <= set(other.words) and set(after_theirs) <= set(claim.words))
    units = [(it.unit,) if it.unit else after[:1] for it, after in ((ours, after_ours), (theirs, after_theirs))]
    return ours.kind == "number" and all(units) and units[0] != units[1]


def _words_after(claim: Claim, figure: Figure) -> tuple[str, ...]:
    """To the end of its clause. There are none if a preposition or a bracket follows, which adds a detail."""
    rest = CLAUSE_END.split(claim.text[figure.end :], maxsplit=1)[0]
    return () if _DETAIL.match(rest) else words_in(rest)


def _have_changed_places(one: Sequence[str], other: Sequence[str]) -> bool:
    """As "Ana owes Bo" and "Bo owes Ana"."""
    if one == other or sorted(one) != sorted(other):
        return False
    start, end = _same_start(one, other), len(one) - _same_start(one[::-1], other[::-1])
    ours, theirs = [*one[start:end]], [*other[start:end]]
    sizes = product(range(1, _LONGEST_NAME + 1), repeat=2)
    return any(ours[a:-b] and ours[-b:] + ours[a:-b] + ours[:a] == theirs for a, b in sizes)


def _choose_differently(one: Claim, other: Claim, choices: list[list[set[str]]]) -> bool:
    ours, theirs = set(one.words) - set(other.words), set(other.words) - set(one.words)
    return any(ours & a and theirs & b for sides in choices for a, b in permutations(sides, 2))


def _are_about_others(one: Claim, other: Claim) -> bool:
    """They differ in an id, in a name, or in a word such as "minimum"."""
    if one.about and other.about and one.about != other.about:
        return True
    if _choose_differently(one, other, _OPPOSITES):
        return True
    if not one.figures:
        return False
    if _is_unspaced(one) and one.subject != other.subject and len(one.subject) == len(other.subject) > 0:
        # There are no capitals to show a name, but one subject is the other with another name in it.
        start = _same_start(one.subject, other.subject)
        end = _same_start(one.subject[::-1], other.subject[::-1])
        return end > 1 and len(one.subject) - start - end <= 3
    return bool(one.names.difference(other.words) and other.names.difference(one.words))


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


def _are_swapped(one: Claim, other: Claim) -> bool:
    """As "from A-1 to A-2" and "from A-2 to A-1"."""
    pairs = list(zip(one.figures, other.figures, strict=False))
    is_same_sentence = one.words == other.words and len(one.figures) == len(other.figures)
    return is_same_sentence and any(
        a.kind == b.kind and not a.matches(b) and a.is_among(other.figures) for a, b in pairs
    )


def _same_start(one: Sequence[str], other: Sequence[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _is_unspaced(claim: Claim) -> bool:
    return UNSPACED.search(claim.text) is not None
