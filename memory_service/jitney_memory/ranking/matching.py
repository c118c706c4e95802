"""How well a text's words match a query's: BM25."""

import math
from collections.abc import Mapping

_SATURATION = 1.2
"""BM25's k1."""
_LENGTH_EFFECT = 0.75
"""BM25's b."""


def rarity(having: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def bm25(words: list[str], rarities: Mapping[str, float], mean_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(words) / mean_length)
    counts = ((rarities[term], words.count(term)) for term in rarities.keys() & words)
    return math.fsum(weight * count / (count + damping) for weight, count in counts)
