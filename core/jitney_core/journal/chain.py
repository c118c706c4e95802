"""The hash chain. It covers a salted digest of each payload, so it still verifies with payloads withheld."""

import os
import struct
from collections.abc import Iterable
from hashlib import sha256

from jitney_core.wire import Event

_pack_position = struct.Struct(">Id").pack


def seal(task_id: str, previous_hash: bytes, number: int, at: float, kind: str, payload: bytes) -> Event:
    salt = os.urandom(16)
    digest = sha256(salt + payload).digest()
    link = _link(task_id, previous_hash, number, at, kind, digest)
    return Event(number=number, at=at, kind=kind, payload=payload, salt=salt, digest=digest, hash=link)


def first_fault(task_id: str, events: Iterable[Event]) -> str | None:
    """What is wrong with a journal read from its start, or None if it is whole as far as it goes."""
    previous_hash = b""
    for number, event in enumerate(events, start=1):
        if event.number != number:
            return f"Event {number} is missing or out of place: event {event.number} stands there."
        if event.payload and sha256(event.salt + event.payload).digest() != event.digest:
            return f"The payload of event {number} has been changed."
        if _link(task_id, previous_hash, number, event.at, event.kind, event.digest) != event.hash:
            return f"Event {number} does not follow from the one before it."
        previous_hash = event.hash
    return None


def _link(task_id: str, previous_hash: bytes, number: int, at: float, kind: str, digest: bytes) -> bytes:
    return sha256(previous_hash + _pack_position(number, at) + digest + f"{kind}\0{task_id}".encode()).digest()
