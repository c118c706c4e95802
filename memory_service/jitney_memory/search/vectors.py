"""Exact search by cosine, with one FAISS index per tenant, so a search costs what its own tenant holds."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray


class VectorIndex:
    def __init__(self) -> None:
        faiss.omp_set_num_threads(1)  # For this thread alone. OpenMP's idle threads spin.
        self._tenants: dict[str, Any] = {}

    def add(self, tenant: str, vectors: Mapping[int, bytes]) -> None:
        matrix = _matrix(list(vectors.values()))
        if tenant not in self._tenants:
            # Half precision, as in the store. IDMap2 keeps row numbers through removals.
            self._tenants[tenant] = faiss.index_factory(matrix.shape[1], "IDMap2,SQfp16", faiss.METRIC_INNER_PRODUCT)
        self._tenants[tenant].add_with_ids(matrix, _numbers(vectors))

    def remove(self, tenant: str, rows: Collection[int]) -> None:
        index = self._tenants[tenant]
        index.remove_ids(_numbers(rows))
        if not index.ntotal:
            del self._tenants[tenant]

    def search(self, tenant: str, query: bytes, among: Set[int], limit: int) -> list[int]:
        """The nearest of some rows, all of which must be in the tenant's index."""
        if len(among) <= limit:
            return list(among)
        index = self._tenants[tenant]
        selector = faiss.IDSelectorBatch(_numbers(among)) if len(among) < index.ntotal else None
        _, [rows] = index.search(_matrix([query]), limit, params=faiss.SearchParameters(sel=selector))
        return [row for row in rows.tolist() if row != -1]

    def cosines(self, tenant: str, query: bytes, rows: Sequence[int]) -> dict[int, float]:
        if not rows:
            return {}
        products = self._tenants[tenant].reconstruct_batch(_numbers(rows)) * _matrix([query])
        return dict(zip(rows, products.sum(axis=1, dtype=np.float64).tolist(), strict=True))


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(vectors), "<f2").reshape(len(vectors), -1).astype(np.float32)


def _numbers(rows: Collection[int]) -> NDArray[np.int64]:
    return np.fromiter(rows, np.int64, len(rows))
