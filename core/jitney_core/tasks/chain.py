"""The hash chain.

A link covers no content, only a salted digest of its event's payload, and one of the redacted form if there is one. So
a journal still verifies with its content and salts withheld or erased, and nobody can test a guess against a digest.
With a key, a link is an HMAC, which only those who hold the key can make.

Salts are computed from a random seed, so that a packed journal need not keep each. The seed never leaves the store, and
one salt tells nothing about another.
"""

import hmac
import os
import struct
from collections.abc import Iterable, Sequence
from hashlib import blake2b, sha256

from jitney_core.wire import Event

UNKEYED = (b"",)

_pack_position = struct.Struct(">Id").pack


def new_salt() -> bytes:
    return os.urandom(16)


def salt_of(seed: bytes, number: int) -> bytes:
    return blake2b(b"%d" % number, digest_size=16, key=seed).digest()


def digest_of(salt: bytes, content: bytes) -> bytes:
    return sha256(salt + content).digest()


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
    event = Event(number=number, at=at, kind=kind, payload=payload, salt=salt, digest=digest_of(salt, payload))
    if redacted:  # This salt is published, and the payload's is not.
        event.redacted, event.redacted_salt = redacted, salt_of(salt, 0)
    event.hash = sign(_linked(task_id, previous_hash, event), key)
    return event


def sign(content: bytes, key: bytes) -> bytes:
    return hmac.digest(key, content, "sha256") if key else sha256(content).digest()


def withhold_secrets(event: Event) -> None:
    """Turn an event as the store keeps it into what anyone may see."""
    if event.redacted:
        event.payload = event.salt = b""
    del event.secrets[:]


def erase(event: Event) -> None:
    """Leave only what its link covers."""
    event.redacted_digest = _redacted_digest(event)
    event.payload = event.salt = event.redacted = event.redacted_salt = b""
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
    if event.payload and digest_of(event.salt, event.payload) != event.digest:
        return f"The payload of event {number} has been changed."
    if not event.hash:
        return f"Event {number} or a later one has been changed, or they were sealed with another key."
    content = _linked(task_id, previous_hash, event)
    if any(sign(content, key) == event.hash for key in keys):
        return None
    if sign(content, b"") == event.hash:
        return f"Event {number} was sealed without a key, so anyone could have written it."
    return f"Event {number} has been changed, does not follow from the one before it, or was sealed with another key."


def sealing_keys(task_id: str, journal: Iterable[Event], keys: Sequence[bytes]) -> list[bytes | None]:
    """For each event, the key that gives its hash: one of these, the empty one, or None."""
    found, previous_hash = [], b""
    for event in journal:
        content, previous_hash = _linked(task_id, previous_hash, event), event.hash
        found.append(next((key for key in (*keys, b"") if sign(content, key) == previous_hash), None))
    return found


def restore_hashes(task_id: str, journal: Iterable[Event], keys: Sequence[bytes]) -> None:
    """Fill in each run of missing hashes, if one key leads through the run to the hash that follows it."""
    run, before_run = [], b""
    for event in journal:
        if not event.hash:
            run.append(event)
            continue
        for key in dict.fromkeys((*keys, b"")) if run else ():
            hashes = [before_run]
            for it in (*run, event):
                hashes.append(sign(_linked(task_id, hashes[-1], it), key))
            if hashes[-1] == event.hash:
                for it, hash in zip(run, hashes[1:-1], strict=True):
                    it.hash = hash
                break
        run, before_run = [], event.hash


def _linked(task_id: str, previous_hash: bytes, event: Event) -> bytes:
    position = _pack_position(event.number, event.at)
    content = previous_hash + position + event.digest + f"{event.kind}\0{task_id}".encode()
    return content + b"\0" + redacted if (redacted := _redacted_digest(event)) else content


def _redacted_digest(event: Event) -> bytes:
    return digest_of(event.redacted_salt, event.redacted) if event.redacted else event.redacted_digest
