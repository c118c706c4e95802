"""What keeps memory clean: finding lessons that repeat each other, and memories that a person should look at."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

from jitney_core.errors import shorten
from jitney_core.services.memory import Finding, Stored
from jitney_core.settings.memory import MemorySettings
from jitney_core.text.words import terms
from jitney_memory.long_term.records import EXPERIENCE, Record
from jitney_memory.ranking.revisions import Claim, claim_of
from jitney_memory.search.index import Index
from jitney_memory.search.labels import kind_label, place_of
from jitney_memory.wording import NEGATION

_REPEAT_COSINE = 0.92
_LESSONS_AT_ONCE = 20
_COMPARED_WITH = 5
_FACT_STALE_AFTER = 4
"""In units of `ageing_days`. Experience is stale after one."""


def repeated_lessons(index: Index) -> list[tuple[Record, Record]]:
    """Pairs of lessons that say the same thing, the earlier first."""
    pairs: list[tuple[Record, Record]] = []
    if not (vectors := index.vectors):
        return pairs
    for row in list(islice(index.unmerged_lessons - index.without_vector, _LESSONS_AT_ONCE)):
        index.unmerged_lessons.remove(row)
        if not (lesson := index.records.get(row)):
            continue
        tenant, vector = lesson.tenant, vectors.vector(lesson.tenant, row)
        peers = index.with_vectors(
            index.labels.select([place_of(tenant, lesson.scope), [kind_label(tenant, "lesson")]])
        )
        cosines = vectors.cosines(tenant, vector, vectors.search(tenant, vector, peers, _COMPARED_WITH))
        for other, cosine in cosines.items():
            if other != row and cosine >= _REPEAT_COSINE and _agree(lesson, index.records[other]):
                pairs.append((index.records[min(row, other)], index.records[max(row, other)]))
    return pairs


def _agree(one: Record, other: Record) -> bool:
    """Embeddings hardly notice a changed number, name or "not", and any of them makes another lesson."""
    if one.key is not None or other.key is not None or (one.kind, one.metadata) != (other.kind, other.metadata):
        return False
    return _particulars(one.text) == _particulars(other.text)


def _particulars(text: str) -> tuple[int, list[str]]:
    words = text.split()
    exact = [
        word
        for before, word in zip([".", *words], words, strict=False)
        if "_" in word or any(map(str.isdigit, word)) or (not word.islower() and before[-1] not in ".:;!?")
    ]
    return len(NEGATION.findall(text)), terms(" ".join(exact))


def audit(memories: Sequence[Stored], now: datetime, settings: MemorySettings) -> Iterator[Finding]:
    latest: dict[tuple[str, Claim], Stored] = {}
    for memory in sorted(memories, key=lambda memory: (memory.at, memory.number), reverse=True):
        about = (memory.id, memory.scope, shorten(memory.text, 200))
        if memory.superseded_by:
            if memory.key is not None:
                yield Finding("contradicted", f"{memory.superseded_by} replaced it under key {memory.key!r}", *about)
            continue
        if (claim := claim_of(memory.text)) and len(claim.words) > 1:
            latest.setdefault((memory.scope, claim), memory)
            if newer := latest.get((memory.scope, Claim(claim.words, not claim.denied))):
                yield Finding("contradicted", f"{newer.id} is newer, and says {newer.text!r}", *about)
        if memory.confidence < 2 * settings.min_confidence:
            hidden = ", so it is not recalled" if memory.confidence < settings.min_confidence else ""
            yield Finding("low confidence", f"its confidence is {memory.confidence:.2f}{hidden}", *about)
        days = (now - memory.at).days
        if days > settings.ageing_days * (1 if memory.kind in EXPERIENCE else _FACT_STALE_AFTER):
            yield Finding("stale", f"this {memory.kind} is {days:,} days old", *about)
