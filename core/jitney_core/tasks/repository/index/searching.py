"""A page of the tasks that pass a filter, newest first. Whatever is older than a full page is never read."""

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import chain, zip_longest
from operator import or_

import numpy as np

from jitney_core.store import Store, split_time_key, time_key
from jitney_core.tasks.repository.index import segments
from jitney_core.tasks.repository.index.open_tasks import OpenTasks
from jitney_core.tasks.repository.index.segments import CHUNK_TASKS, Segment, batches, key_of
from jitney_core.tasks.repository.index.signatures import ENDINGS, terms_of
from jitney_core.tasks.repository.listing import TaskFilter, next_arrivals, walk_arrivals
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.status import Summary

_MOST_KEYS = 5_000
_MOST_SLOTS = 24
_SLOTS_AT_ONCE = 4
_ROUNDING_SECONDS = 1e-5
"""A key holds its time to the microsecond."""


class _Page:
    def __init__(self, tasks: TaskReader, wanted: TaskFilter, limit: int, after: Summary | None) -> None:
        self.found: dict[str, Summary] = {}
        self.before = key_of(after) if after else None
        self._tasks = tasks
        self._wanted = wanted
        self._limit = limit
        self._start = (after.admitted_at or 0.0) if after else math.inf
        self._last = ""
        """Once the page is full, the key of its last task."""

    def may_gain_from(self, oldest: float, newest: float) -> bool:
        end = split_time_key(self._last)[0] if self._last else -math.inf
        return oldest <= self._start + _ROUNDING_SECONDS and newest >= end - _ROUNDING_SECONDS

    async def consider(self, keys: Iterable[str]) -> None:
        fresh = {key for key in keys if key not in self.found and (self.before is None or key < self.before)}
        for batch in batches(sorted(fresh, reverse=True), min(self._limit, 1_000), 1_000):
            if not (newer := [key for key in batch if key > self._last]):
                return
            for key, task in zip(newer, await segments.summaries_at(self._tasks, newer), strict=True):
                if task and self._wanted.passes(task):
                    self.found[key] = task
            self.found = dict(sorted(self.found.items(), reverse=True)[: self._limit])
            if len(self.found) == self._limit:
                self._last = min(self.found)


async def find_tasks(
    tasks: TaskReader, wanted: TaskFilter, limit: int, after: Summary | None, open_tasks: OpenTasks
) -> list[Summary]:
    page, partitions = _Page(tasks, wanted, limit, after), range(tasks.partitions)
    if not (wanted.states and all(state.final for state in wanted.states)):
        # The latest arrivals often fill the page, and they are fresh even when the open tasks are not.
        before = split_time_key(page.before) if page.before else None
        share = 2 * min(limit, 1_000) // tasks.partitions + 4
        await page.consider(time_key(*it) for it in await next_arrivals(tasks, wanted, share, before))
        if len(page.found) == limit:
            return list(page.found.values())
        await page.consider(key_of(task) for task in await open_tasks.read() if wanted.passes(task))
    if wanted.states and not any(state.final for state in wanted.states):
        return list(page.found.values())
    if any(it.head.caught_up_to is not None for it in await segments.read_catalogues(tasks.store, partitions)):
        return await walk_arrivals(tasks, wanted, limit, after)
    waiting: list[str] = []
    for partition in partitions:
        async for keys in segments.keys_in(tasks.store, partition_tables(partition).unindexed, page.before):
            waiting += keys
            if len(waiting) > _MOST_KEYS:
                await page.consider(waiting)
                waiting = []
    await page.consider(waiting)
    await segments.until_steady(partial(_search_segments, tasks, wanted, page))
    return list(page.found.values())


async def _search_segments(tasks: TaskReader, wanted: TaskFilter, page: _Page) -> None:
    catalogues = await segments.read_catalogues(tasks.store, range(tasks.partitions))
    every = [it for catalogue in catalogues for it in catalogue.segments if page.may_gain_from(it.oldest, it.newest)]
    endings = [slot for slot, state in enumerate(ENDINGS) if not wanted.states or state in wanted.states]
    every = sorted((it for it in every if any(it.counts[slot] for slot in endings)), key=lambda it: -it.newest)
    if not every:
        return
    tests = [endings] if len(endings) < len(ENDINGS) else []
    tests += [[slot] for slot in await _rarest_slots(tasks.store, wanted, max(every, key=lambda it: it.size))]
    for batch in batches(every, tasks.partitions, 256):
        if near := [it for it in batch if page.may_gain_from(it.oldest, it.newest)]:
            await _consider_matches(tasks.store, await _matches(tasks.store, near, tests), page)


async def _rarest_slots(store: Store, wanted: TaskFilter, sample: Segment) -> list[int]:
    """The slots of one word go together, so a second says less than another word's first. The terms take turns."""
    [row] = await segments.read_rows(store, [(sample.table, "densities")])
    density: list[int] = np.frombuffer(row, "<u2").tolist()
    terms = sorted((sorted(it, key=density.__getitem__) for it in terms_of(wanted)), key=lambda it: density[it[0]])
    slots = dict.fromkeys(slot for slot in chain(*zip_longest(*terms)) if slot is not None)
    return sorted(slots, key=lambda slot: density[slot] == sample.size)[:_MOST_SLOTS]


async def _matches(store: Store, among: Sequence[Segment], tests: list[list[int]]) -> dict[Segment, int]:
    """A bit for each task that has one of the slots of every test."""
    matches = {segment: (1 << segment.size) - 1 for segment in among}
    narrowing = list(among)
    for start in range(0, len(tests), _SLOTS_AT_ONCE):
        some = tests[start : start + _SLOTS_AT_ONCE]
        places = list({segment.row_of(slot): None for segment in narrowing for slot in chain(*some)})
        rows = dict(zip(places, await segments.read_rows(store, places), strict=True))
        for segment in narrowing:
            for test in some:
                matches[segment] &= reduce(or_, (segment.slice_in(rows[segment.row_of(it)], it) for it in test))
        # Reading one summary costs no more than reading further slices.
        narrowing = [segment for segment in narrowing if matches[segment].bit_count() > 1]
    return {segment: bits for segment, bits in matches.items() if bits}


async def _consider_matches(store: Store, matches: dict[Segment, int], page: _Page) -> None:
    rows = await segments.read_rows(store, [(segment.table, "chunks") for segment in matches])
    chunks = [
        (chunk, segment.partition, own)
        for (segment, bits), row in zip(matches.items(), rows, strict=True)
        for place, chunk in enumerate(segments.decode_chunks(row))
        if (own := bits >> place * CHUNK_TASKS & (1 << CHUNK_TASKS) - 1)
        and page.may_gain_from(chunk.oldest, chunk.newest)
    ]
    for batch in batches(sorted(chunks, key=lambda it: -it[0].newest), 16, 64):
        near = [it for it in batch if page.may_gain_from(it[0].oldest, it[0].newest)]
        found = await segments.read_keys(store, [(partition, chunk.number) for chunk, partition, _ in near])
        await page.consider(
            key for (*_, bits), keys in zip(near, found, strict=True) for n, key in enumerate(keys) if bits >> n & 1
        )
