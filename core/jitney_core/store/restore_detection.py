"""Noticing that a SQLite folder is a copy, such as a restored backup.

The bus and the store in one folder go back in time together, so nothing in them shows a restore. The store therefore
records the name and the creation time of an empty marker file beside it. A copy has another creation time, while a
new owner or mode, as Kubernetes gives a volume at each mount, does not change it. Each count replaces the marker, which
also exposes a restore that writes over the old files, or puts back only those that differ.
"""

import ctypes
import os
import struct
import sys
import uuid
from pathlib import Path

import msgspec
from msgspec import Struct

from jitney_core.errors import SettingsError
from jitney_core.store.contract import Change, Store, Table

MARKER_ROW = Table("crew", "witness"), "witness"


class _Marker(Struct):
    name: str
    born_at_ns: int
    copies: int


async def create_marker(store: Store, database: Path) -> None:
    if await store.get([MARKER_ROW]) == [None]:
        await _replace(store, database, None, copies=0)


async def count_copies(store: Store, database: Path) -> int:
    """How many times the folder has been found to be a copy, this time included."""
    while True:
        [row] = await store.get([MARKER_ROW])
        old = msgspec.json.decode(row, type=_Marker) if row else None
        copies = old.copies + (_born_at_ns(database.with_name(old.name)) != old.born_at_ns) if old else 0
        if await _replace(store, database, row, copies):
            if old:
                database.with_name(old.name).unlink(missing_ok=True)
            return copies


async def _replace(store: Store, database: Path, row: bytes | None, copies: int) -> bool:
    """False if another process did so first."""
    file = database.with_suffix(f".witness-{uuid.uuid4().hex[:12]}")
    try:
        file.touch(exist_ok=False)
    except OSError as error:
        raise SettingsError(f"Cannot write to {file.parent}: {error.strerror}. Let this user write there.") from None
    marker = msgspec.json.encode(_Marker(file.name, born_at_ns(file), copies))
    [replaced] = await store.commit(Change(MARKER_ROW[0].shard).expect(*MARKER_ROW, row).put(*MARKER_ROW, marker))
    if not replaced:
        file.unlink()
    return replaced


def _born_at_ns(file: Path) -> int | None:
    try:
        return born_at_ns(file)
    except FileNotFoundError:
        return None


# From statx(2). The structure has the same layout on every architecture.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_MASK_AND_BTIME = struct.Struct("=I76xqI")


def born_at_ns(file: Path) -> int:
    """When a file was created. No program can set that time on Linux, and `os.stat` does not give it there.

    Where no creation time is kept, this is the change time, which a new owner or mode also moves.
    """
    if sys.platform == "linux" and (statx := getattr(ctypes.CDLL(None), "statx", None)):
        buffer = ctypes.create_string_buffer(_STATX_BYTES)
        if statx(_AT_FDCWD, os.fsencode(file), 0, _STATX_BTIME, buffer) == 0:
            mask, seconds, nanoseconds = _MASK_AND_BTIME.unpack_from(buffer)
            if mask & _STATX_BTIME and seconds:
                return int(seconds * 1_000_000_000 + nanoseconds)
    return file.stat().st_ctime_ns
