"""Finished tasks and dead letters leave the store once retention has passed."""

from jitney_core.journal.tables import partition_tables, split_time_key, time_key
from jitney_core.store import Change, Store, Table

AT_ONCE = 500


async def expired(store: Store, partition: int, now: float, retention_seconds: float) -> tuple[Change, bool]:
    """A change that removes some of them, and whether there are more."""
    tables = partition_tables(partition)
    change = Change(tables.shard)
    endings = await _older(store, tables.endings, now - retention_seconds)
    ids = [split_time_key(key)[1] for key in endings]
    reviews = await store.get([(tables.reviews, id) for id in ids]) if ids else []
    for (key, arrival), id, review in zip(endings.items(), ids, reviews, strict=True):
        change.delete(tables.endings, key)
        if review:  # A write is still in doubt.
            change.put(tables.endings, time_key(now, id), arrival)
            continue
        change.drop(tables.journal(id)).drop(tables.ledger(id)).delete(tables.summaries, id).delete(tables.fences, id)
        if arrival:
            change.delete(tables.arrivals, arrival.decode())
    letters = await _older(store, tables.dead_letters, now - retention_seconds)
    for key in letters:
        change.delete(tables.dead_letters, key)
    return change, AT_ONCE in (len(endings), len(letters))


async def _older(store: Store, table: Table, cutoff: float) -> dict[str, bytes]:
    oldest = await store.scan(table, limit=1)
    if not oldest or split_time_key(oldest[0][0])[0] > cutoff:
        return {}
    return {key: row for key, row in await store.scan(table, limit=AT_ONCE) if split_time_key(key)[0] <= cutoff}
