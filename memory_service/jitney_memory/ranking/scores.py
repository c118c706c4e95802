"""The order of a recall's hits. The indexes only nominate candidates; each is then scored on every signal.

Scores depend on nothing but the memories that passed the filter. So another tenant's words cannot move them, and
neither can what a replica's indexes once held.
"""

import math
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from jitney_core.services.memory import Hit
from jitney_core.settings.services import MemorySettings
from jitney_core.text.words import UNSPACED, bm25, terms
from jitney_memory.cue_words import ASKS_WHEN, TELLS_WHEN
from jitney_memory.long_term.records import EXPERIENCE, INITIAL_CONFIDENCE, Record
from jitney_memory.ranking.passages import passages_of
from jitney_memory.ranking.query_periods import QueryPeriod
from jitney_memory.ranking.revisions import contradicts, statement_of, varies
from jitney_memory.ranking.turns import TurnScorer

# Added to a match, which is at most 1.
_CODE = 0.3
# Shares of what a memory has scored so far, so that they cannot promote one that is off the subject. A turn's cues
# have their weights in `turns`.
_CUES = {"source": 0.4, "date": 1.5, "tells when": 0.35}
_MOST_LOST_TO_AGE = 0.5
_MOST_LOST_TO_DOUBT = 0.5

_WINDOW_TERMS = 128
_NEARLY_TIED = 0.08
_CHECKED_FOR_REVISIONS = 20
_CODE_TERM = re.compile(r"(?=.*\d)[a-z\d]{4,}")
_YEAR = re.compile(r"(?:19|20)\d\d")

Why = dict[str, float]


@dataclass
class Query:
    """A query, and what it means among the memories that passed the filter."""

    text: str
    now: datetime
    period: QueryPeriod | None
    rarities: Mapping[str, float] = field(default_factory=dict)
    """Of those of its terms that occur."""
    names: set[str] = field(default_factory=set)
    """The terms with which it names sources."""
    named: list[Set[int]] = field(default_factory=list)
    """The rows of each of those sources."""
    multilingual: bool = False
    """The cosines are from the multilingual embedder."""

    @property
    def topic(self) -> dict[str, float]:
        """In a dialogue, a speaker's name marks the turns addressed to them rather than those about them."""
        return {term: weight for term, weight in self.rarities.items() if term not in self.names}


@dataclass
class CandidateHit:
    record: Record
    around: Sequence[Record]
    cosine: float | None
    words: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.words = terms(self.record.text)


def matches(question: Query, candidates: Sequence[CandidateHit], settings: MemorySettings) -> dict[int, Why]:
    """How well each candidate's own text matches, by row."""
    mean_length = sum(min(len(candidate.words), _WINDOW_TERMS) for candidate in candidates) / len(candidates) or 1
    topic = question.topic
    scores = [_best_bm25(one.words, topic if one.around else question.rarities, mean_length) for one in candidates]
    best = max(scores) or 1
    share = _keyword_share(question, candidates, settings)
    codes = {term for term in question.rarities if _CODE_TERM.fullmatch(term) and not _YEAR.fullmatch(term)}
    return {
        candidate.record.row: {
            "vector": (1 - share) * max(candidate.cosine or 0, 0),
            "keyword": share * score / best,
            "code": _CODE * len(codes.intersection(candidate.words)) / len(codes) if codes else 0,
        }
        for candidate, score in zip(candidates, scores, strict=True)
    }


