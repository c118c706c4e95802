"""The row of each schedule. It is committed with the runs that it starts, so no time is started twice or forgotten."""

from collections.abc import Iterable

import msgspec

from jitney_core.store import Change, Store
from jitney_core.tasks.repository.tables import partition_tables
from jitney_core.tasks.schedules import StoredSchedule

_decode = msgspec.json.Decoder(StoredSchedule).decode


async def read_schedules(store: Store, partitions: Iterable[int]) -> list[StoredSchedule]:
    """In the order of their names."""
    tables = await store.rows([partition_tables(partition).schedules for partition in partitions])
    return [_decode(row) for _, row in sorted(item for table in tables for item in table.items())]


def write_schedules(schedules: Iterable[StoredSchedule], partition: int, change: Change) -> None:
    for stored in schedules:
        change.put(partition_tables(partition).schedules, stored.status.name, msgspec.json.encode(stored))
