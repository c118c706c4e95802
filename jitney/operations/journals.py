"""Reading many journals, and whole topics, a batch at a time."""

from collections.abc import AsyncIterator, Mapping

from jitney_core.bus import Bus, Lane, Record
from jitney_core.errors import Unreachable
from jitney_core.store import Store
from jitney_core.tasks.repository.reading import read_journals
from jitney_core.tasks.repository.tables import TaskTables, partition_tables, split_time_key, time_key
from jitney_core.wire import Event

_JOURNALS_AT_ONCE = 200
_RECORDS_AT_ONCE = 1_000
_SILENCE_SECONDS = 10.0


async def stored_journals(
    store: Store, partitions: int, since: float = 0.0, until: float = float("inf")
) -> AsyncIterator[tuple[str, list[Event]]]:
    """Of each task admitted in the period. The journal is empty if the task expired, or was removed, meanwhile."""
    for partition in range(partitions):
        cursor = time_key(since, "")
        while rows := await store.scan(partition_tables(partition).arrivals, after=cursor, limit=_JOURNALS_AT_ONCE):
            cursor = rows[-1][0]
            ids = [id for at, id in (split_time_key(key) for key, _ in rows) if at < until]
            for id, journal in zip(ids, await read_journals(store, partitions, ids), strict=True):
                yield id, journal
            if len(ids) < len(rows):
                break


async def every_journal(store: Store, partitions: int) -> AsyncIterator[tuple[str, list[Event]]]:
    """Also those that no list shows: of shadow runs, reflections, and signals that came ahead of their task."""
    for partition in range(partitions):
        ids = await _every_id(store, partition_tables(partition))
        for start in range(0, len(ids), _JOURNALS_AT_ONCE):
            some = ids[start : start + _JOURNALS_AT_ONCE]
            for id, journal in zip(some, await read_journals(store, partitions, some), strict=True):
                yield id, journal


async def _every_id(store: Store, tables: TaskTables) -> list[str]:
    """A task is open or among the endings, and may move from either to the other while they are read."""
    ids: dict[str, None] = {}
    cursor = None
    for _ in range(2):
        [open_ids] = await store.rows([tables.open])
        ids |= dict.fromkeys(open_ids)
        while rows := await store.scan(tables.endings, after=cursor, limit=_RECORDS_AT_ONCE):
            ids |= dict.fromkeys(split_time_key(key)[1] for key, _ in rows)
            cursor = rows[-1][0]
    return list(ids)


async def records_between(bus: Bus, extents: Mapping[Lane, range]) -> AsyncIterator[Record]:
    ends = {lane: offsets.stop for lane, offsets in extents.items() if offsets}
    reader = await bus.reader()
    try:
        reader.follow({lane: extents[lane].start for lane in ends})
        while unread := [lane for lane, end in ends.items() if reader.position(lane) < end]:
            if not (records := await reader.read(_RECORDS_AT_ONCE, _SILENCE_SECONDS)):
                raise Unreachable(f"The bus stopped answering before '{unread[0].topic}' was read to its end.")
            for record in records:
                if record.offset < ends[record.lane]:
                    yield record
    finally:
        await reader.close()
