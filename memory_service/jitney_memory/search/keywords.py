"""Finds candidates by their words, in a tantivy index held in memory."""

from collections.abc import Iterable, Mapping

from tantivy import Document, Index, Occur, Query, SchemaBuilder, Searcher

from jitney_core.text.words import analyzer, spell_out
from jitney_memory.search.labels import Conditions
from jitney_memory.search.ranking import rarity

_WRITER_BYTES = 32_000_000


class KeywordIndex:
    def __init__(self) -> None:
        self._schema = (
            SchemaBuilder()
            .add_integer_field("row", indexed=True, fast=True)
            .add_text_field("labels", tokenizer_name="raw", index_option="basic")
            .add_text_field("text", tokenizer_name="words", index_option="freq")
            .build()
        )
        self._index = Index(self._schema)
        self._index.register_tokenizer("words", analyzer())
        self._index.config_reader("manual")
        self._writer = self._index.writer(_WRITER_BYTES, num_threads=1)
        self._uncommitted = False

    def add(self, row: int, text: str, labels: Iterable[str]) -> None:
        document = Document()
        document.add_integer("row", row)
        document.add_text("text", spell_out(text))
        for label in labels:
            document.add_text("labels", label)
        self._writer.add_document(document)
        self._uncommitted = True

    def remove(self, row: int) -> None:
        self._writer.delete_documents_by_query(Query.term_query(self._schema, "row", row))
        self._uncommitted = True

    def commit(self) -> None:
        if self._uncommitted:
            self._writer.commit()
            self._index.reload()
            self._uncommitted = False

    def count(self, term: str, conditions: Conditions) -> int:
        """How many of the memories that meet the conditions have the term."""
        result = self._searcher().search(self._within(conditions, self._term(term)), limit=1, count=True)
        return int(result.count)  # type: ignore[attr-defined]  # The package's stubs leave it out.

    def search(self, rarities: Mapping[str, float], conditions: Conditions, limit: int) -> list[int]:
        """The best rows by BM25, with the given rarity of each term in place of its rarity in the whole index."""
        searcher = self._searcher()
        clauses = []
        for term, wanted in rarities.items():
            overall = rarity(min(searcher.doc_freq("text", term), searcher.num_docs), searcher.num_docs)
            clauses.append((Occur.Should, Query.boost_query(self._term(term), wanted / overall)))
        result = searcher.search(self._within(conditions, Query.boolean_query(clauses)), limit=limit, count=False)
        rows = searcher.fast_field_values("row", [address for _, address in result.hits])
        return [int(row) for row in rows if row is not None]

    def close(self) -> None:
        self._writer.wait_merging_threads()

    def _searcher(self) -> Searcher:
        self.commit()
        return self._index.searcher()

    def _term(self, term: str) -> Query:
        return Query.term_query(self._schema, "text", term, index_option="freq")

    def _within(self, conditions: Conditions, query: Query) -> Query:
        filters = [Query.const_score_query(self._any_label(labels), 0) for labels in conditions]
        return Query.boolean_query([(Occur.Must, clause) for clause in (query, *filters)])

    def _any_label(self, labels: list[str]) -> Query:
        terms = (Query.term_query(self._schema, "labels", label, index_option="basic") for label in labels)
        return Query.boolean_query([(Occur.Should, term) for term in terms])
