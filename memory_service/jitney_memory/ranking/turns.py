"""What a dialogue adds to a turn's own match. The turn that answers a query often shares no word with it."""

import math
from collections.abc import Mapping, Sequence, Set

from jitney_core.text.words import terms
from jitney_memory.long_term.records import Record

WEIGHTS = {
    "neighbours": 0.55,
    "reply": 0.2,
    "context": 0.5,
    "first mention": 0.27,
    "overlap": -0.39,
    "says little": -0.1,
    "opens": 0.07,
    "source": 0.27,
    "date": 1.04,
    "tells when": 0.27,
}
"""Beside 1 for the turn's own match. `make bench-locomo ARGS=--fit` learns them."""

_FULL_TURN_TERMS = 50


class TurnScorer:
    """It serves one recall."""

    def __init__(self, matched: Mapping[int, float], best: float, topic: Mapping[str, float], share: float) -> None:
        """It takes each candidate's match by row, the best turn's, the query's rarities, and the keywords' share."""
        self._matched, self._best = matched, best
        total = sum(topic.values())
        self._worth = {term: share * rarity / total for term, rarity in topic.items()}
        self._terms: dict[int, set[str]] = {}

    def parts(
        self, turn: Record, around: Sequence[Record], keyword: float, cues: Mapping[str, float]
    ) -> dict[str, float]:
        """`cues` says, from 0 to 1, whether the turn has the source, the date and the time that the query asks for."""
        matched = self._matched
        earlier = [other for other in around if other.row < turn.row]
        is_reply = earlier and earlier[-1].source != turn.source and any(mark in earlier[-1].text for mark in "?？")
        said = set[str]().union(*map(self._terms_of, earlier))
        new = self._terms_of(turn) - said
        traits = {"says little": max(0, math.log(_FULL_TURN_TERMS / (len(new) + 1))), "opens": not earlier, **cues}
        signals = {
            "neighbours": max(matched.get(other.row, 0) for other in around) - matched[turn.row],
            "reply": matched.get(earlier[-1].row, 0) if is_reply else 0,
            "context": self._worth_of(said | new),
            "first mention": self._worth_of(new),
            "overlap": keyword,  # The two above count the turn's own words again.
            # These count by the best turn's match, so that they cannot promote a dialogue that is off the subject.
            **{name: self._best * trait for name, trait in traits.items()},
        }
        return {name: WEIGHTS[name] * signal for name, signal in signals.items()}

    def _terms_of(self, turn: Record) -> set[str]:
        if turn.row not in self._terms:
            self._terms[turn.row] = set(terms(turn.text))
        return self._terms[turn.row]

    def _worth_of(self, present: Set[str]) -> float:
        return sum(worth for term, worth in self._worth.items() if term in present)
