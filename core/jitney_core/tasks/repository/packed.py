"""A whole journal in one small row. This is a stored format: a change to it, or to `_DICTIONARY`, needs a new `_FORM`.

Most of a journal's bytes are salts, digests and hashes, which do not compress. So all that can be computed is left
out: numbers, digests, the salts that come from a seed, and each hash that a later hash vouches for. The rest unpacks to
exactly the events that were packed, even if they were damaged or forged, so packing never hides a fault.

    [form, seeds by the number of the first event that uses them, remainders by position, deflated lines]

A line is `TIME KIND PAYLOAD`, with the time as the change in the bits of its double. A remainder is the `Event` without
what its line holds and what can be computed. Most events have none.
"""

import struct
import zlib
from collections.abc import Mapping, Sequence

import msgspec
from google.protobuf.message import DecodeError

from jitney_core.tasks import chain
from jitney_core.wire import Event

_FORM = 1
_RAW_DEFLATE = -15
_DOUBLE, _BITS = struct.Struct(">d"), struct.Struct(">Q")

# The words of Jitney's own events, and nobody's data. The commonest come last, where they are cheapest to refer to.
_DICTIONARY = (
    b'0 cancel_requested {"signal":"","by":"","reason":"\n0 key_awaited {"wait":{"type":"ForKey","key":"\n'
    b'0 key_taken {"key":"\n0 signal_received {"signal":"\n0 wait_began {"step":"","wait":"","options":{"\n'
    b'0 wait_ended {"step":"\n0 step_fanned_out {"step":"","items":[\n0 step_expanded {"step":"\n'
    b'0 step_skipped {"step":"\n0 step_waiting {"step":"\n0 step_handed_back {"step":"","reason":"\n'
    b'0 review_opened {"step":"","review":"","question":{"id":"","kind":"approval","text":"","tool":"},"expires_at":\n'
    b'0 review_answered {"step":"","review":"","answer":{"verdict":"approved","by":"\n'
    b'0 attempt_failed {"step":"","failure":{"code":"","message":"","traceback":"Traceback (most recent call last):'
    b'\\n  File \\""},"retry_at":\n0 step_failed {"step":"","final":true}}\n0 ended {"state":"failed","code":"\n'
    b'0 consulted {"step":"","purpose":"plan","guess":{"confirm":false,"reason":"'
    b'"kind":"model","usage":{"input_tokens":,"output_tokens":,"money":0.0"details":{"model":"\n'
    b'0 call_allowed {"step":"","call_id":"","call_kind":"tool","name":"","write":true,"arguments":{"\n'
    b'0 call_recorded {"step":"","attempt":1,"call":{"id":"","kind":"tool","name":"","arguments":{"},"value":"'
    b'","seconds":0.0,"wrote":true}}\n0 step_started {"step":"'
    b'"text":"","tenant":"","user":"","conversation":"","labels":{"","traceparent":"00-"agent":"jitney.tool",'
    b' admitted {"request":{"parameters":{""}},"playbook":""},"fingerprint":"","priority":0,"deadline_seconds":86400.0,'
    b'"origin":[],"sender":"client-"}\n0 planned {"reason":"The request names the playbook.","plan":{"steps":[{"id":"'
    b'","tool":"","skills":{"":{}},"input":{"":{"$param":""}}},{"id":"":{"$step":""}},"after":[""]},{"id":"'
    b'"]}],"result":{"$step":""},"app":""},"playbook":"","parameters":{""}]}\n0 erased {"outcome":"'
    b'},"runners_up":[{"worker":"worker-"}}\n0 step_assigned {"step":"","attempt":1,"inbox":1,"version":"1",'
    b'"winner":{"worker":"worker-","agent":"","total":1.0,"skill":1.0,"load":1.0,"success":1.0,"latency":1.0}}\n'
    b'0 step_succeeded {"step":"","value":{""}}\n0 ended {"state":"succeeded","value":{"'
)

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[int, dict[int, bytes], dict[int, bytes], bytes]).decode


def pack(task_id: str, journal: Sequence[Event], seeds: Mapping[int, bytes], keys: Sequence[bytes]) -> bytes:
    lines, remainders = [], {}
    sealed_with = [*chain.sealing_keys(task_id, journal, keys), None]
    seed, last_bits = b"", 0
    for position, event in enumerate(journal, start=1):
        seed, rest = seeds.get(position, seed), Event()
        rest.CopyFrom(event)
        [bits] = _BITS.unpack(_DOUBLE.pack(event.at))
        kind, payload = event.kind.encode(), event.payload
        if kind.replace(b"_", b"").isalnum() and b"\n" not in payload:
            rest.kind, rest.payload = "", b""
        else:
            kind = payload = b""
        lines.append(b"%d %b %b" % (bits - last_bits, kind, payload))
        last_bits, rest.at = bits, 0.0
        rest.number ^= position  # It is 0, and takes no room, unless the event is out of place.
        if event.payload:
            rest.salt = _unless(event.salt, chain.salt_of(seed, position))
            rest.digest = _unless(event.digest, chain.digest_of(event.salt, event.payload))
        if sealed_with[position - 1] is not None and sealed_with[position - 1] == sealed_with[position]:
            rest.hash = b""
        if remainder := rest.SerializeToString():
            remainders[position] = remainder
    deflater = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=5, zdict=_DICTIONARY)
    return _encode((_FORM, seeds, remainders, deflater.compress(b"\n".join(lines)) + deflater.flush()))


def unpack(task_id: str, row: bytes, keys: Sequence[bytes]) -> list[Event]:
    """Without the key that sealed them, the events lack most of their hashes. The last one's is always there.

    A row that cannot be decoded reads as one event without content, which folds as damage.
    """
    try:
        journal = _events(row)
    except (ValueError, msgspec.DecodeError, zlib.error, struct.error, DecodeError):
        return [Event(number=1)]
    chain.restore_hashes(task_id, journal, keys)
    return journal


def _events(row: bytes) -> list[Event]:
    form, seeds, remainders, deflated = _decode(row)
    inflater = zlib.decompressobj(_RAW_DEFLATE, _DICTIONARY)
    lines = inflater.decompress(deflated).split(b"\n")
    if form != _FORM or not inflater.eof:
        raise ValueError("This is not a whole packed journal.")
    journal, seed, bits = [], b"", 0
    for position, line in enumerate(lines, start=1):
        change, kind, payload = line.split(b" ", 2)
        seed, bits = seeds.get(position, seed), bits + int(change)
        event = Event.FromString(remainders.get(position, b""))
        event.number ^= position
        [event.at] = _DOUBLE.unpack(_BITS.pack(bits))
        if kind:
            event.kind, event.payload = kind.decode(), payload
        if event.payload:
            event.salt = event.salt[1:] if event.salt else chain.salt_of(seed, position)
            event.digest = event.digest[1:] if event.digest else chain.digest_of(event.salt, event.payload)
        journal.append(event)
    return journal


def _unless(value: bytes, computed: bytes) -> bytes:
    """Nothing if the value can be computed. Otherwise it gets a first byte, which tells an empty value from that."""
    return b"" if value == computed else b"=" + value
