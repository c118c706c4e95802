"""The lines of keys. Each place is a row of its own, so a commit writes only the places that changed."""

from dataclasses import dataclass, field

import msgspec

from jitney_core.store import Change, Store
from jitney_core.tasks.keys import Key, Place
from jitney_core.tasks.repository.tables import partition_tables

Places = dict[tuple[Key, str], Place]
"""By key and task id."""

_SEPARATOR = "\n"  # No tenant, key or task id can hold a control character.
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Place).decode


@dataclass(slots=True)
class LineChanges:
    """What has changed in one partition's lines. None removes a row."""

    places: dict[tuple[Key, str], Place | None] = field(default_factory=dict)
    holders: dict[Key, str | None] = field(default_factory=dict)

    def write(self, partition: int, change: Change) -> None:
        tables = partition_tables(partition)
        for (key, task_id), place in self.places.items():
            change.rows.append((tables.key_places, _SEPARATOR.join((*key, task_id)), _encode(place) if place else None))
        for key, holder in self.holders.items():
            change.rows.append((tables.key_holders, _SEPARATOR.join(key), holder.encode() if holder else None))


async def read_places(store: Store, partition: int) -> Places:
    [rows] = await store.rows([partition_tables(partition).key_places])
    places = {}
    for name, row in rows.items():
        tenant, key, task_id = name.split(_SEPARATOR)
        places[Key(tenant, key), task_id] = _decode(row)
    return places


async def read_holder(store: Store, key: Key, partitions: int) -> str:
    """The id of the task that has the key, or nothing if it is free."""
    [row] = await store.get([(partition_tables(key.home(partitions)).key_holders, _SEPARATOR.join(key))])
    return row.decode() if row else ""
