"""Filters as exact labels, so that every index applies the same filter before it cuts to the best few."""

from collections.abc import Iterable, Set

from jitney_core.services.memory import Recall
from jitney_core.values import Json
from jitney_memory.records import Record, digest

Conditions = list[list[str]]
"""A memory must carry at least one label from each list."""


def labels_of(record: Record) -> set[str]:
    labels = {digest(record.tenant), digest(record.tenant, record.scope)}
    for name, value in record.metadata.items():
        labels.update(_metadata_labels(record.tenant, name, value))
    return labels


def conditions_of(tenant: str, request: Recall) -> Conditions:
    place = digest(tenant) if request.scope is None else digest(tenant, request.scope)
    return [[place], *(_metadata_labels(tenant, name, wanted) for name, wanted in request.where.items())]


def _metadata_labels(tenant: str, name: str, value: Json) -> list[str]:
    return [
        digest(tenant, name, int(item) if isinstance(item, float) and item.is_integer() else item)
        for item in (value if isinstance(value, list) else [value])
        if not isinstance(item, dict | list)
    ]


class LabelIndex:
    def __init__(self) -> None:
        self._rows: dict[str, set[int]] = {}

    def add(self, row: int, labels: Iterable[str]) -> None:
        for label in labels:
            self._rows.setdefault(label, set()).add(row)

    def remove(self, row: int, labels: Iterable[str]) -> None:
        for label in labels:
            self._rows[label].remove(row)
            if not self._rows[label]:
                del self._rows[label]

    def select(self, conditions: Conditions) -> Set[int]:
        """The rows that meet the conditions. The result is valid until the next change."""
        smallest, *others = sorted((self._with_any(labels) for labels in conditions), key=len)
        return smallest.intersection(*others) if others else smallest

    def _with_any(self, labels: list[str]) -> set[int]:
        found = [self._rows[label] for label in labels if label in self._rows]
        return found[0] if len(found) == 1 else set().union(*found)
