"""Ordered tables whose keys begin with a time. Whatever expires from the store is found through one of them."""

from collections.abc import Callable

from jitney_core.store.contract import Change, Store, Table

PAGE_ROWS = 500


def time_key(at: float, name: str) -> str:
    """A key that sorts by time."""
    return f"{at:017.6f} {name}"


def split_time_key(key: str) -> tuple[float, str]:
    at, _, name = key.partition(" ")
    return float(at), name


async def due_rows(store: Store, index: Table, cutoff: float) -> dict[str, bytes]:
    """The oldest rows whose time is not after the cutoff, and at most `PAGE_ROWS` of them."""
    oldest = await store.scan(index, limit=1)  # Usually nothing is due, and a whole page would be read in vain.
    if not oldest or split_time_key(oldest[0][0])[0] > cutoff:
        return {}
    return {key: row for key, row in await store.scan(index, limit=PAGE_ROWS) if split_time_key(key)[0] <= cutoff}


async def expire_rows(store: Store, index: Table, cutoff: float, remove: Callable[[Change, str], Change]) -> bool:
    """Delete a page of due rows, and say whether more may be due. `remove` deletes what each key's name stands for."""
    change, due = Change(index.shard), await due_rows(store, index, cutoff)
    for key in due:
        remove(change, split_time_key(key)[1]).delete(index, key)
    if due:
        await store.commit(change)
    return len(due) == PAGE_ROWS
