"""Long-term memory as the store holds it. Every index is derived from these tables, which share one shard."""

import hashlib
import secrets
from collections.abc import Set
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from jitney_core.process import clock
from jitney_core.services.memory import WITNESSES, Hit, Kind, Remember, Remembered, Stored
from jitney_core.store import Table
from jitney_core.values import Json, canonical

SHARD = "memory"

INITIAL_CONFIDENCE = 0.7
_SOURCES_KEPT = 100
EXPERIENCE: tuple[Kind, ...] = ("plan", "lesson")

USER_SCOPE, CONVERSATION_SCOPE = "user:", "conversation:"
Owners = Set[str] | None
"""Values of `Record.owner`. None stands for all."""

HEAD = (Table(SHARD, "head"), "head")
"""The one `Head` row. Every write expects it unchanged, which puts the writes of all replicas in one order."""
RECORDS = Table(SHARD, "records")
"""A `Record` by id."""
FEED = Table(SHARD, "feed", ordered=True)
"""Each `Record` again, by the `feed_key` of its latest change, so a replica starts with one scan. Of a forgotten
memory, only the id is left."""
MEMBERS = Table(SHARD, "members", ordered=True)
"""Ids by `Record.member_key`. It finds a repeated text, and lists a tenant or a scope."""
CURRENT = Table(SHARD, "current")
"""The id that holds the current value of a key, by `Record.current_key`."""
CONVERSATIONS = Table(SHARD, "conversations", ordered=True)
"""A `History` by `conversation_key`."""
RECEIPTS = Table(SHARD, "receipts")
"""The reply to each recent write, by a digest of its call."""
RECEIPT_TIMES = Table(SHARD, "receipt-times", ordered=True)
"""The receipts by `time_key` of when they were written."""


def vector_table(embedder: str) -> Table:
    """Each `Vector.data`, as little-endian float16, by the `feed_key` of its row. Two embedders never share a table."""
    return Table(SHARD, f"vectors:{embedder}", ordered=True)


class Head(Struct, omit_defaults=True):
    origin: str = ""
    """Random, so that an index kept elsewhere can tell this store from an earlier one of the same name."""
    position: int = 0
    """Of the latest change in the feed."""
    embedders: list[str] = field(default_factory=list)
    """Every embedder that has a table of vectors, all of which forgetting must reach."""
    erasures: int = 0
    """Rises with each erasure, so that a write which was planned before it is planned again."""


class Contribution(Struct, omit_defaults=True, gc=False):
    """What one writer gave a shared memory, beside its text."""

    sources: list[str] = field(default_factory=list)
    metadata: dict[str, Json] = field(default_factory=dict)


