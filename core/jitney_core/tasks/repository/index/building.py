"""Moving finished tasks into segments, merging those, and forgetting the tasks that have expired.

Each step is one change that expects the index's head. So a supervisor that has lost the partition can do no harm.
"""

import asyncio
from contextlib import suppress
from itertools import chain

import msgspec
import numpy as np

from jitney_core.store import Change, split_time_key
from jitney_core.tasks.repository.index import segments
from jitney_core.tasks.repository.index.segments import (
    CHUNK_TASKS,
    EXPIRED,
    HEAD,
    Catalogue,
    Chunk,
    Head,
    IndexChanged,
    Segment,
)
from jitney_core.tasks.repository.index.signatures import slices_of
from jitney_core.tasks.repository.reading import TaskReader
from jitney_core.tasks.repository.tables import partition_tables

_MERGED_AT_ONCE = 8
_MERGED_SIZES = (CHUNK_TASKS, CHUNK_TASKS * _MERGED_AT_ONCE)
_OLD_TASKS_AT_ONCE = 1_000


class IndexBuilder:
    def __init__(self, tasks: TaskReader, partition: int) -> None:
        self._tasks = tasks
        self._store = tasks.store
        self._partition = partition
        self._tables = partition_tables(partition)
        self._is_caught_up = False

    async def advance(self) -> bool:
        """Take one step, and say whether there may be another."""
        if stale := await self._store.scan(self._tables.index_stale, limit=_OLD_TASKS_AT_ONCE):
            with suppress(IndexChanged):
                await self._describe_again({key for key, _ in stale})
            return True
        if self._is_caught_up and await self._store.count(self._tables.unindexed) < CHUNK_TASKS:
            return False
        with suppress(IndexChanged):
            if not (await self._add_chunk() or await self._catch_up()):
                return False
            while await self._merge():
                pass
            return True
        return False

    async def forget_expired(self, cutoff: float) -> None:
        """Only tasks that ended before the cutoff are looked for. Some of those are kept longer, and stay."""
        with suppress(IndexChanged):
            for segment in (await self._catalogue()).segments:
                if segment.first_end <= cutoff:
                    await self._sweep(segment, cutoff)

    async def _add_chunk(self) -> bool:
        catalogue = await self._catalogue()
        keys = [key for key, _ in await self._store.scan(self._tables.unindexed, limit=CHUNK_TASKS)]
        # A task that the walk has yet to pass must wait, or the walk would index it a second time.
        if len(keys) < CHUNK_TASKS or ((reached := catalogue.head.caught_up_to) is not None and keys[-1] > reached):
            return False
        tasks = await segments.summaries_at(self._tasks, keys)
        change, number = Change(self._tables.shard), catalogue.head.serial
        for key in keys:
            change.delete(self._tables.unindexed, key)
        if admissions := [task.admitted_at or 0.0 for task in tasks if task and task.ended_at is not None]:
            chunks = [Chunk(number, min(admissions), max(admissions))]
            segments.put_keys(change, self._tables, number, keys)
            segments.put_segment(change, self._partition, number, chunks, segments.facts_of(tasks), slices_of(tasks))
        await self._commit(change, catalogue)
        return True

    async def _catch_up(self) -> bool:
        catalogue = await self._catalogue()
        if (reached := catalogue.head.caught_up_to) is None:
            self._is_caught_up = True
            return False
        keys = [
            key for key, _ in await self._store.scan(self._tables.arrivals, after=reached, limit=_OLD_TASKS_AT_ONCE)
        ]
        change = Change(self._tables.shard)
        for key, task in zip(keys, await segments.summaries_at(self._tasks, keys), strict=True):
            if task and task.ended_at is not None:
                change.put(self._tables.unindexed, key, b"")
        head = Head(catalogue.head.serial, keys[-1] if len(keys) == _OLD_TASKS_AT_ONCE else None)
        await self._commit(change, catalogue._replace(head=head))
        return True

    async def _merge(self) -> bool:
        """A segment that has begun to expire is left alone, so that it soon goes altogether."""
        catalogue = await self._catalogue()
        for size in _MERGED_SIZES:
            parts = [it for it in catalogue.segments if it.size == size == sum(it.counts)][:_MERGED_AT_ONCE]
            if len(parts) == _MERGED_AT_ONCE:
                break
        else:
            return False
        change, chunks = Change(self._tables.shard), await self._chunks(parts)
        facts = np.concatenate(await segments.read_facts(self._store, parts))
        slices = np.hstack([await segments.read_slices(self._store, part) for part in parts])
        for part in parts:
            segments.remove_segment(change, part)
        number = catalogue.head.serial
        await asyncio.to_thread(segments.put_segment, change, self._partition, number, chunks, facts, slices)
        await self._commit(change, catalogue)
        return True

    async def _describe_again(self, keys: set[str]) -> None:
        """A signature tells much of a task's text, so each segment that has one of these tasks is written anew."""
        catalogue, times = await self._catalogue(), [split_time_key(key)[0] for key in keys]
        for segment in catalogue.segments:
            # A key holds its time only to the microsecond.
            if any(segment.oldest - 1 <= at <= segment.newest + 1 for at in times):
                catalogue = await self._rewrite(segment, keys, catalogue)
        change = Change(self._tables.shard)
        for key in keys:
            change.delete(self._tables.index_stale, key)
        await self._commit(change, catalogue)

    async def _rewrite(self, segment: Segment, keys: set[str], catalogue: Catalogue) -> Catalogue:
        chunks = await self._chunks([segment])
        held = await segments.read_keys(self._store, [(self._partition, chunk.number) for chunk in chunks])
        if not (places := {place: key for place, key in enumerate(chain(*held)) if key in keys}):
            return catalogue
        tasks = await segments.summaries_at(self._tasks, list(places.values()))
        [facts], slices = (
            await segments.read_facts(self._store, [segment]),
            await segments.read_slices(self._store, segment),
        )
        stored = [(place, task) for place, task in zip(places, tasks, strict=True) if task]
        facts[[place for place, _ in stored]] = segments.facts_of([task for _, task in stored])
        bits = np.unpackbits(slices, axis=1, bitorder="little")
        bits[:, list(places)] = np.unpackbits(slices_of(tasks), axis=1, count=len(tasks), bitorder="little")
        slices, change = np.packbits(bits, axis=1, bitorder="little"), Change(self._tables.shard)
        segments.remove_segment(change, segment)
        number = catalogue.head.serial
        await asyncio.to_thread(segments.put_segment, change, self._partition, number, chunks, facts, slices)
        return await self._commit(change, catalogue)

    async def _sweep(self, segment: Segment, cutoff: float) -> None:
        catalogue, chunks = await self._catalogue(), await self._chunks([segment])
        [facts] = await segments.read_facts(self._store, [segment])
        due = np.flatnonzero((facts["ending"] != EXPIRED) & (facts["ended_at"] <= cutoff)).tolist()
        needed = sorted({place // CHUNK_TASKS for place in due})
        found = await segments.read_keys(self._store, [(self._partition, chunks[it].number) for it in needed])
        keys = dict(zip(needed, found, strict=True))
        places = [(self._tables.arrivals, keys[place // CHUNK_TASKS][place % CHUNK_TASKS]) for place in due]
        if not (gone := [it for it, row in zip(due, await self._store.get(places), strict=True) if row is None]):
            return
        facts["ending"][gone] = EXPIRED
        change = Change(self._tables.shard)
        if (facts["ending"] != EXPIRED).any():
            segments.put_facts(change, self._partition, segment.number, facts)
        else:
            segments.remove_segment(change, segment)
            for chunk in chunks:
                change.delete(self._tables.index_chunks, str(chunk.number))
        await self._commit(change, catalogue)

    async def _chunks(self, parts: list[Segment]) -> list[Chunk]:
        rows = await segments.read_rows(self._store, [(part.table, "chunks") for part in parts])
        return [chunk for row in rows for chunk in segments.decode_chunks(row)]

    async def _catalogue(self) -> Catalogue:
        return (await segments.read_catalogues(self._store, [self._partition]))[0]

    async def _commit(self, change: Change, catalogue: Catalogue) -> Catalogue:
        """Returns the catalogue with its new head, for a further change."""
        table, head = self._tables.index_catalogue, Head(catalogue.head.serial + 1, catalogue.head.caught_up_to)
        change.expect(table, HEAD, catalogue.head_row).put(table, HEAD, msgspec.json.encode(head))
        if await self._store.commit(change) != [True]:
            raise IndexChanged
        return catalogue._replace(head=head, head_row=msgspec.json.encode(head))
