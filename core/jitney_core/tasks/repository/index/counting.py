"""How many tasks there are in each state, and how many were admitted and ended in each interval of a period."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from jitney_core.tasks.repository.index import segments
from jitney_core.tasks.repository.index.open_tasks import OpenTasks
from jitney_core.tasks.repository.index.segments import EXPIRED, Facts, IndexChanged, batches
from jitney_core.tasks.repository.index.signatures import ENDINGS, digest_of
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables

BAND = 1.05
"""A task's duration is counted as a power of this, so that percentiles come from a histogram."""

_SHORTEST_BAND = -142  # A millisecond.
_BANDS = 1_024


@dataclass
class Tallies:
    """Intervals are numbered from the start of the period."""

    tenant: str | None
    start: float
    interval_seconds: float
    states: Counter[str] = field(default_factory=Counter)
    admitted: Counter[int] = field(default_factory=Counter)
    ended: Counter[tuple[int, str, int]] = field(default_factory=Counter)
    """By interval, state and band of duration."""

    def add_finished(self, facts: Facts) -> None:
        facts = facts[facts["ending"] != EXPIRED]
        if self.tenant is not None:
            facts = facts[facts["tenant"] == np.uint64(digest_of(self.tenant))]
        self.states.update(dict(zip(ENDINGS, np.bincount(facts["ending"]).tolist(), strict=False)))
        admissions = facts["admitted_at"][facts["admitted_at"] >= self.start]
        self.admitted.update(((admissions - self.start) // self.interval_seconds).astype(int).tolist())
        facts = facts[facts["ended_at"] >= self.start]
        intervals = ((facts["ended_at"] - self.start) // self.interval_seconds).astype(int)
        seconds = np.maximum(facts["ended_at"] - facts["admitted_at"], 0.001)
        bands = np.rint(np.log(seconds) / np.log(BAND)).astype(int) - _SHORTEST_BAND
        cells, counts = np.unique((intervals * len(ENDINGS) + facts["ending"]) * _BANDS + bands, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            interval, ending = divmod(cell // _BANDS, len(ENDINGS))
            self.ended[interval, ENDINGS[ending], cell % _BANDS + _SHORTEST_BAND] += count


async def count_tasks(tasks: TaskReader, tallies: Tallies, open_tasks: OpenTasks) -> None:
    """Add to the tallies. A task that ends meanwhile may be counted both as open and as finished."""
    for task in await open_tasks.read():
        if task.state and tallies.tenant in (None, task.tenant):
            tallies.states[task.state] += 1
            if (since_start := (task.admitted_at or 0.0) - tallies.start) >= 0:
                tallies.admitted[int(since_start // tallies.interval_seconds)] += 1
    for partition in range(tasks.partitions):
        finished = await segments.until_steady(partial(_count_finished, tasks, partition, tallies))
        tallies.states += finished.states
        tallies.admitted += finished.admitted
        tallies.ended += finished.ended


async def _count_finished(tasks: TaskReader, partition: int, like: Tallies) -> Tallies:
    store, tables = tasks.store, partition_tables(partition)
    tallies = Tallies(like.tenant, like.start, like.interval_seconds)
    [catalogue] = await segments.read_catalogues(store, [partition])
    if catalogue.head.caught_up_to is not None:
        async for keys in segments.keys_in(store, tables.arrivals):
            tallies.add_finished(segments.facts_of(await segments.summaries_at(tasks, keys)))
        return tallies
    unindexed = [keys async for keys in segments.keys_in(store, tables.unindexed)]
    if await store.get([(tables.index_catalogue, segments.HEAD)]) != [catalogue.head_row]:
        raise IndexChanged
    detailed = []
    for segment in catalogue.segments:
        if tallies.tenant is None and segment.last_end < tallies.start:
            tallies.states.update(dict(zip(ENDINGS, segment.counts, strict=True)))
        else:
            detailed.append(segment)
    for batch in batches(detailed[::-1], 32, 32):  # The newest first, since they are the next to be merged.
        tallies.add_finished(np.concatenate(await segments.read_facts(store, batch)))
    for keys in unindexed:
        tallies.add_finished(segments.facts_of(await segments.summaries_at(tasks, keys)))
    return tallies
