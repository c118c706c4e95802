"""Every memory that can be recalled, indexed by label, by word and by vector."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from jitney_core.services.memory import Recall, Recalled
from jitney_core.settings.memory import MemorySettings
from jitney_core.text.words import query_terms
from jitney_memory.records import Record
from jitney_memory.search.keywords import KeywordIndex
from jitney_memory.search.labels import Conditions, LabelIndex, conditions_of, labels_of
from jitney_memory.search.ranking import Signal, keyword_strengths, rank, rarity
from jitney_memory.search.vectors import VectorIndex

_SPARE_CANDIDATES = 40
"""Each route nominates this many more than `k`, since a hit may be second best on both."""
_QUERY_TERMS = 128


class Index:
    def __init__(self) -> None:
        self._records: dict[int, Record] = {}
        self._rows: dict[str, int] = {}
        self._without_vector: set[int] = set()
        self._labels = LabelIndex()
        self._keywords = KeywordIndex()
        self._vectors = VectorIndex()

    def apply(self, records: Mapping[str, Record | None]) -> set[str]:
        """Take in memories as they now are, and return the ids of those that need their vectors."""
        self._remove(records)
        live = [record for record in records.values() if record and record.superseded_by is None]
        for record in live:
            row, labels = record.position, labels_of(record)
            self._records[row], self._rows[record.id] = record, row
            self._without_vector.add(row)
            self._labels.add(row, labels)
            self._keywords.add(row, record.text, labels)
        if len(live) < len(records):
            self._keywords.commit()  # Additions can wait for a search; what is forgotten goes now.
        return {record.id for record in live}

    def add_vectors(self, vectors: Mapping[str, bytes]) -> None:
        by_tenant: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
        for record in self._held(vectors):
            if record.position in self._without_vector:
                by_tenant[record.tenant][record.position] = vectors[record.id]
        for tenant, rows in by_tenant.items():
            self._vectors.add(tenant, rows)
            self._without_vector.difference_update(rows)

    def texts(self, ids: Iterable[str]) -> dict[str, str]:
        return {record.id: record.text for record in self._held(ids)}

    def recall(self, tenant: str, request: Recall, vector: bytes | None, settings: MemorySettings) -> Recalled:
        conditions = conditions_of(tenant, request)
        selected = self._labels.select(conditions)
        if not selected:
            return Recalled([])
        lacking = selected & self._without_vector
        degraded = vector is None or bool(lacking)
        limit = request.k + _SPARE_CANDIDATES

        rarities = self._rarities(request.query, conditions, len(selected))
        rows = set(self._keywords.search(rarities, conditions, limit)) if rarities else set()
        signals = {}
        if vector is not None and settings.vector_weight and len(lacking) < len(selected):
            rows.update(self._vectors.search(tenant, vector, selected - lacking if lacking else selected, limit))
            cosines = self._vectors.cosines(tenant, vector, list(rows - self._without_vector))
            signals["vector"] = Signal(settings.vector_weight, cosines)
        candidates = [self._records[row] for row in rows]
        keyword_weight = settings.keyword_weight if signals else 1
        signals["keyword"] = Signal(keyword_weight, keyword_strengths(candidates, rarities))
        return Recalled(rank(candidates, signals, request.k), degraded)

    def clear(self) -> None:
        self.apply(dict.fromkeys(self._rows))

    def close(self) -> None:
        self._keywords.close()

    def _rarities(self, query: str, conditions: Conditions, total: int) -> dict[str, float]:
        counts = {term: self._keywords.count(term, conditions) for term in query_terms(query)[:_QUERY_TERMS]}
        return {term: rarity(count, total) for term, count in counts.items() if count}

    def _held(self, ids: Iterable[str]) -> list[Record]:
        return [self._records[self._rows[id]] for id in ids if id in self._rows]

    def _remove(self, ids: Iterable[str]) -> None:
        with_vectors = defaultdict(list)
        for record in self._held(ids):
            row = self._rows.pop(record.id)
            del self._records[row]
            self._labels.remove(row, labels_of(record))
            self._keywords.remove(row)
            if row in self._without_vector:
                self._without_vector.remove(row)
            else:
                with_vectors[record.tenant].append(row)
        for tenant, rows in with_vectors.items():
            self._vectors.remove(tenant, rows)