class Record(Struct, omit_defaults=True, gc=False):
    id: str
    text: str
    at: datetime
    tenant: str = ""
    scope: str = ""
    key: str | None = None
    source: str = ""
    metadata: dict[str, Json] = field(default_factory=dict)
    kind: Kind = "fact"
    confidence: float = INITIAL_CONFIDENCE
    other_sources: list[str] = field(default_factory=list)
    dated: bool = False
    """Its writer gave `at`."""
    superseded_by: str | None = None
    """Set on history, which is kept but not recalled."""
    position: int = 0
    """Of its latest change in the feed."""
    row: int = 0
    """Its first position, which no other memory ever has. The indexes know it by this."""
    user: str = ""
    """Whose it is, in a scope where each user has memories of their own."""
    variant: str = ""
    """Tells it from an earlier memory that has the same text and other metadata."""
    witnesses: list[str] | None = None
    """See `Stored`. The first release did not keep them, so the names of one of its memories count as one source."""
    authors: dict[str, Contribution] = field(default_factory=dict)
    """Of a shared memory that a user has written, latest last, so that each can be erased. "" is all but users."""

    @classmethod
    def new(cls, tenant: str, request: Remember) -> "Record":
        return cls(
            id=secrets.token_hex(12),  # It outlives a forgotten memory in the feed, so it says nothing of the text.
            text=request.text,
            at=request.at or datetime.fromtimestamp(clock.now(), UTC),
            tenant=tenant,
            scope=request.scope,
            key=request.key,
            source=request.source,
            metadata=request.metadata,
            kind=request.kind or "fact",
            confidence=INITIAL_CONFIDENCE if request.confidence is None else request.confidence,
            other_sources=request.other_sources,
            dated=request.dated and request.at is not None,
            superseded_by=request.superseded_by,
            user=request.user,
            witnesses=request.witnesses and request.witnesses[:WITNESSES],
        )

    def stored(self) -> Stored:
        return Stored(
            **self._shown(),
            tenant=self.tenant,
            number=self.row,
            dated=self.dated,
            superseded_by=self.superseded_by,
            user=self.user,
            witnesses=self.witnesses,
        )

    def hit(self, why: dict[str, float]) -> Hit:
        return Hit(**self._shown(), score=sum(why.values()), why={name: part for name, part in why.items() if part})

    def _shown(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Remembered.__struct_fields__}

    def credit(self, *sources: str) -> None:
        known = dict.fromkeys([*self.other_sources, *sources])
        self.other_sources = [source for source in known if source not in ("", self.source)][-_SOURCES_KEPT:]

    def strike(self, user: str) -> None:
        """Take out the user's name, and the sources and metadata that nobody else gave."""
        theirs = self.authors.pop(user, Contribution())
        gone = {user, *set(theirs.sources).difference(*(it.sources for it in self.authors.values()))}
        kept = [source for source in self.sources if source not in gone]
        self.source, self.other_sources = next(iter(kept), ""), kept[1:]
        self.witnesses = self.witnesses and [source for source in self.witnesses if source not in gone]
        for other in self.authors.values():
            other.sources = [source for source in other.sources if source != user]
        if theirs.metadata:
            self.metadata = {name: value for it in self.authors.values() for name, value in it.metadata.items()}

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.source, *self.other_sources, *(self.witnesses or ())])))

    @property
    def first_hand(self) -> list[str]:
        return list(filter(None, [self.source] if self.witnesses is None else self.witnesses))

    @property
    def owner(self) -> str:
        """The scope of the user or the conversation that it belongs to, or "" if the tenant shares it."""
        return user_scope(self.user) if self.user else owner_of(self.scope)

    def is_within(self, tenant: str | None, owners: Owners) -> bool:
        return tenant in (None, self.tenant) and (owners is None or self.owner in owners)

    @property
    def member_key(self) -> str:
        # Most memories have neither. Their keys are in the store, and must stay as they are.
        apart = [self.user, self.variant] if self.user or self.variant else []
        return member_prefix(self.tenant, self.scope) + digest(self.key, " ".join(self.text.split()), *apart)

    @property
    def current_key(self) -> str:
        return digest(self.tenant, self.scope, self.key, *([self.user] if self.user else []))


class Reach(Struct, frozen=True):
    """The memories that a recall may find."""

    tenant: str
    scopes: list[str] | None
    """None stands for all."""
    owners: Owners


class Vector(Struct):
    embedder: str
    data: bytes
    """A vector for the text, and if it is long, one more for each of its passages."""


decode_record = msgspec.json.Decoder(Record).decode


def decode_head(row: bytes | None) -> Head:
    return msgspec.json.decode(row, type=Head) if row else Head()


def digest(*parts: Json) -> str:
    """A name of fixed length, so that no spelling of one tenant or scope can run on into another's."""
    return hashlib.blake2b(canonical(parts), digest_size=16).hexdigest()


def member_prefix(tenant: str, scope: str | None) -> str:
    return digest(tenant) if scope is None else digest(tenant) + digest(scope)


def user_scope(user: str) -> str:
    return USER_SCOPE + user


def conversation_scope(id: str) -> str:
    return CONVERSATION_SCOPE + id


def owner_of(scope: str) -> str:
    return scope if scope.startswith((USER_SCOPE, CONVERSATION_SCOPE)) else ""


def conversation_key(tenant: str, id: str, user: str | None = None) -> str:
    """The first conversation with this id, or with `user`, the one of a user who chose the same id later.

    Forgetting the tenant, or the conversation's scope, finds it as it finds their memories.
    """
    return member_prefix(tenant, conversation_scope(id)) + "." + ("" if user is None else digest(user))


def feed_key(position: int) -> str:
    return f"{position:016d}"
