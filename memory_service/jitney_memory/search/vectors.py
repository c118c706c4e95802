"""Search by cosine with FAISS. Each tenant has its own shelf of vectors, so a search costs what that tenant holds.

Among many vectors, the search is approximate: it compares one sign bit per dimension, and then measures the closest
few thousand exactly. That needs no training, so it never goes stale, and every replica makes the same shortlist.

A long text also has a vector for each passage, on a second shelf. It is as near to a query as its nearest vector.
"""

from collections.abc import Collection, Mapping, Sequence, Set

import faiss
import numpy as np
from numpy.typing import NDArray

EXACT_UP_TO = 20_000
_SHORTLIST = 2_000
_BROAD_SHARE = 0.25
"""A filter that passes this much of a shelf is tried on a longer shortlist first: listing its rows would cost more."""
_WORD_BITS = 64
_MOST_PASSAGES = 1 << 20
"""A passage is shelved under its row times this, plus its place in the text."""


class _Shelf:
    """The slots in use are the first ones: a removal moves the last vector into the gap."""

    def __init__(self, dimensions: int) -> None:
        self.slots: dict[int, int] = {}
        self.rows: list[int] = []
        self.vectors = np.zeros((0, dimensions), np.float32)
        self._signs = _signs(self.vectors)

    def add(self, rows: Collection[int], vectors: NDArray[np.float32]) -> None:
        start, end = len(self.rows), len(self.rows) + len(rows)
        if end > len(self.vectors):
            for array in (self.vectors, self._signs):  # In place, and no view of either outlives a call.
                array.resize((end + end // 4, array.shape[1]), refcheck=False)
        self.vectors[start:end], self._signs[start:end] = vectors, _signs(vectors)
        self.slots.update(zip(rows, range(start, end), strict=True))
        self.rows.extend(rows)

    def remove(self, row: int) -> None:
        slot, moved = self.slots.pop(row), self.rows.pop()
        for array in (self.vectors, self._signs):
            array[slot] = array[len(self.rows)]
            array[len(self.rows)] = 0
        if moved != row:
            self.slots[moved], self.rows[slot] = slot, moved

    def nearest(self, query: NDArray[np.float32], among: Set[int], limit: int) -> list[int]:
        if len(among) > EXACT_UP_TO:
            slots = self._shortlist(query, among, limit)
        elif len(among) < len(self.rows):
            slots = self.slots_of(among)
        else:
            slots = np.arange(len(among), dtype=np.int64)
        products = np.empty(len(slots), np.float32)
        # This reads the vectors where they lie. Copying them out would take longer than comparing them.
        pointers = [faiss.swig_ptr(array) for array in (products, query, self.vectors, slots)]
        faiss.fvec_inner_products_by_idx(*pointers, self.vectors.shape[1], 1, len(slots))  # type: ignore[attr-defined]
        best = np.argpartition(-products, min(limit, len(slots)) - 1)[:limit]
        return [self.rows[slot] for slot in slots[best[np.argsort(-products[best])]].tolist()]

    def cosines(self, query: NDArray[np.float32], rows: Collection[int]) -> list[float]:
        return list((self.vectors[self.slots_of(rows)] * query).sum(axis=1, dtype=np.float64).tolist())

    def slots_of(self, rows: Collection[int]) -> NDArray[np.int64]:
        return np.fromiter(map(self.slots.__getitem__, rows), np.int64, len(rows))

    def _shortlist(self, query: NDArray[np.float32], among: Set[int], limit: int) -> NDArray[np.int64]:
        size, held = _SHORTLIST + 4 * limit, len(self.rows)
        if len(among) >= _BROAD_SHARE * held:
            slots = _closest(query, self._signs[:held], size * held // len(among))
            if len(among) == held:
                return slots
            slots = slots[[self.rows[slot] in among for slot in slots.tolist()]]
            if 2 * len(slots) >= size:  # Otherwise the filter shuts out the query's neighbourhood.
                return slots
        slots = self.slots_of(among)
        return slots[_closest(query, self._signs.take(slots, axis=0), size)]


class _Passages:
    """The passages of one tenant's long texts."""

    def __init__(self, dimensions: int) -> None:
        self._shelf = _Shelf(dimensions)
        self.keys: dict[int, range] = {}

    def add(self, row: int, vectors: Sequence[bytes]) -> None:
        self.keys[row] = range(row * _MOST_PASSAGES, row * _MOST_PASSAGES + len(vectors))
        self._shelf.add(self.keys[row], _matrix(vectors))

    def remove(self, row: int) -> None:
        for key in self.keys.pop(row, ()):
            self._shelf.remove(key)

    def nearest(self, query: NDArray[np.float32], among: Set[int], limit: int) -> list[int]:
        rows = self.keys.keys() & among if len(among) < len(self.keys) else {it for it in self.keys if it in among}
        if len(rows) <= limit:
            return list(rows)
        keys = self._shelf.slots.keys() if len(rows) == len(self.keys) else {k for row in rows for k in self.keys[row]}
        asked, found = limit, list[int]()
        while len(found) < limit and asked < len(keys):  # One text may hold most of the nearest passages.
            asked *= 4
            found = list(dict.fromkeys(key // _MOST_PASSAGES for key in self._shelf.nearest(query, keys, asked)))
        return found[:limit]

    def cosines(self, query: NDArray[np.float32], row: int) -> list[float]:
        return self._shelf.cosines(query, self.keys[row])


class VectorIndex:
    def __init__(self) -> None:
        faiss.omp_set_num_threads(1)  # For this thread alone. OpenMP's idle threads spin.
        self._shelves: dict[str, _Shelf] = {}
        self._passages: dict[str, _Passages] = {}

    def add(self, tenant: str, vectors: Mapping[int, bytes]) -> None:
        matrix = _matrix(list(vectors.values()))
        if tenant not in self._shelves:
            self._shelves[tenant] = _Shelf(matrix.shape[1])
            self._passages[tenant] = _Passages(matrix.shape[1])
        self._shelves[tenant].add(vectors, matrix)

    def add_passages(self, tenant: str, passages: Mapping[int, Sequence[bytes]]) -> None:
        """Their rows must have been added."""
        for row, vectors in passages.items():
            self._passages[tenant].add(row, vectors)

    def has(self, tenant: str, row: int) -> bool:
        return tenant in self._shelves and row in self._shelves[tenant].slots

    def remove(self, tenant: str, row: int) -> None:
        self._shelves[tenant].remove(row)
        self._passages[tenant].remove(row)
        if not self._shelves[tenant].rows:
            del self._shelves[tenant], self._passages[tenant]

    def search(self, tenant: str, query: bytes, among: Set[int], limit: int) -> list[int]:
        """The nearest of some rows, and then those with the nearest passages. All must be on the tenant's shelf."""
        if len(among) <= limit:
            return list(among)
        vector = _matrix([query])
        found = [row for it in (self._shelves, self._passages) for row in it[tenant].nearest(vector, among, limit)]
        return list(dict.fromkeys(found))

    def cosines(self, tenant: str, query: bytes, rows: Sequence[int]) -> dict[int, float]:
        if not rows:
            return {}
        vector, passages = _matrix([query]), self._passages[tenant]
        cosines = dict(zip(rows, self._shelves[tenant].cosines(vector, rows), strict=True))
        for row in rows:
            if row in passages.keys:
                cosines[row] = max(cosines[row], *passages.cosines(vector, row))
        return cosines

    def passage_cosines(self, tenant: str, query: bytes, row: int) -> list[float]:
        """In the order of the text. It is empty for a row that has no passages here."""
        passages = self._passages.get(tenant)
        return passages.cosines(_matrix([query]), row) if passages and row in passages.keys else []

    def vector(self, tenant: str, row: int) -> bytes:
        shelf = self._shelves[tenant]
        return bytes(shelf.vectors[shelf.slots[row]].astype("<f2").tobytes())


def _closest(query: NDArray[np.float32], signs: NDArray[np.uint8], size: int) -> NDArray[np.int64]:
    """The places of about `size` of the signs, those that differ least from the query's."""
    [distances], [found] = faiss.knn_hamming(_signs(query), signs, min(len(signs), size))
    # Which of the tied last places got in depends on the order of the slots, and that differs between replicas.
    certain = found[distances < distances[-1]]
    places: NDArray[np.int64] = certain if 4 * len(certain) >= len(found) else found
    return places


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1).astype(np.float32)


def _signs(vectors: NDArray[np.float32]) -> NDArray[np.uint8]:
    padding = -vectors.shape[1] % _WORD_BITS
    return np.packbits(np.pad(vectors > 0, ((0, 0), (0, padding))), axis=1).copy()
