"""Finding the memories that agree with a claim or contradict it. It runs on the thread of the indexes.

Claims are compared by their words, so only the keyword index is searched, and no embedder is needed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jitney_core.errors import shorten
from jitney_core.services.memory import Evidence, Hit, Recall, Testimony
from jitney_core.text.agreement import may_repeat, relation
from jitney_core.text.claims import Claim, claim_of, claims_in
from jitney_core.text.figures import Figure
from jitney_core.text.words import query_terms, rarity, terms
from jitney_memory.long_term.records import EXPERIENCE, Reach, Record
from jitney_memory.search.keywords import KeywordsUnavailable
from jitney_memory.search.labels import conditions_of
from jitney_memory.trust.independence import independent_sources

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex

_COMPARED = 50
"""The nearest memories by a claim's words, and as many by its figures too. So the like of it cannot hide a rival."""
_TERMS = 128
_CLAIMS_FOR_A_VALUE = 20
_CONTRADICTIONS_SHOWN = 5
_SHOWN_CHARACTERS = 400


class EvidenceSearch:
    def __init__(self, index: MemoryIndex, reach: Reach) -> None:
        self.degraded = not index.commit_keywords()
        """The keyword server is down, so a contradiction may have been missed."""
        self._index = index
        self._reach = reach
        self._conditions = conditions_of(reach, Recall("any"))
        self._claims: dict[str, list[Claim]] = {}

    def about_hit(self, hit: Hit, query: str) -> Evidence | None:
        """A hit is judged by its sentence that best matches the query. None if it has been forgotten meanwhile."""
        if not (record := self._held(hit.id)):
            return None
        asked = set(query_terms(query))
        claims = [it for it in claims_in(hit.passage) if it in self._claims_of(record)] or self._claims_of(record)
        return self._about(record, max(claims, key=lambda claim: len(asked.intersection(terms(claim.text)))))

    def about_value(self, text: str, shown: Sequence[str]) -> list[Evidence]:
        """For each memory that has the value: among those `shown`, or failing that, among all."""
        value = claim_of(text)
        found = list(self._stating(value, [record for id in shown if (record := self._held(id))]))
        found = found or list(self._stating(value, self._nearest(text)))
        self.degraded |= len(found) > _CLAIMS_FOR_A_VALUE
        return [self._about(record, claim, value.figures) for record, claim in found[:_CLAIMS_FOR_A_VALUE]]

    def is_repeat(self, text: str) -> bool:
        claims, known = claims_in(text), (it for record in self._nearest(text) for it in self._claims_of(record))
        return any(may_repeat(claim, earlier) for earlier in known for claim in claims) or self.degraded

    def _stating(self, value: Claim, records: Sequence[Record]) -> Iterator[tuple[Record, Claim]]:
        return ((record, claim) for record in records for claim in self._claims_of(record) if claim.states(value))

    def _about(self, record: Record, claim: Claim, focus: Sequence[Figure] = ()) -> Evidence:
        agreeing, contradicting = [(record, claim)], list[Testimony]()
        words = claim.text
        for figure in reversed(claim.figures):
            words = words if figure.value == claim.about else words[: figure.start] + " " + words[figure.end :]
        for other in {it.id: it for text in dict.fromkeys((claim.text, words)) for it in self._nearest(text)}.values():
            # An operator reaches every user's memories, and one user's address says nothing of another's.
            is_anothers = self._reach.owners is None and other.owner not in ("", record.owner)
            if other.id == record.id or is_anothers or other.kind in EXPERIENCE:
                continue
            related = [(it, how) for it in self._claims_of(other) if (how := relation(claim, it, focus))]
            if not related:
                continue
            # A document may give one figure for refunds and another for express refunds. The nearer sentence counts.
            theirs, how = max(related, key=lambda pair: (_likeness(claim, pair[0]), pair[1] == "contradicts"))
            if how == "agrees":
                agreeing.append((other, theirs))
            else:
                contradicting.append(_testimony(other, theirs))
        is_affirmed = not claim.denied and not any(it.matches(old) for it in focus for old in claim.retired)
        return Evidence(
            _testimony(record, claim), independent_sources(agreeing), contradicting[:_CONTRADICTIONS_SHOWN], is_affirmed
        )

    def _nearest(self, text: str) -> list[Record]:
        index, asked = self._index, query_terms(text)[:_TERMS]
        try:
            counts, total = index.keywords.counts(asked, self._conditions), len(index.records)
            rarities = {term: rarity(min(n, total), total) for term, n in zip(asked, counts, strict=True) if n}
            return index.held(index.keywords.search(rarities, self._conditions, _COMPARED)) if rarities else []
        except KeywordsUnavailable as error:
            index.report_keywords_down(error)
            self.degraded = True
            return []

    def _held(self, id: str) -> Record | None:
        record = self._index.with_id(id)
        return record if record and record.is_within(self._reach.tenant, self._reach.owners) else None

    def _claims_of(self, record: Record) -> list[Claim]:
        if record.id not in self._claims:
            self._claims[record.id] = claims_in(record.text)
        return self._claims[record.id]


def _likeness(one: Claim, other: Claim) -> float:
    return len(set(one.words) & set(other.words)) / max(len(set(one.words) | set(other.words)), 1)


def _testimony(record: Record, claim: Claim) -> Testimony:
    return Testimony(record.id, record.source, shorten(claim.text, _SHOWN_CHARACTERS), record.at)
