"""Filters as exact labels, so that every index applies the same filter before it cuts to the best few."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Set
from functools import lru_cache

from jitney_core.services.citations import folded
from jitney_core.services.memory import Recall
from jitney_core.text.words import UNSPACED
from jitney_core.values import Json
from jitney_memory.long_term.records import Reach, Record, digest

Conditions = list[list[str]]
"""A memory must carry at least one label from each list."""

NAME_WORDS = 4
_SIZES = (600, 3_000, 15_000)
"""In characters. Each is where a class of long texts begins."""
_WORD = re.compile(r"\w+")
_common_label = lru_cache(4_096)(digest)


def labels_of(record: Record) -> set[str]:
    tenant = record.tenant
    labels = {
        _common_label(tenant),
        scope_label(tenant, record.scope),
        owner_label(tenant, record.owner),
        kind_label(tenant, record.kind),
        *_source_labels(tenant, record.source),
        *(cited_label(tenant, source) for source in (record.source, *record.other_sources) if source),
    }
    if size := bisect_left(_SIZES, len(record.text)):
        labels.add(size_labels(tenant)[size - 1])
    if record.dated:
        labels.add(month_label(tenant, record.at.year, record.at.month))
    if record.source and "source" not in record.metadata:  # So that `where` can ask for a source.
        labels.update(_common_label(tenant, "where", "source", it) for it in (record.source, *record.other_sources))
    for name, value in record.metadata.items():
        labels.update(_metadata_labels(tenant, name, value))
    return labels


def conditions_of(reach: Reach, request: Recall) -> Conditions:
    tenant = reach.tenant
    conditions = [[_common_label(tenant)] if reach.scopes is None else [scope_label(tenant, it) for it in reach.scopes]]
    if reach.owners is not None:
        conditions.append([owner_label(tenant, owner) for owner in reach.owners])
    if request.kind:
        conditions.append([kind_label(tenant, request.kind)])
    return conditions + [_metadata_labels(tenant, name, wanted) for name, wanted in request.where.items()]


def scope_label(tenant: str, scope: str) -> str:
    return _common_label(tenant, "scope", scope)


def owner_label(tenant: str, owner: str) -> str:
    return _common_label(tenant, "owner", owner)


def size_labels(tenant: str) -> list[str]:
    return [_common_label(tenant, "size", size) for size in _SIZES]


def kind_label(tenant: str, kind: str) -> str:
    return _common_label(tenant, "kind", kind)


def month_label(tenant: str, year: int, month: int) -> str:
    return _common_label(tenant, "month", year, month)


def name_label(tenant: str, words: list[str]) -> str:
    return digest(tenant, "source", " ".join(words).casefold())


@lru_cache(4_096)
def cited_label(tenant: str, source: str) -> str:
    return digest(tenant, "cited", folded(source))


def name_words(text: str) -> list[str]:
    return _WORD.findall(text if text.isascii() else UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text))


@lru_cache(4_096)
def _source_labels(tenant: str, source: str) -> tuple[str, ...]:
    words = name_words(source)
    if not 0 < len(words) <= NAME_WORDS:
        return ()
    parts = [[word] for word in words] if source.istitle() else []  # Ana Silva is also Ana.
    return tuple(name_label(tenant, name) for name in (words, *parts))


def _metadata_labels(tenant: str, name: str, value: Json) -> list[str]:
    return [
        digest(tenant, "where", name, int(item) if isinstance(item, float) and item.is_integer() else item)
        for item in (value if isinstance(value, list) else [value])
        if not isinstance(item, dict | list)
    ]


class LabelIndex:
    def __init__(self) -> None:
        self._rows: defaultdict[str, set[int]] = defaultdict(set)

    def add(self, row: int, labels: Iterable[str]) -> None:
        for label in labels:
            self._rows[label].add(row)

    def remove(self, row: int, labels: Iterable[str]) -> None:
        for label in labels:
            self._rows[label].remove(row)
            if not self._rows[label]:
                del self._rows[label]

    def rows(self, label: str) -> Set[int]:
        return self._rows.get(label, frozenset())

    def select(self, conditions: Conditions) -> Set[int]:
        """The rows that meet the conditions. The result is valid until the next change."""
        choices = [[self._rows[label] for label in set(labels) if label in self._rows] for labels in conditions]
        # The work is bounded by the narrowest condition, since a broad one may cover the whole tenant.
        narrowest, *others = sorted(choices, key=lambda sets: sum(map(len, sets)))
        rows = _union(narrowest)
        for sets in others:
            rows = _union([rows & it for it in sets])
        return rows


def _union(sets: list[set[int]]) -> set[int]:
    return sets[0] if len(sets) == 1 else set().union(*sets)
