"""The hash chain.

A link covers a salted digest of its event's payload, and the redacted form if there is one. So a journal still verifies
with its secret payloads and their salts withheld, and nobody can test a guess against the digest. With a key, a link
is an HMAC, which only those who hold the key can make.
"""

import hmac
import os
import struct
from collections.abc import Iterable, Sequence
from hashlib import sha256

from jitney_core.wire import Event

UNKEYED = (b"",)

_pack_position = struct.Struct(">Id").pack


def new_salt() -> bytes:
    return os.urandom(16)


def seal(
    task_id: str,
    previous_hash: bytes,
    number: int,
    at: float,
    kind: str,
    payload: bytes,
    salt: bytes,
    *,
    redacted: bytes = b"",
    key: bytes = b"",
) -> Event:
    digest = sha256(salt + payload).digest()
    link = sign(_linked(task_id, previous_hash, number, at, kind, digest, redacted), key)
    return Event(
        number=number, at=at, kind=kind, payload=payload, salt=salt, digest=digest, hash=link, redacted=redacted
    )


def sign(content: bytes, key: bytes) -> bytes:
    return hmac.digest(key, content, "sha256") if key else sha256(content).digest()


def withhold_secrets(event: Event) -> None:
    """Turn an event as the store keeps it into what anyone may see."""
    if event.redacted:
        event.payload = event.salt = b""
    del event.secrets[:]


def public_payload(event: Event) -> bytes:
    return event.redacted or event.payload


def first_fault(task_id: str, events: Iterable[Event], keys: Sequence[bytes] = UNKEYED) -> str | None:
    """What is wrong with a journal read from its start, or None if it is whole as far as it goes."""
    previous_hash = b""
    for number, event in enumerate(events, start=1):
        if fault := fault_of(task_id, previous_hash, number, event, keys):
            return fault
        previous_hash = event.hash
    return None


def fault_of(task_id: str, previous_hash: bytes, number: int, event: Event, keys: Sequence[bytes]) -> str | None:
    """Why this event cannot be the one with that number. Any of the keys may have sealed it."""
    if event.number != number:
        return f"Event {number} is missing or out of place: event {event.number} stands there."
    if event.payload and sha256(event.salt + event.payload).digest() != event.digest:
        return f"The payload of event {number} has been changed."
    content = _linked(task_id, previous_hash, number, event.at, event.kind, event.digest, event.redacted)
    if any(sign(content, key) == event.hash for key in keys):
        return None
    if sign(content, b"") == event.hash:
        return f"Event {number} was sealed without a key, so anyone could have written it."
    return f"Event {number} has been changed, does not follow from the one before it, or was sealed with another key."


def _linked(
    task_id: str, previous_hash: bytes, number: int, at: float, kind: str, digest: bytes, redacted: bytes
) -> bytes:
    content = previous_hash + _pack_position(number, at) + digest + f"{kind}\0{task_id}".encode()
    return content + b"\0" + sha256(redacted).digest() if redacted else content
