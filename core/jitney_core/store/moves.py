"""The mark that `jitney store copy` leaves on a store, so that a crew runs only where the whole of it is.

The target is marked before its first row is written, and cleared last of all. The source is marked just before that.
So at no time can both be run, which would make the writes of every open task twice.
"""

import msgspec
from msgspec import Struct

from jitney_core.errors import SettingsError, without_password
from jitney_core.store.contract import OWN_SHARD, Change, Store, Table

_MARK = Table(OWN_SHARD, "move"), "mark"


class Mark(Struct, frozen=True):
    id: str
    """Of one run of the command."""
    copying_from: str = ""
    moved_to: str = ""


async def read_mark(store: Store) -> Mark | None:
    [row] = await store.get([_MARK])
    return msgspec.json.decode(row, type=Mark) if row else None


async def replace_mark(store: Store, old: Mark | None, new: Mark | None) -> None:
    before, after = (msgspec.json.encode(mark) if mark else None for mark in (old, new))
    if await store.commit(Change(OWN_SHARD, [(*_MARK, before)], rows=[(*_MARK, after)])) != [True]:
        raise SettingsError("Another `jitney store` command is at work on the same store. Let it end first.")


async def refuse_if_unfinished(store: Store, url: str) -> None:
    if (mark := await read_mark(store)) and mark.copying_from:
        raise SettingsError(
            f"The store at {without_password(url)} holds an unfinished copy of {mark.copying_from}. "
            "Let `jitney store copy` end, or run it again."
        )


async def refuse_if_moved(store: Store, url: str) -> None:
    if (mark := await read_mark(store)) and mark.moved_to:
        raise SettingsError(
            f"The crew has moved from {without_password(url)} to {mark.moved_to}. Set JITNEY_STORE to that. "
            "If it has never run there, `jitney store reopen` lets it run here again."
        )
