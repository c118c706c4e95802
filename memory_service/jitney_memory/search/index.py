"""Every memory that can be recalled, indexed by label, by word and by vector.

Every memory has a vector from the main embedder. The multilingual one gives a second to the memories that are not in
English, and to any that were ever searched in another language. So a crew that uses only English never loads it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import structlog

from jitney_core.settings import Settings
from jitney_core.sqlite import folder_of
from jitney_core.text.language import is_foreign
from jitney_memory.long_term.archive import Changes
from jitney_memory.long_term.records import Head, Record
from jitney_memory.search.dialogue import Dialogues
from jitney_memory.search.keywords import KeywordIndex, KeywordsUnavailable, TantivyKeywords
from jitney_memory.search.labels import LabelIndex, cited_label, labels_of
from jitney_memory.search.space import Space

if TYPE_CHECKING:
    from jitney_memory.search.vectors import VectorIndex

log = structlog.get_logger()


class MemoryIndex:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings.memory
        self.records: dict[int, Record] = {}
        self.foreign: set[int] = set()
        """The rows that are not in English. It stays empty if there is to be no multilingual embedder."""
        self.years: set[int] = set()
        self.unmerged_lessons: set[int] = set()
        """Those that have not been compared with the others since they last changed."""
        self.labels = LabelIndex()
        self.dialogues = Dialogues(self.records)
        self.keywords = _open_keywords(settings)
        self.main = Space(_open_vectors())
        self.multilingual = Space(self.main.vectors and _open_vectors())
        self.is_supplemented = settings.embedding.is_supplemented
        self.head = Head()
        """As far as this index has followed the feed."""
        self._rows: dict[str, int] = {}
        self._keywords_down = False

    def apply(self, origin: str, changes: Changes) -> None:
        """Take in memories as they now are."""
        for id, record in changes.records.items():
            old = self.with_id(id)
            if not record or record.superseded_by or record.confidence < self.settings.min_confidence:
                if old:
                    self._remove(old)
                self.keywords.gone(id, record.position if record else changes.position)
            elif old:
                self._update(old, record)
            else:
                self._rows[id] = record.row
                self.main.expect(record)
                if self.is_supplemented and is_foreign(record.text):
                    self.foreign.add(record.row)
                    self.multilingual.expect(record)
                self._add_to_indexes(record)
            if record and record.kind == "lesson":
                self.unmerged_lessons.add(record.row)
        self.head = Head(origin, changes.position)

    def held(self, rows: Iterable[int]) -> list[Record]:
        return [self.records[row] for row in rows if row in self.records]

    def with_id(self, id: str) -> Record | None:
        return self.records[self._rows[id]] if id in self._rows else None

    def named(self, tenant: str, name: str) -> Iterator[Record]:
        """The tenant's memories that have this id, or this among their sources."""
        if (record := self.with_id(name)) and record.tenant == tenant:
            yield record
        yield from (self.records[row] for row in self.labels.rows(cited_label(tenant, name)))

    def commit_keywords(self) -> bool:
        """False while the keyword server is down."""
        try:
            self.keywords.commit(self.head)
        except KeywordsUnavailable as error:
            self.report_keywords_down(error)
            return False
        self._keywords_down = False
        return True

    def report_keywords_down(self, error: KeywordsUnavailable) -> None:
        if not self._keywords_down:
            log.warning("memory is recalled by vectors alone", reason=str(error))
        self._keywords_down = True

    def clear(self) -> None:
        for record in list(self.records.values()):
            self._remove(record)
        self.head = Head()
        self.keywords.clear()

    def _update(self, old: Record, record: Record) -> None:
        """An id keeps its text, and so its vector. Most often only the confidence has moved."""
        if labels_of(old) == labels_of(record) and old.source == record.source:
            self.records[record.row] = record
        else:
            self._remove_from_indexes(old)
            self._add_to_indexes(record)

    def _add_to_indexes(self, record: Record) -> None:
        labels = labels_of(record)
        self.records[record.row] = record
        self.years.add(record.at.year)
        self.labels.add(record.row, labels)
        self.dialogues.add(record)
        self.keywords.add(record, labels)

    def _remove_from_indexes(self, record: Record) -> None:
        self.keywords.remove(record)
        self.dialogues.remove(record)
        self.labels.remove(record.row, labels_of(record))
        del self.records[record.row]

    def _remove(self, record: Record) -> None:
        self._remove_from_indexes(record)
        del self._rows[record.id]
        self.foreign.discard(record.row)
        self.main.remove(record)
        self.multilingual.remove(record)


def _open_keywords(settings: Settings) -> KeywordIndex:
    if not settings.memory.keyword_url:
        return TantivyKeywords()
    from jitney_memory.search.opensearch import OpenSearchKeywords

    folder = str(folder_of(settings.store).resolve()) if settings.store.startswith("sqlite:") else ""
    return OpenSearchKeywords(settings.memory.keyword_url, settings.namespace, folder)


def _open_vectors() -> VectorIndex | None:
    try:
        from jitney_memory.search.vectors import VectorIndex
    except ImportError as error:
        log.warning("memory is recalled by keywords alone", reason=f"FAISS cannot be loaded: {error}")
        return None
    return VectorIndex()
