"""A row that every instance changes."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from jitney_core.store import Change, Store, Table

T = TypeVar("T")


async def update(store: Store, table: Table, key: str, blank: T, change: Callable[[T], T]) -> tuple[T, T]:
    """Change a row atomically, and return it before and after. `blank` stands for no row.

    `change` may be called several times, and must not alter its argument.
    """
    while True:
        [row] = await store.get([(table, key)])
        before = blank if row is None else msgspec.json.decode(row, type=type(blank))
        after = change(before)
        if after == before:
            return before, after
        swap = Change(table.shard).expect(table, key, row)
        swap = swap.delete(table, key) if after == blank else swap.put(table, key, msgspec.json.encode(after))
        if await store.commit(swap) == [True]:
            return before, after
