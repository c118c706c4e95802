"""Which partition a task belongs to. It is the one that Kafka's Java client picks for the task's id as a key."""

import struct
from functools import lru_cache

_MULTIPLIER = 0x5BD1E995
_WORD = 0xFFFFFFFF


@lru_cache(maxsize=16_384)
def partition_of(task_id: str, partitions: int) -> int:
    return (_murmur2(task_id.encode()) & 0x7FFFFFFF) % partitions


def _murmur2(data: bytes) -> int:
    # aiokafka has this too, but takes longer to import than an embedded command takes to run.
    whole = len(data) // 4
    state = 0x9747B28C ^ len(data)
    for word in struct.unpack_from(f"<{whole}I", data):
        word = word * _MULTIPLIER & _WORD
        state = (state * _MULTIPLIER ^ (word ^ word >> 24) * _MULTIPLIER) & _WORD
    if tail := data[whole * 4 :]:
        state = (state ^ int.from_bytes(tail, "little")) * _MULTIPLIER & _WORD
    state = (state ^ state >> 13) * _MULTIPLIER & _WORD
    return state ^ state >> 15
