"""The rows of the table `endings`, from which tasks expire.

A task gets a row of its own as it ends. A store spends more on such a row than the row holds, so the packer gathers
neighbours into one, under the key of the last. A task therefore only ever moves to a later key: it never expires early,
and a scan from the start cannot miss it.
"""

import zlib
from collections.abc import Iterable

import msgspec

from jitney_core.store import Change, Table, split_time_key
from jitney_core.store.contract import Row

PACKED_UP_TO = "packed"
"""The row of the table `ownership` that holds the key of the last ending that the packer has passed."""

_GATHERED = b"*"
_MOST_IN_A_ROW = 64

_decode = msgspec.msgpack.Decoder(dict[str, bytes]).decode


def endings_in(rows: Iterable[Row]) -> dict[str, bytes]:
    """The rows as they were before any were gathered."""
    endings: dict[str, bytes] = {}
    for key, row in rows:
        endings |= _decode(zlib.decompress(row[1:])) if row.startswith(_GATHERED) else {key: row}
    return endings


def gather(rows: Iterable[Row], span_seconds: float, table: Table, change: Change) -> None:
    """No task is moved by more than `span_seconds`. The rows come in order."""
    groups: list[tuple[list[Row], dict[str, bytes]]] = []
    for key, row in rows:
        if not row:  # It has only had signals. Its admission will look for the row under this key.
            continue
        endings = endings_in([(key, row)])
        if not (groups and _have_room(groups[-1][1], endings, span_seconds)):
            groups.append(([], {}))
        groups[-1][0].append((key, row))
        groups[-1][1].update(endings)
    for members, endings in groups:
        if len(members) > 1:
            for key, row in members:
                change.expect(table, key, row).delete(table, key)
            change.put(table, members[-1][0], _GATHERED + zlib.compress(msgspec.msgpack.encode(endings)))


def _have_room(endings: dict[str, bytes], more: dict[str, bytes], span_seconds: float) -> bool:
    first, last = split_time_key(next(iter(endings)))[0], split_time_key(max(more))[0]
    return len(endings) + len(more) <= _MOST_IN_A_ROW and last - first <= span_seconds
