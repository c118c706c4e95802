"""How much spelling a text shares with each example: the cosine of their fragments, weighed by rarity."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jitney_supervisor.routing.wording import fragments

Floats = NDArray[np.float32]


class SpellingIndex(NamedTuple):
    """An inverted index, with one entry for each fragment of each example."""

    hashes: NDArray[np.uint32]
    """Sorted."""
    rows: NDArray[np.int32]
    """The example that each entry is from."""
    lengths: Floats
    """Of each example's vector."""

    @classmethod
    def of(cls, examples: Sequence[str]) -> Self:
        hashed = [_hashes(example) for example in examples]
        hashes = np.concatenate(hashed)
        rows = np.repeat(np.arange(len(examples), dtype=np.int32), [len(each) for each in hashed])
        _, fragment, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        lengths = np.sqrt(np.bincount(rows, _rarity(counts, len(examples))[fragment] ** 2, len(examples)))
        order = hashes.argsort(kind="stable")
        return cls(hashes[order], rows[order], lengths.clip(min=1).astype(np.float32))

    def similarities(self, text: str) -> Floats:
        hashes = _hashes(text)
        starts = self.hashes.searchsorted(hashes)
        counts = self.hashes.searchsorted(hashes, side="right") - starts
        weights = _rarity(counts, len(self.lengths)) ** 2
        entries = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        shared = np.bincount(self.rows[entries], np.repeat(weights, counts), len(self.lengths))
        # Fragments that no example has still count in the text's length, so one familiar word is not a match.
        cosines: Floats = (shared / self.lengths / max(np.sqrt(weights.sum()), 1)).astype(np.float32)
        return cosines


def _hashes(text: str) -> NDArray[np.uint32]:
    return np.unique(np.array([zlib.crc32(fragment.encode()) for fragment in fragments(text)], np.uint32))


def _rarity(counts: NDArray[np.intp], examples: int) -> NDArray[np.float64]:
    return np.log((1 + examples) / (1 + counts)) + 1
