"""Compressing a batch, and getting from the bytes of a fetch to the committed records in them.

aiokafka decodes, but gives up on a batch at its first odd record: a header whose name is not UTF-8 will do,
and brokers accept one. The records after it may be another sender's, so such a batch is read again here, leniently.
"""

import struct
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

from aiokafka import codec
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c
from aiokafka.structs import TopicPartition
from isal import isal_zlib

from jitney_core.bus.contract import INTERNAL, Lane, Record, Topic, refusal_header

_PREAMBLE = struct.Struct(">qi")
"""The first offset, and the size of the rest."""
_HEADER = struct.Struct(">qi9xhiqq14xi")
"""The preamble, attributes, the last offset's delta, the first and latest times, and the number of records."""
_CHECKSUM = slice(17, 21)
"""It covers all that follows it."""
_ATTRIBUTES = slice(21, 23)
_CODEC_BITS, _APPEND_TIME_BIT = 0b0111, 0b1000
_CODECS: dict[int, Callable[[bytes], bytes]] = {
    0: bytes,
    1: codec.gzip_decode,
    2: codec.snappy_decode,
    3: codec.lz4_decode,
    4: codec.zstd_decode,
}
_GZIP, _SNAPPY = 1, 2
_GZIP_FRAMING = 31
_LEAST_COMPRESSED_BYTES = 512
"""A smaller batch is one small record, which hardly repeats itself."""
_LARGEST_COMPRESSED_RECORD_BYTES = 32 * 1_024
"""On average. Compressing files and large values would cost several times the CPU of all else that is done to them."""
_UNPACKED_BYTES = 4 * 2**20
"""A fetch is limited in compressed bytes, and those can grow a thousandfold."""


class Damaged(Exception):
    """The next batch fails its checksum. That may have happened on the way, so it is worth fetching again."""


def compress(batch: bytes, topic: Topic) -> bytes:
    """It may return the batch as it is.

    What others read gets gzip, the one codec that every Kafka client has without an add-on. aiokafka's builder offers
    it only through zlib at its slowest level. Jitney's own traffic gets snappy, which costs a tenth as much.
    """
    first, _, attributes, *_, count = _HEADER.unpack_from(batch)
    if not _LEAST_COMPRESSED_BYTES <= len(batch) <= count * _LARGEST_COMPRESSED_RECORD_BYTES:
        return batch
    packed, records = bytearray(batch[: _HEADER.size]), batch[_HEADER.size :]
    if topic in INTERNAL:
        packed += codec.snappy_encode(records, xerial_compatible=False)  # Unframed, as librdkafka sends it.
        attributes |= _SNAPPY
    else:
        packed += isal_zlib.compress(records, 1, _GZIP_FRAMING)
        attributes |= _GZIP
    _PREAMBLE.pack_into(packed, 0, first, len(packed) - _PREAMBLE.size)
    packed[_ATTRIBUTES] = attributes.to_bytes(2)
    packed[_CHECKSUM] = calc_crc32c(packed[_CHECKSUM.stop :]).to_bytes(4)
    return min(batch, bytes(packed), key=len)


def unpack(lane: Lane, topic: str, data: bytes, aborted: Any, offset: int) -> tuple[list[Record], int]:
    """The records from `offset` on, and the offset to fetch next."""
    source = TopicPartition(topic, lane.partition)
    fetched = PartitionRecords(source, MemoryRecords(data), aborted, offset, None, None, True, READ_COMMITTED)
    records, size = [], 0
    try:
        for one in fetched:
            headers = one.headers and [(name, value or b"") for name, value in one.headers]  # Kafka allows nulls.
            records.append(Record(lane, one.offset, one.timestamp / 1000, one.key, one.value, headers))
            if (size := size + len(one.value or b"")) > _UNPACKED_BYTES:
                return records, one.offset + 1
    except Exception:  # Each codec has errors of its own.
        if batch := _intact_batch(data, fetched.next_fetch_offset):
            rest, end = _salvage(lane, batch, fetched.next_fetch_offset)
            return records + rest, end
        if fetched.next_fetch_offset == offset:
            raise Damaged from None
    return records, fetched.next_fetch_offset


def skip_damaged(lane: Lane, data: bytes, offset: int) -> tuple[list[Record], int]:
    """One offset of a batch that stays damaged. Its header cannot be trusted to say where the batch ends."""
    *_, latest_ms, _ = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    return [_undecodable(lane, offset, latest_ms / 1000, "it fails its checksum")], offset + 1


def _undecodable(lane: Lane, offset: int, at: float, cause: str) -> Record:
    """A placeholder for a record that cannot be read. A supervisor turns it into a dead letter."""
    headers = [refusal_header("undecodable", f"The record's batch cannot be decoded: {cause}.")]
    return Record(lane, offset, at, None, None, headers)


def _salvage(lane: Lane, batch: bytes, offset: int) -> tuple[list[Record], int]:
    """The batch from this offset on."""
    first, _, _, last_delta, _, latest_ms, count = _HEADER.unpack_from(batch)
    end, records = first + last_delta + 1, []
    try:
        for record in _records_in(lane, batch):
            records.append(record)
    except Exception as error:
        unread = range(max(first, end - (count - len(records))), end)
        records += [_undecodable(lane, number, latest_ms / 1000, repr(error)) for number in unread]
    return [record for record in records if record.offset >= offset], end


def _intact_batch(data: bytes, offset: int) -> bytes | None:
    """The batch that holds this offset, if it is as its producer wrote it."""
    start = 0
    while start + _HEADER.size <= len(data):
        first, size, _, last_delta, *_ = _HEADER.unpack_from(data, start)
        batch = data[start : start + max(_PREAMBLE.size + size, _HEADER.size)]
        if calc_crc32c(batch[_CHECKSUM.stop :]) != int.from_bytes(batch[_CHECKSUM]):
            break
        if first + last_delta >= offset:
            return batch
        start += len(batch)
    return None


def _records_in(lane: Lane, batch: bytes) -> Iterator[Record]:
    first, _, attributes, _, first_ms, latest_ms, count = _HEADER.unpack_from(batch)
    stream = BytesIO(_CODECS[attributes & _CODEC_BITS](batch[_HEADER.size :]))
    for _ in range(count):
        fields = BytesIO((_sized(stream) or b"")[1:])  # The first byte is unused.
        delay_ms, offset = _varint(fields), first + _varint(fields)
        key, value = _sized(fields), _sized(fields)
        pairs = [(_sized(fields) or b"", _sized(fields) or b"") for _ in range(_varint(fields))]
        at_ms = latest_ms if attributes & _APPEND_TIME_BIT else first_ms + delay_ms
        headers = [(name.decode(errors="replace"), content) for name, content in pairs]
        yield Record(lane, offset, at_ms / 1000, key, value, headers)


def _sized(stream: BytesIO) -> bytes | None:
    if (size := _varint(stream)) < 0:
        return None
    if len(data := stream.read(size)) < size:
        raise EOFError("a record is cut short")
    return data


def _varint(stream: BytesIO) -> int:
    zigzag = shift = 0
    while byte := stream.read(1):
        zigzag |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (zigzag >> 1) ^ -(zigzag & 1)
        shift += 7
    raise EOFError("a record is cut short")
