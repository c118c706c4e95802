"""The operations of the memory service. A request checks itself, so its sender and the service apply the same rules."""

import math
import reprlib
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from jitney_core import limits, values
from jitney_core.errors import InputError
from jitney_core.services.operations import Operation
from jitney_core.values import Json

TEXT_CHARACTERS = 100_000
SOURCE_CHARACTERS = 2_000
METADATA_BYTES = 64 * 1024
HITS = 1_000


class Remember(Struct, omit_defaults=True):
    text: str
    tenant: str | None = None
    """In every request, None stands for the caller's own."""
    scope: str = ""
    key: str | None = None
    source: str = ""
    at: datetime | None = None
    """None stands for the moment that the service stores it."""
    metadata: dict[str, Json] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_words("text", self.text)
        _check_text("scope", self.scope)
        _check_text("source", self.source, SOURCE_CHARACTERS)
        _check_names(tenant=self.tenant, key=self.key)
        _check_mapping("metadata", self.metadata)


class Recall(Struct, omit_defaults=True):
    query: str
    tenant: str | None = None
    scope: str | None = None
    """None searches every scope of the tenant."""
    where: dict[str, Json] = field(default_factory=dict)
    k: int = 10

    def __post_init__(self) -> None:
        _check_words("query", self.query)
        _check_names(tenant=self.tenant, scope=self.scope)
        _check_mapping("where", self.where)
        if type(self.k) is not int or not 1 <= self.k <= HITS:
            raise InputError(f"k is {reprlib.repr(self.k)}. Give a whole number from 1 to {HITS:,}.")
        for name, wanted in self.where.items():
            if any(isinstance(choice, dict | list) for choice in (wanted if isinstance(wanted, list) else [wanted])):
                raise InputError(
                    f"where[{name!r}] is {reprlib.repr(wanted)}. Give text, a number, a bool, None, or a list of those."
                )


class Hit(Struct, frozen=True):
    """A memory that was recalled."""

    id: str
    text: str
    scope: str
    key: str | None
    source: str
    at: datetime
    """In UTC."""
    metadata: dict[str, Json]
    score: float
    why: dict[str, float]
    """What each signal added to the score."""


class Recalled(Struct, omit_defaults=True):
    hits: list[Hit]
    degraded: bool = False


class Forget(Struct, omit_defaults=True):
    id: str | None = None
    tenant: str | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        _check_names(id=self.id, tenant=self.tenant, scope=self.scope)
        if self.id is None and self.tenant is None and self.scope is None:
            raise InputError("Nothing was named to forget. Give an id, a scope or a tenant.")


class ReadWorking(Struct, omit_defaults=True):
    key: str | None = None
    """None reads every key."""

    def __post_init__(self) -> None:
        _check_names(key=self.key)


class UpdateWorking(Struct, omit_defaults=True):
    action: Literal["set", "delete", "add", "append", "setdefault"]
    key: str
    value: Json = None

    def __post_init__(self) -> None:
        _check_text("key", self.key)
        if self.action == "add" and not is_number(self.value):
            raise InputError(f"{reprlib.repr(self.value)} cannot be added to {self.key!r}. Give a finite number.")


REMEMBER: Operation[Remember, str] = Operation("memory", "remember", Remember, str)
RECALL: Operation[Recall, Recalled] = Operation("memory", "recall", Recall, Recalled)
FORGET: Operation[Forget, int] = Operation("memory", "forget", Forget, int)
READ_WORKING: Operation[ReadWorking, dict[str, Json]] = Operation(
    "memory", "working.read", ReadWorking, dict[str, Json]
)
UPDATE_WORKING: Operation[UpdateWorking, Json] = Operation("memory", "working.update", UpdateWorking, Json)


def is_number(value: Json) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _check_text(name: str, value: object, limit: int = limits.NAME_CHARACTERS) -> None:
    if not isinstance(value, str):
        raise InputError(f"The {name} is {reprlib.repr(value)}. Give a string.")
    if len(value) > limit:
        raise InputError(f"The {name} has {len(value):,} characters, and the limit is {limit:,}. Shorten or split it.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"The {name} holds {value[error.start]!r} at {error.start}, which is not a character. Check its encoding."
        ) from None


def _check_words(name: str, value: str) -> None:
    _check_text(name, value, TEXT_CHARACTERS)
    if not value.strip():
        raise InputError(f"The {name} is {reprlib.repr(value)}, which is blank. Give some words.")


def _check_names(**optional: str | None) -> None:
    for name, value in optional.items():
        if value is not None:
            _check_text(name, value)


def _check_mapping(name: str, value: object) -> None:
    if not isinstance(value, dict):
        raise InputError(f"`{name}` is {reprlib.repr(value)}. Give a dict.")
    if (size := len(values.encode(value))) > METADATA_BYTES:
        raise InputError(f"`{name}` is {size:,} bytes of JSON, and the limit is {METADATA_BYTES:,}. Leave some out.")
