"""What the console's charts show."""

import math
from collections import Counter

from msgspec import Struct

from jitney_core.process import clock
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.index import BAND, OpenTasks, Tallies, count_tasks
from jitney_core.tasks.status import TaskState

_INTERVALS = 60


class Interval(Struct):
    """`open` is counted at its end. The times are from admission to any end, to within 3%."""

    at: float
    admitted: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    refused: int = 0
    erased: int = 0
    open: int = 0
    p50_seconds: float | None = None
    p95_seconds: float | None = None


class Activity(Struct):
    """`states` counts every stored task. The rest is of the period."""

    states: dict[str, int]
    p50_seconds: float | None
    p95_seconds: float | None
    interval_seconds: float
    intervals: list[Interval]


async def activity_of(
    tasks: TaskRepository, open_tasks: OpenTasks, tenant: str | None, period_seconds: float
) -> Activity:
    width = period_seconds / _INTERVALS
    start = (clock.now() // width + 1 - _INTERVALS) * width  # Aligned, so that bars keep their shape as time passes.
    await count_tasks(tasks, tallies := Tallies(tenant, start, width), open_tasks)
    return _summed(tallies, start, width)


def _summed(tallies: Tallies, start: float, width: float) -> Activity:
    intervals = [Interval(start + number * width) for number in range(_INTERVALS)]
    durations: list[Counter[int]] = [Counter() for _ in intervals]
    last = _INTERVALS - 1  # A supervisor's clock may be ahead of this one.
    for number, count in tallies.admitted.items():
        intervals[min(number, last)].admitted += count
    for (number, state, band), count in tallies.ended.items():
        interval = intervals[min(number, last)]
        setattr(interval, state, getattr(interval, state) + count)
        durations[min(number, last)][band] += count

    still_open = sum(count for state, count in tallies.states.items() if not TaskState(state).final)
    for interval, bands in zip(reversed(intervals), reversed(durations), strict=True):
        interval.open = max(still_open, 0)
        interval.p50_seconds, interval.p95_seconds = _percentile(bands, 0.5), _percentile(bands, 0.95)
        still_open += bands.total() - interval.admitted
    overall = sum(durations, Counter[int]())
    return Activity(dict(tallies.states), _percentile(overall, 0.5), _percentile(overall, 0.95), width, intervals)


def _percentile(bands: Counter[int], share: float) -> float | None:
    rank = math.ceil(share * bands.total())
    for band in sorted(bands):
        if (rank := rank - bands[band]) <= 0:
            return round(BAND**band, 4)
    return None
