"""Long-term memory as the store holds it. Every index is derived from these tables, which share one shard."""

import hashlib
from datetime import datetime

import msgspec
from msgspec import Struct, field

from jitney_core.store import Table
from jitney_core.values import Json, canonical

SHARD = "memory"

HEAD = (Table(SHARD, "head"), "head")
"""The one `Head` row. Every write expects it unchanged, which puts the writes of all replicas in one order."""
RECORDS = Table(SHARD, "records")
"""A `Record` by id."""
FEED = Table(SHARD, "feed", ordered=True)
"""The id of each memory, forgotten ones included, by the `feed_key` of its latest change."""
MEMBERS = Table(SHARD, "members", ordered=True)
"""Ids by `Record.member_key`. It finds a repeated text, and lists a tenant or a scope."""
CURRENT = Table(SHARD, "current")
"""The id that holds the current value of a key, by `Record.current_key`."""
RECEIPTS = Table(SHARD, "receipts")
"""The reply to each recent write, by a digest of its call."""
RECEIPT_TIMES = Table(SHARD, "receipt-times", ordered=True)
"""The receipts by `time_key` of when they were written."""


def vector_table(embedder: str) -> Table:
    """Little-endian float16 vectors by id. Each embedder has its own table, so two models' vectors never meet."""
    return Table(SHARD, f"vectors:{embedder}")


class Head(Struct, omit_defaults=True):
    position: int = 0
    """Of the latest change in the feed."""
    embedders: list[str] = field(default_factory=list)
    """Every embedder that has a table of vectors, all of which forgetting must reach."""


class Record(Struct, omit_defaults=True, gc=False):
    id: str
    text: str
    at: datetime
    tenant: str = ""
    scope: str = ""
    key: str | None = None
    source: str = ""
    metadata: dict[str, Json] = field(default_factory=dict)
    superseded_by: str | None = None
    """Set on history, which is kept but not recalled."""
    position: int = 0
    """Of its latest change in the feed. No other memory ever has it, so the indexes use it as a row number."""

    @property
    def member_key(self) -> str:
        return member_prefix(self.tenant, self.scope) + digest(self.key, " ".join(self.text.split()))

    @property
    def current_key(self) -> str:
        return digest(self.tenant, self.scope, self.key)


class Vector(Struct):
    embedder: str
    data: bytes


decode_record = msgspec.json.Decoder(Record).decode


def decode_head(row: bytes | None) -> Head:
    return msgspec.json.decode(row, type=Head) if row else Head()


def digest(*parts: Json) -> str:
    """A name of fixed length, so that no spelling of one tenant or scope can run on into another's."""
    return hashlib.blake2b(canonical(parts), digest_size=16).hexdigest()


def member_prefix(tenant: str, scope: str | None) -> str:
    return digest(tenant) if scope is None else digest(tenant) + digest(scope)


def feed_key(position: int) -> str:
    return f"{position:016d}"
