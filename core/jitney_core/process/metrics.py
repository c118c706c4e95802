"""Numbers that a role keeps for /metrics. Plain dictionaries, since the supervisor's loop pays for each count."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeVar

T = TypeVar("T")
Labels = tuple[str, ...]

MOST_SERIES = 500
OTHER = "other"


class Metric:
    def __init__(
        self, kind: Literal["counter", "gauge"], name: str, about: str, *labels: str, value: float | None = None
    ) -> None:
        self.kind = kind
        self.name = f"jitney_{name}"
        self.about = about
        self.labels = labels
        self.series: dict[Labels, float] = {} if value is None else {(): value}

    def add(self, labels: Labels = (), amount: float = 1) -> None:
        if labels not in self.series:
            labels = _bounded(labels, self.series)
        self.series[labels] = self.series.get(labels, 0) + amount


class Histogram:
    def __init__(self, name: str, about: str, bounds: Sequence[float], *labels: str) -> None:
        self.name = f"jitney_{name}"
        self.about = about
        self.bounds = bounds
        self.labels = labels
        self.series: dict[Labels, list[float]] = {}
        """The count in each bucket, then the count above them all, then the sum."""

    def observe(self, labels: Labels, value: float) -> None:
        if (counts := self.series.get(labels)) is None:
            counts = self.series.setdefault(_bounded(labels, self.series), [0.0] * (len(self.bounds) + 2))
        counts[bisect_left(self.bounds, value)] += 1
        counts[-1] += value


Source = Callable[[], Awaitable[Sequence[Metric | Histogram]]]
"""Called for each scrape."""


def _bounded(labels: Labels, series: dict[Labels, T]) -> Labels:
    """Past the limit, new series share their last label, which is the one that users' code can make up."""
    if len(series) < MOST_SERIES:
        return labels
    return (*labels[:-1], OTHER) if len(series) < 2 * MOST_SERIES else (OTHER,) * len(labels)
