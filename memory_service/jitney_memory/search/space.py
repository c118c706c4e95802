"""The vectors of one embedder, and the memories that lack them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING

from jitney_memory.long_term.records import Record

if TYPE_CHECKING:
    from jitney_memory.search.vectors import VectorIndex


class Space:
    def __init__(self, vectors: VectorIndex | None) -> None:
        self.vectors = vectors
        """None if FAISS cannot be loaded."""
        self.lacking: set[int] = set()
        self.unfetched: set[int] = set()
        """Those lacking rows whose vectors nobody has looked for yet."""

    def expect(self, record: Record) -> None:
        if not (self.vectors and self.vectors.has(record.tenant, record.row)) and record.row not in self.lacking:
            self.lacking.add(record.row)
            self.unfetched.add(record.row)

    def add(self, records: Iterable[Record], vectors: Mapping[int, Sequence[bytes]]) -> None:
        """For each row, the vector of its text, and then those of its passages."""
        if not self.vectors:
            return
        by_tenant: defaultdict[str, dict[int, Sequence[bytes]]] = defaultdict(dict)
        for record in records:
            if record.row in self.lacking:
                by_tenant[record.tenant][record.row] = vectors[record.row]
        for tenant, rows in by_tenant.items():
            self.vectors.add(tenant, {row: parts[0] for row, parts in rows.items()})
            self.vectors.add_passages(tenant, {row: parts[1:] for row, parts in rows.items() if len(parts) > 1})
            self.lacking.difference_update(rows)

    def remove(self, record: Record) -> None:
        if self.vectors and self.vectors.has(record.tenant, record.row):
            self.vectors.remove(record.tenant, record.row)
        self.lacking.discard(record.row)
        self.unfetched.discard(record.row)

    def with_vectors(self, rows: Set[int]) -> Set[int]:
        """All the rows must have been expected."""
        lacking = rows & self.lacking
        return rows - lacking if lacking else rows
