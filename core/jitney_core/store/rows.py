"""Rows that several processes change at once, such as the one behind a rate limit."""

import math
from collections.abc import Callable
from typing import TypeVar

import msgspec

from jitney_core.process.countdowns import Countdowns
from jitney_core.store.contract import Change, Store, Table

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


async def reserve_slots(
    store: Store,
    table: Table,
    key: str,
    spacing_seconds: float,
    countdowns: Countdowns,
    *,
    count: int = 1,
    lead_seconds: float = 0.0,
    horizon_seconds: float = math.inf,
) -> tuple[bool, float]:
    """Reserve the next slots of a rate limit, and return whether that was done and when the first free slot now begins.

    That time is by `clock.steady`. The caller keeps `countdowns` from one call to the next, for this row alone.

    Time is cut into evenly spaced slots, and the row holds the start of the first that nobody has reserved. No slot is
    given that begins within `lead_seconds`, and none at all if the first is more than `horizon_seconds` beyond that.
    """
    countdowns.shortest_seconds = spacing_seconds
    # A slow reservation and the horizon that it reserves cannot put the first free slot further ahead than this.
    # One that seems to be was left by another clock, or by a lower limit that has since been raised.
    countdowns.longest_seconds = lead_seconds + spacing_seconds + 1 + 3 * horizon_seconds

    def reserve(first_free: float) -> float:
        countdowns.see([first_free])
        wait_seconds = countdowns.seconds_until(first_free) - lead_seconds if first_free else 0.0
        if wait_seconds > horizon_seconds:
            return first_free
        return countdowns.start(lead_seconds + max(wait_seconds, 0.0) + count * spacing_seconds)

    before, after = await update(store, table, key, 0.0, reserve)
    return after != before, countdowns.end_of(after)
