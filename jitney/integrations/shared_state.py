"""The object that a framework hands to every tool of a run, as its `context` or `deps`.

A tool that is replayed does not run, so what it stored there for later tools is missing. The values are not recorded
and put back, since the object may be shared with other tasks, or hold credentials. Digests show what is missing.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum

from pydantic import BaseModel

Digests = dict[str, str]


def digests_of(shared: object) -> Digests:
    """One for each field. What is not data, such as a client, is known only by its type."""
    digests = {}
    for name, value in _fields_of(shared).items():
        with suppress(TypeError, ValueError, RuntimeError):  # It has odd keys or a cycle, or a thread is changing it.
            digests[str(name)] = hashlib.blake2b(json.dumps(value, default=_data).encode(), digest_size=8).hexdigest()
    return digests


def changes_since(before: Digests, shared: object) -> Digests:
    """The earlier digest of each field that has changed. It is empty for a field that was not there."""
    now = digests_of(shared)
    return {name: before.get(name, "") for name in before | now if before.get(name) != now.get(name)}


def missing(changes: Digests, shared: object) -> list[str]:
    """The fields that are as they were before these changes."""
    now = digests_of(shared)
    return [name for name, before in changes.items() if now.get(name, "") == before]


def _fields_of(shared: object) -> dict[object, object]:
    if isinstance(shared, Mapping):
        return dict(shared)
    if dataclasses.is_dataclass(shared):
        return {field.name: getattr(shared, field.name, None) for field in dataclasses.fields(shared)}
    return {"items": shared} if isinstance(shared, list | set) else dict(getattr(shared, "__dict__", {}))


def _data(value: object) -> object:
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return _fields_of(value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    is_scalar = type(value).__module__ in ("datetime", "decimal", "uuid") or isinstance(value, bytes | Enum)
    return str(value) if is_scalar else type(value).__name__