def rank(question: Query, candidates: Sequence[CandidateHit], k: int, settings: MemorySettings) -> list[Hit]:
    """The best `k`. Of equals, the newer comes first."""
    whys = matches(question, candidates, settings)
    matched = {row: sum(why.values()) for row, why in whys.items()}
    asks_when = bool(ASKS_WHEN.match(question.text))
    best_turn = max((matched[one.record.row] for one in candidates if one.around), default=0)
    turns = TurnScorer(matched, best_turn, question.topic, _keyword_share(question, candidates, settings))
    for candidate in candidates:
        record, why = candidate.record, whys[candidate.record.row]
        cues = {
            "source": any(record.row in rows for rows in question.named),
            "date": question.period.nearness(record.at.date()) if question.period and record.dated else 0,
            "tells when": asks_when and bool(TELLS_WHEN.search(record.text)),
        }
        if candidate.around:
            why |= turns.parts(record, candidate.around, why["keyword"], cues)
        else:
            why |= {name: _CUES[name] * matched[record.row] * cue for name, cue in cues.items()}
        if record.kind in EXPERIENCE:
            days = max(0, (question.now - record.at).days)
            why["age"] = -_MOST_LOST_TO_AGE * sum(why.values()) * (1 - math.exp(-days / settings.ageing_days))
        if record.confidence < INITIAL_CONFIDENCE:
            why["confidence"] = -_MOST_LOST_TO_DOUBT * sum(why.values()) * (1 - record.confidence / INITIAL_CONFIDENCE)

    def standing(candidate: CandidateHit) -> tuple[float, datetime, int]:
        return sum(whys[candidate.record.row].values()), candidate.record.at, candidate.record.row

    best = sorted(candidates, key=standing, reverse=True)[: k + _CHECKED_FOR_REVISIONS]
    _lift_revisions(best[:_CHECKED_FOR_REVISIONS], whys)
    return [one.record.hit(whys[one.record.row]) for one in sorted(best, key=standing, reverse=True)[:k]]


def best_passage(question: Query, record: Record, cosines: Sequence[float], settings: MemorySettings) -> str:
    """The passage of a long text that would rank first among its passages. `cosines` has one for each, or none."""
    if not (passages := passages_of(record.text)):
        return ""
    nearness: Sequence[float | None] = cosines if len(cosines) == len(passages) else [None] * len(passages)
    candidates = [
        CandidateHit(replace(record, text=passage, row=place), (), nearness[place])
        for place, passage in enumerate(passages)
    ]
    whys = matches(question, candidates, settings)
    return passages[max(whys, key=lambda place: sum(whys[place].values()))]


def _best_bm25(words: list[str], rarities: Mapping[str, float], mean_length: float) -> float:
    """A long text scores as its best stretch does. As a whole, its length would outweigh any match."""
    step = _WINDOW_TERMS // 2
    last = max(0, len(words) - _WINDOW_TERMS)
    starts = [*range(0, last, step), last]
    return max(bm25(words[start : start + _WINDOW_TERMS], rarities, mean_length) for start in starts)


def _keyword_share(question: Query, candidates: Sequence[CandidateHit], settings: MemorySettings) -> float:
    if all(candidate.cosine is None for candidate in candidates):
        return 1
    share = settings.keyword_weight / (settings.keyword_weight + settings.vector_weight)
    # A model that was trained on English finds all texts in these scripts alike.
    mostly_unspaced = 2 * sum(map(len, UNSPACED.findall(question.text))) >= len(question.text)
    return max(share, 1 - share) if share and mostly_unspaced and not question.multilingual else share


def _lift_revisions(best: Sequence[CandidateHit], whys: Mapping[int, Why]) -> None:
    """Put a memory just above an older one that it contradicts, or that it varies and nearly ties with."""
    oldest_first = sorted(best, key=lambda candidate: (candidate.record.at, candidate.record.row))
    claims = [(one, claim) for one in oldest_first if (claim := statement_of(one.record.text))]
    for place, (newer, claim) in enumerate(claims):
        why = whys[newer.record.row]
        for older, earlier_claim in claims[:place]:
            denies = contradicts(claim, earlier_claim)
            if (denies or varies(claim, earlier_claim)) and _same_voice(newer, older):
                ahead = sum(whys[older.record.row].values())
                behind = ahead - sum(why.values())
                if behind > 0 and (denies or behind < _NEARLY_TIED * ahead):
                    why["newer"] = why.get("newer", 0) + behind + 1e-6


def _same_voice(newer: CandidateHit, older: CandidateHit) -> bool:
    one, other = newer.record, older.record
    if one.kind in EXPERIENCE or one.confidence < min(other.confidence, INITIAL_CONFIDENCE):
        return False  # A plan, a lesson or a doubted memory does not outrank another merely by being newer.
    return one.scope == other.scope and (one.source == other.source or not newer.around)
