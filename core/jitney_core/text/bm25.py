"""How well a text's words match a query's."""

import math
from collections.abc import Mapping

_SATURATION = 1.2
"""BM25's k1."""
_LENGTH_EFFECT = 0.75
"""BM25's b."""


def rarity(having: int, total: int) -> float:
    """A term's inverse document frequency."""
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def damping(length: int, mean_length: float) -> float:
    """A term that occurs `count` times in a text of this length earns `count / (count + damping)` of its rarity."""
    return _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / mean_length)


def bm25(words: list[str], rarities: Mapping[str, float], mean_length: float) -> float:
    damped = damping(len(words), mean_length)
    counts = ((rarities[term], words.count(term)) for term in rarities.keys() & words)
    return math.fsum(weight * count / (count + damped) for weight, count in counts)
