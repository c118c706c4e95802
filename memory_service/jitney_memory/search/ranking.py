"""The order of a recall's hits. The indexes only nominate candidates; each is then scored on every signal.

Scores depend on nothing but the memories that passed the filter. So another tenant's words cannot move them, and
neither can what a replica's indexes once held.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jitney_core.services.memory import Hit
from jitney_core.text.words import terms
from jitney_memory.records import Record

_SATURATION = 1.2
"""BM25's k1."""
_LENGTH_EFFECT = 0.75
"""BM25's b."""


class Signal(NamedTuple):
    weight: float
    strengths: Mapping[int, float]
    """Up to 1, by row. A row that is missing or negative gains nothing."""


def rarity(having: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def keyword_strengths(candidates: Sequence[Record], rarities: Mapping[str, float]) -> dict[int, float]:
    """Each candidate's BM25, as a share of the best."""
    if not rarities or not candidates:
        return {}
    texts = {record.position: terms(record.text) for record in candidates}
    mean_length = sum(map(len, texts.values())) / len(texts) or 1
    scores = {row: _bm25(words, rarities, len(words) / mean_length) for row, words in texts.items()}
    best = max(scores.values())
    return {row: score / best for row, score in scores.items() if score}


def rank(candidates: Sequence[Record], signals: Mapping[str, Signal], k: int) -> list[Hit]:
    """The best `k` by the weighted mean of the signals. Of equals, the newer comes first."""
    total_weight = sum(signal.weight for signal in signals.values())

    def hit(record: Record) -> Hit:
        why = {
            name: weight / total_weight * max(strengths.get(record.position, 0), 0)
            for name, (weight, strengths) in signals.items()
        }
        return Hit(
            record.id, record.text, record.scope, record.key, record.source, record.at, record.metadata,
            score=sum(why.values()), why=why,
        )  # fmt: skip

    newest_first = sorted(candidates, key=lambda record: (record.at, record.position), reverse=True)
    return sorted(map(hit, newest_first), key=lambda hit: -hit.score)[:k]


def _bm25(words: list[str], rarities: Mapping[str, float], relative_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * relative_length)
    return sum(weight * count / (count + damping) for term, weight in rarities.items() if (count := words.count(term)))
