"""Finding lessons that repeat each other."""

from itertools import islice

from jitney_core.text.language import is_foreign
from jitney_core.text.words import terms
from jitney_memory.cue_words import NEGATION
from jitney_memory.long_term.records import Record
from jitney_memory.ranking.passages import is_long
from jitney_memory.search.index import MemoryIndex
from jitney_memory.search.labels import kind_label, owner_label, scope_label

_REPEAT_COSINE = 0.92
_LESSONS_AT_ONCE = 20
_COMPARED_WITH = 5


def repeated_lessons(index: MemoryIndex) -> list[tuple[Record, Record]]:
    """Pairs of lessons that say the same thing, the earlier first."""
    pairs: list[tuple[Record, Record]] = []
    if not (vectors := index.main.vectors):
        return pairs
    for row in list(islice(index.unmerged_lessons - index.main.lacking, _LESSONS_AT_ONCE)):
        index.unmerged_lessons.remove(row)
        if not (lesson := index.records.get(row)):
            continue
        tenant, vector = lesson.tenant, vectors.vector(lesson.tenant, row)
        labels = [scope_label(tenant, lesson.scope), owner_label(tenant, lesson.owner), kind_label(tenant, "lesson")]
        peers = index.main.with_vectors(index.labels.select([[label] for label in labels]))
        cosines = vectors.cosines(tenant, vector, vectors.search(tenant, vector, peers, _COMPARED_WITH))
        for other, cosine in cosines.items():
            if other != row and cosine >= _REPEAT_COSINE and _agree(lesson, index.records[other]):
                pairs.append((index.records[min(row, other)], index.records[max(row, other)]))
    return pairs


def _agree(one: Record, other: Record) -> bool:
    """Embeddings hardly notice a changed number, name or "not", and any of them makes another lesson."""
    if one.key is not None or other.key is not None or (one.kind, one.metadata) != (other.kind, other.metadata):
        return False
    if one.authors.keys() != other.authors.keys():  # Erasing one author would take the other's lesson too.
        return False
    # Long texts are near if a single passage is, and the main embedder finds all texts of some languages alike.
    if any(is_long(it.text) or is_foreign(it.text) for it in (one, other)):
        return terms(one.text) == terms(other.text)
    return _exact_details(one.text) == _exact_details(other.text)


def _exact_details(text: str) -> tuple[int, list[str]]:
    words = text.split()
    exact = [
        word
        for before, word in zip([".", *words], words, strict=False)
        if "_" in word or any(map(str.isdigit, word)) or (not word.islower() and before[-1] not in ".:;!?")
    ]
    return len(NEGATION.findall(text)), terms(" ".join(exact))
