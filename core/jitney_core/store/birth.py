"""When a file was created. No program can set that time on Linux, and Python's `os.stat` does not give it there."""

import ctypes
import os
import struct
import sys
from pathlib import Path

# From statx(2). The structure has the same layout on every architecture.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_MASK_AND_BTIME = struct.Struct("=I76xqI")


def born_at_ns(file: Path) -> int:
    """Where no creation time is kept, this is the change time, which a new owner or mode also moves."""
    if sys.platform == "linux" and (statx := getattr(ctypes.CDLL(None), "statx", None)):
        buffer = ctypes.create_string_buffer(_STATX_BYTES)
        if statx(_AT_FDCWD, os.fsencode(file), 0, _STATX_BTIME, buffer) == 0:
            mask, seconds, nanoseconds = _MASK_AND_BTIME.unpack_from(buffer)
            if mask & _STATX_BTIME and seconds:
                return int(seconds * 1_000_000_000 + nanoseconds)
    return file.stat().st_ctime_ns
