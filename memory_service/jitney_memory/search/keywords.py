"""Finds candidates by their words: the contract, and a tantivy index held in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from tantivy import Document, Index, Occur, Query, SchemaBuilder

from jitney_core.errors import JitneyError
from jitney_core.text.words import analyzer, rarity, spell_out
from jitney_memory.long_term.records import Head, Record
from jitney_memory.search.labels import Conditions

_WRITER_BYTES = 32_000_000
_TIES = 500
"""How far past the last place a tie for it is followed."""


class KeywordsUnavailable(JitneyError):
    """The keyword server is down. Its changes are kept for it, and recall goes on by vector."""


class KeywordIndex(Protocol):
    """Changes may wait until `commit`, which comes before any search."""

    def add(self, record: Record, labels: Iterable[str]) -> None: ...

    def remove(self, record: Record) -> None:
        """Take out what was added, perhaps to add it again in another form."""

    def gone(self, id: str, position: int) -> None:
        """The memory was forgotten or hidden at this feed position. Another replica may have been the one to add it."""

    def commit(self, head: Head) -> None:
        """Every change up to the head's position has been given."""

    def counts(self, terms: Sequence[str], conditions: Conditions) -> list[int]:
        """How many of the memories that meet the conditions have each term."""

    def search(self, rarities: Mapping[str, float], conditions: Conditions, limit: int) -> list[int]:
        """The best rows for terms of the given weights. A shared index may name rows that this replica lacks."""

    def clear(self) -> None: ...

    def close(self) -> None: ...


class TantivyKeywords:
    def __init__(self) -> None:
        self._schema = (
            SchemaBuilder()
            .add_integer_field("row", indexed=True, fast=True)
            .add_text_field("labels", tokenizer_name="whitespace", index_option="basic")
            .add_text_field("text", tokenizer_name="words", index_option="freq")
            .build()
        )
        self._index = Index(self._schema)
        self._index.register_tokenizer("words", analyzer())
        self._index.config_reader("manual")
        self._writer = self._index.writer(_WRITER_BYTES, num_threads=1)
        self._uncommitted = False

    def add(self, record: Record, labels: Iterable[str]) -> None:
        document = Document()
        document.add_integer("row", record.row)
        document.add_text("text", spell_out(record.text))
        document.add_text("labels", " ".join(labels))
        self._writer.add_document(document)
        self._uncommitted = True

    def remove(self, record: Record) -> None:
        self._writer.delete_documents_by_query(Query.term_query(self._schema, "row", record.row))
        self._uncommitted = True

    def gone(self, id: str, position: int) -> None:
        """This index holds only what this process added."""

    def commit(self, head: Head) -> None:
        if self._uncommitted:
            self._writer.commit()
            self._index.reload()
            self._uncommitted = False

    def counts(self, terms: Sequence[str], conditions: Conditions) -> list[int]:
        searcher = self._index.searcher()
        filters = self._filters(conditions)
        results = (searcher.search(_all_of(self._term(term), *filters), limit=1, count=True) for term in terms)
        return [result.count for result in results]  # type: ignore[attr-defined]  # The package's stubs lack it.

    def search(self, rarities: Mapping[str, float], conditions: Conditions, limit: int) -> list[int]:
        searcher = self._index.searcher()
        clauses = []
        for term, wanted in rarities.items():  # BM25, with each term's rarity in the whole index divided out.
            overall = rarity(min(searcher.doc_freq("text", term), searcher.num_docs), searcher.num_docs)
            clauses.append((Occur.Should, Query.boost_query(self._term(term), wanted / overall)))
        query = _all_of(Query.boolean_query(clauses), *self._filters(conditions))
        hits = searcher.search(query, limit=limit + _TIES, count=False).hits
        # tantivy settles a tie by its own order of documents, which differs between replicas. Here the newest wins.
        last_place = min((score for score, _ in hits[:limit]), default=0)
        contenders = [hit for hit in hits if hit[0] >= last_place]
        rows = searcher.fast_field_values("row", [address for _, address in contenders])
        best = sorted((score, int(row)) for (score, _), row in zip(contenders, rows, strict=True) if row is not None)
        return [row for _, row in reversed(best[-limit:])]

    def clear(self) -> None:
        self._writer.delete_documents_by_query(Query.all_query())
        self._uncommitted = True

    def close(self) -> None:
        self._writer.wait_merging_threads()

    def _term(self, term: str) -> Query:
        return Query.term_query(self._schema, "text", term, index_option="freq")

    def _filters(self, conditions: Conditions) -> list[Query]:
        return [Query.const_score_query(self._any_label(labels), 0) for labels in conditions]

    def _any_label(self, labels: list[str]) -> Query:
        terms = (Query.term_query(self._schema, "labels", label, index_option="basic") for label in labels)
        return Query.boolean_query([(Occur.Should, term) for term in terms])


def _all_of(*queries: Query) -> Query:
    return queries[0] if len(queries) == 1 else Query.boolean_query([(Occur.Must, query) for query in queries])
