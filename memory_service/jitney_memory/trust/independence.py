"""How many independent sources stand behind the memories that agree on a claim.

Two names are one source if they are parts or copies of one document, or if one has the other's very words. The
exception is a short statement that two people or systems each gave, since there are few ways to word one.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from jitney_core.services.citations import folded
from jitney_core.text.claims import Claim
from jitney_core.text.words import terms
from jitney_memory.long_term.records import EXPERIENCE, Record
from jitney_memory.trust.names import FILE_SUFFIX, origin_of, reference_in

_SHORT_STATEMENT = 120
_NEAR_COPY = 0.8
"""Of the pairs of adjacent words in the shorter text."""


class _Witness(NamedTuple):
    name: str
    wording: tuple[str, ...]
    pairs: frozenset[tuple[str, str]]
    """Of the whole memory, if it is long."""
    is_direct: bool
    """It gave a short statement, and is not a document."""
    origins: frozenset[str]


def independent_sources(agreeing: Sequence[tuple[Record, Claim]]) -> list[str]:
    """A name for each. It is never empty: if all are unnamed or repeats, they are one source together."""
    witnesses = [witness for record, claim in agreeing for witness in _witnesses_of(record, claim)]
    groups = list(range(len(witnesses)))
    for (a, one), (b, other) in combinations(enumerate(witnesses), 2):
        if groups[a] != groups[b] and _are_one(one, other):
            kept, merged = sorted((groups[a], groups[b]))
            groups = [kept if group == merged else group for group in groups]
    first = agreeing[0][0]
    return [witnesses[group].name for group in sorted(set(groups))] or [first.source or first.id]


def _witnesses_of(record: Record, claim: Claim) -> list[_Witness]:
    if record.kind in EXPERIENCE:  # A model wrote it.
        return []
    is_short = len(record.text) <= _SHORT_STATEMENT
    words = [] if is_short else terms(record.text)
    wording, pairs = tuple(terms(claim.text)), frozenset(pairwise(words))
    # Where it was not kept who repeated whom, any of the names may be the first source.
    aliases = frozenset(map(origin_of, record.other_sources if record.witnesses is None else ()))
    is_statement = is_short and record.kind != "document"
    return [
        _Witness(name, wording, pairs, is_statement and not _is_document(name), aliases | {origin_of(name)})
        for name in record.first_hand
    ]


def _is_document(name: str) -> bool:
    return "://" in folded(name) or FILE_SUFFIX.search(reference_in(name).document) is not None


def _are_one(one: _Witness, other: _Witness) -> bool:
    if not one.origins.isdisjoint(other.origins):
        return True
    if one.wording == other.wording:
        return not (one.is_direct and other.is_direct)
    fewest = min(len(one.pairs), len(other.pairs))
    return fewest > 0 and len(one.pairs & other.pairs) >= _NEAR_COPY * fewest
