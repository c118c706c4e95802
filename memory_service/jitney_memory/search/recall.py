"""One recall: filter, let each route nominate candidates among what passed, and rank them together."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import date, datetime
from functools import cached_property

from msgspec.structs import replace

from jitney_core.services.memory import Hit, Recall, Recalled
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


class RecallSearch:
    def __init__(self, index: MemoryIndex, reach: Reach, request: Recall, now: datetime) -> None:
        self._index = index
        self._tenant = reach.tenant
        self._k = request.k
        self._conditions = conditions_of(reach, request)
        self._question = Query(request.query, now, period_in(request.query))
        self._keywords_up = True

    def wordings(self) -> list[str]:
        """The texts to embed: the query and, if it names a source, its topic, which is the query without the name."""
        question = self._question
        if not self._find_sources():
            return [question.text]
        topic = _WORD.sub(lambda word: "" if set(terms(word[1])) <= question.names else word[0], question.text)
        return [question.text] if FUNCTION_WORDS.issuperset(terms(topic)) else [question.text, topic]

    def run(self, vectors: Sequence[bytes]) -> Recalled:
        """It takes a vector for each of the `wordings`, or none if the embedder is down."""
        if not self._selected:
            return Recalled([])
        question, settings = self._question, self._index.settings
        vectors_up = bool(vectors) and self._selected.isdisjoint(self._index.without_vector)
        query, topic = (vectors[0], vectors[-1]) if vectors and settings.vector_weight else (None, None)
        self._weigh_terms()
        narrowings = [self._find_sources(), self._find_months()]
        rows = self._nominate(self._conditions, self._selected, question.rarities, query)
        for labels in narrowings:
            if 0 < sum(len(self._index.labels.rows(label)) for label in labels) <= _NARROW_ROWS:
                narrowed = [*self._conditions, labels]
                rows |= self._nominate(narrowed, self._index.labels.select(narrowed), question.topic, topic)
        # A keyword index ranks a long text below every short one that shares a word with the query.
        for label in size_labels(self._tenant):
            if not self._selected.isdisjoint(self._index.labels.rows(label)):
                rows |= self._by_keywords([*self._conditions, [label]], question.rarities, self._k + _SPARE_LONG_TEXTS)
        candidates = self._candidates(rows, query, topic)
        if any(candidate.around for candidate in candidates):
            whys = matches(question, candidates, settings)
            seeds = sorted(candidates, key=lambda one: -sum(whys[one.record.row].values()))[: self._k + _SPARE_SEEDS]
            candidates += self._candidates({turn.row for seed in seeds for turn in seed.around} - rows, query, topic)
        hits = rank(question, candidates, self._k, settings) if candidates else []
        records = {candidate.record.id: candidate.record for candidate in candidates}
        hits[:_HITS_WITH_PASSAGES] = [
            self._with_passage(it, records[it.id], query) for it in hits[:_HITS_WITH_PASSAGES]
        ]
        return Recalled(hits, degraded=not (self._keywords_up and vectors_up))

    def _with_passage(self, hit: Hit, record: Record, query: bytes | None) -> Hit:
        index = self._index
        cosines = index.vectors.passage_cosines(self._tenant, query, record.row) if query and index.vectors else []
        return replace(hit, passage=best_passage(self._question, record, cosines, index.settings))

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
        self, conditions: Conditions, among: Set[int], rarities: Mapping[str, float], vector: bytes | None
    ) -> set[int]:
        index, limit = self._index, self._k + _SPARE_CANDIDATES
        rows = self._by_keywords(self._filter(conditions, among), rarities, limit)
        if vector and index.vectors:
            rows.update(index.vectors.search(self._tenant, vector, index.with_vectors(among), limit))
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

    def _candidates(self, nominated: Iterable[int], query: bytes | None, topic: bytes | None) -> list[CandidateHit]:
        index, cosines = self._index, {}
        rows = sorted(row for row in nominated if row in self._selected)
        arounds = {row: index.dialogues.around(index.records[row]) for row in rows}
        if query and topic and index.vectors:
            embedded = [row for row in rows if row not in index.without_vector]
            cosines = index.vectors.cosines(self._tenant, query, embedded)
            # Most turns that hold a speaker's name only address them. Some are about them, so it still counts by half.
            turns = [row for row in embedded if arounds[row]]
            for row, cosine in index.vectors.cosines(self._tenant, topic, turns).items():
                cosines[row] = (cosines[row] + cosine) / 2
        return [CandidateHit(index.records[row], arounds[row], cosines.get(row)) for row in rows]

    def _keywords_failed(self, error: KeywordsUnavailable) -> None:
        self._keywords_up = False
        self._index.report_keywords_down(error)


def _phrases(words: list[str]) -> Iterator[list[str]]:
    for length in range(1, NAME_WORDS + 1):
        for start in range(len(words) - length + 1):
            yield words[start : start + length]
