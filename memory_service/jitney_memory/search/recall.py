"""One recall: filter, let each route nominate candidates among what passed, and rank them together."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from jitney_core.services.memory import Hit, Recall, Recalled
from jitney_core.text.language import is_foreign
from jitney_core.text.words import FUNCTION_WORDS, query_terms, rarity, terms
from jitney_memory.long_term.records import Reach, Record
from jitney_memory.ranking.query_periods import period_in
from jitney_memory.ranking.scores import CandidateHit, Query, best_passage, matches, rank
from jitney_memory.search.index import MemoryIndex
from jitney_memory.search.keywords import KeywordsUnavailable
from jitney_memory.search.labels import (
    NAME_WORDS,
    Conditions,
    conditions_of,
    month_label,
    name_label,
    name_words,
    size_labels,
)

if TYPE_CHECKING:
    from jitney_memory.search.vectors import VectorIndex

_SPARE_CANDIDATES = 30
"""Each route nominates this many more than `k`, since a hit may be second best on all of them."""
_SPARE_LONG_TEXTS = 5
_SPARE_SEEDS = 10
"""This many more than `k` of the best turns bring in their neighbours."""
_HITS_WITH_PASSAGES = 20
"""Finding the best passage means splitting the text again, which is too slow for a thousand hits."""
_QUERY_TERMS = 128
_NARROW_ROWS = 20_000
"""A source or a period with more memories than this says too little to be worth a search of its own."""
_WORD = re.compile(r"(\w+)(?:['’]s\b)?")


class _Probe(NamedTuple):
    """The query as one embedder sees it, and the rows that this embedder judges."""

    vectors: VectorIndex
    rows: Set[int]
    query: bytes
    topic: bytes


class RecallSearch:
    def __init__(self, index: MemoryIndex, reach: Reach, request: Recall, now: datetime) -> None:
        self._index = index
        self._tenant = reach.tenant
        self._k = request.k
        self._conditions = conditions_of(reach, request)
        self._question = Query(request.query, now, period_in(request.query))
        self._keywords_up = True
        self._probes: list[_Probe] = []

    def prepare(self) -> tuple[list[str], bool]:
        """The texts to embed, and whether the multilingual embedder should embed them too."""
        return self._wordings(), bool(self._across_languages)

    def expect_multilingual(self) -> None:
        """Have English memories embedded for a query in another language."""
        for record in self._index.held(self._across_languages - self._index.foreign):
            self._index.multilingual.expect(record)

    def _wordings(self) -> list[str]:
        """The query and, if it names a source, its topic, which is the query without the name."""
        question = self._question
        if not self._find_sources():
            return [question.text]
        topic = _WORD.sub(lambda word: "" if set(terms(word[1])) <= question.names else word[0], question.text)
        return [question.text] if FUNCTION_WORDS.issuperset(terms(topic)) else [question.text, topic]

    def run(self, vectors: Sequence[bytes], multilingual: Sequence[bytes]) -> Recalled:
        """From each embedder it takes a vector for each text that `prepare` gave, or none."""
        if not self._selected:
            return Recalled([])
        question, settings = self._question, self._index.settings
        vectors_up = self._choose_probes(vectors, multilingual)
        self._weigh_terms()
        narrowings = [self._find_sources(), self._find_months()]
        rows = self._nominate(self._conditions, self._selected, question.rarities, by_topic=False)
        for labels in narrowings:
            if 0 < sum(len(self._index.labels.rows(label)) for label in labels) <= _NARROW_ROWS:
                narrowed = [*self._conditions, labels]
                rows |= self._nominate(narrowed, self._index.labels.select(narrowed), question.topic, by_topic=True)
        # A keyword index ranks a long text below every short one that shares a word with the query.
        for label in size_labels(self._tenant):
            if not self._selected.isdisjoint(self._index.labels.rows(label)):
                rows |= self._by_keywords([*self._conditions, [label]], question.rarities, self._k + _SPARE_LONG_TEXTS)
        candidates = self._candidates(rows)
        if any(candidate.around for candidate in candidates):
            whys = matches(question, candidates, settings)
            seeds = sorted(candidates, key=lambda one: -sum(whys[one.record.row].values()))[: self._k + _SPARE_SEEDS]
            candidates += self._candidates({turn.row for seed in seeds for turn in seed.around} - rows)
        hits = rank(question, candidates, self._k, settings) if candidates else []
        records = {candidate.record.id: candidate.record for candidate in candidates}
        hits[:_HITS_WITH_PASSAGES] = [self._with_passage(it, records[it.id]) for it in hits[:_HITS_WITH_PASSAGES]]
        return Recalled(hits, degraded=not (self._keywords_up and vectors_up))

    def _choose_probes(self, vectors: Sequence[bytes], multilingual: Sequence[bytes]) -> bool:
        """Share the rows out between the embedders, and say whether each has the vector that it should have.

        The main embedder stands in for the multilingual one, so recall goes on while that works through a backlog.
        """
        index, wanted = self._index, self._across_languages if multilingual else set[int]()
        rest, across = self._selected, set[int]()
        if wanted and (shelved := index.multilingual.vectors):
            across = {row for row in wanted if shelved.has(self._tenant, row)}
            self._probes.append(_Probe(shelved, across, multilingual[0], multilingual[-1]))
            rest = rest - across
            self._question.multilingual = 2 * len(across) > len(wanted)
        if vectors and index.main.vectors:
            self._probes.append(_Probe(index.main.vectors, index.main.with_vectors(rest), vectors[0], vectors[-1]))
        if not index.settings.vector_weight:
            self._probes.clear()
        return bool(vectors) and rest.isdisjoint(index.main.lacking) and len(across) == len(wanted)

    def _with_passage(self, hit: Hit, record: Record) -> Hit:
        probe = next((probe for probe in self._probes if record.row in probe.rows), None)
        cosines = probe.vectors.passage_cosines(self._tenant, probe.query, record.row) if probe else []
        return replace(hit, passage=best_passage(self._question, record, cosines, self._index.settings))

    @cached_property
    def _across_languages(self) -> Set[int]:
        """The rows that the English embedder cannot compare with the query."""
        if self._index.is_supplemented and is_foreign(self._question.text):
            return self._selected
        return self._selected & self._index.foreign if self._index.foreign else set()

    @cached_property
    def _selected(self) -> Set[int]:
        return self._index.labels.select(self._conditions)

    def _weigh_terms(self) -> None:
        self._keywords_up = self._index.commit_keywords()
        asked, total = query_terms(self._question.text)[:_QUERY_TERMS], len(self._selected)
        counts = [1] * len(asked)  # With no server to ask, every term counts alike.
        try:
            if self._keywords_up:
                counts = self._index.keywords.counts(asked, self._filter(self._conditions, self._selected))
        except KeywordsUnavailable as error:
            self._keywords_failed(error)
        pairs = zip(asked, counts, strict=True)
        self._question.rarities = {term: rarity(min(count, total), total) for term, count in pairs if count}

    def _find_sources(self) -> list[str]:
        """The labels of the sources that the query names."""
        labels = []
        for words in _phrases(name_words(self._question.text)[:_QUERY_TERMS]):
            rows = self._index.labels.rows(label := name_label(self._tenant, words))
            if rows and not rows.isdisjoint(self._selected) and (names := set(terms(" ".join(words))) - FUNCTION_WORDS):
                labels.append(label)
                self._question.names |= names
                self._question.named.append(rows)
        return labels

    def _find_months(self) -> list[str]:
        if not (period := self._question.period):
            return []
        return [
            month_label(self._tenant, year, month)
            for year in self._index.years
            for month in range(1, 13)
            if max(period.nearness(date(year, month, day)) for day in (1, 7, 14, 21, 28)) > 0.3
        ]

    def _nominate(
        self, conditions: Conditions, among: Set[int], rarities: Mapping[str, float], *, by_topic: bool
    ) -> set[int]:
        limit = self._k + _SPARE_CANDIDATES
        rows = self._by_keywords(self._filter(conditions, among), rarities, limit)
        for probe in self._probes:
            judged = probe.rows if among is self._selected else among & probe.rows
            rows.update(probe.vectors.search(self._tenant, probe.topic if by_topic else probe.query, judged, limit))
        return rows

    def _by_keywords(self, conditions: Conditions, rarities: Mapping[str, float], limit: int) -> set[int]:
        try:
            if rarities and self._keywords_up:
                return set(self._index.keywords.search(rarities, conditions, limit))
        except KeywordsUnavailable as error:
            self._keywords_failed(error)
        return set()

    def _filter(self, conditions: Conditions, among: Set[int]) -> Conditions:
        """A filter that passes everything would only slow the keyword index."""
        return conditions if len(among) < len(self._index.records) or self._index.settings.keyword_url else []

    def _candidates(self, nominated: Iterable[int]) -> list[CandidateHit]:
        index, cosines = self._index, dict[int, float]()
        rows = sorted(row for row in nominated if row in self._selected)
        arounds = {row: index.dialogues.around(index.records[row]) for row in rows}
        for probe in self._probes:
            embedded = [row for row in rows if row in probe.rows]
            cosines.update(probe.vectors.cosines(self._tenant, probe.query, embedded))
            # Most turns that hold a speaker's name only address them. Some are about them, so it still counts by half.
            turns = [row for row in embedded if arounds[row]]
            for row, cosine in probe.vectors.cosines(self._tenant, probe.topic, turns).items():
                cosines[row] = (cosines[row] + cosine) / 2
        return [CandidateHit(index.records[row], arounds[row], cosines.get(row)) for row in rows]

    def _keywords_failed(self, error: KeywordsUnavailable) -> None:
        self._keywords_up = False
        self._index.report_keywords_down(error)


def _phrases(words: list[str]) -> Iterator[list[str]]:
    for length in range(1, NAME_WORDS + 1):
        for start in range(len(words) - length + 1):
            yield words[start : start + length]
