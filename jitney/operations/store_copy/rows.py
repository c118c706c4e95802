"""Copying every row from one store to another, with no knowledge of what the rows hold."""

from collections.abc import Iterable

from jitney_core.errors import JitneyError, shorten
from jitney_core.store import Change, Store, Table


async def is_empty(store: Store) -> bool:
    async for _ in store.dump():
        return False
    return True


async def empty(store: Store) -> None:
    while not await is_empty(store):
        async for batch in store.dump():
            await _write(store, ((table, key, None) for table, key, _ in batch))


async def copy_rows(source: Store, target: Store) -> tuple[int, int]:
    """How many rows and bytes were written."""
    rows = size = 0
    async for batch in source.dump():
        await _write(target, batch)
        rows, size = rows + len(batch), size + sum(len(value) for _, _, value in batch)
    return rows, size


async def verify_rows(source: Store, target: Store) -> None:
    """Both are read afresh, so this also finds a source that changed while it was copied."""
    for one, other in ((source, target), (target, source)):
        async for batch in one.dump():
            found = await other.get([(table, key) for table, key, _ in batch])
            for (table, key, value), twin in zip(batch, found, strict=True):
                if twin != value:
                    raise JitneyError(
                        f"The copy differs from its source in row {shorten(key)!r} of {shorten(table.name)!r}. "
                        "Stop whatever still writes to either store, and run the command again."
                    )


async def _write(store: Store, rows: Iterable[tuple[Table, str, bytes | None]]) -> None:
    changes: dict[str, Change] = {}
    for row in rows:
        changes.setdefault(row[0].shard, Change(row[0].shard)).rows.append(row)
    await store.commit(*changes.values())
