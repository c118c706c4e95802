"""Who owns a partition, and how far they have read. Every commit replaces this row, and expects the one before."""

import msgspec
from msgspec import Struct, field

from jitney_core.bus import Lane, Outgoing, Topic

OWNER = "owner"
OUTBOX = "outbox"
"""The messages of the latest commit, until they are known to have been published."""


class StandingSignal(Struct):
    """A bulk signal, kept for the matching tasks that were published before it and are still unread."""

    message: bytes
    received_at: float
    needed_at: float = 0.0
    """The last time that some such task may have been unread."""
    matched: int = 0


class LostSignals(Struct):
    """Records on `control` that no supervisor read. They may have been meant for any task submitted by then."""

    found_at: float
    task_ends: list[int]
    """For each partition of `tasks`, the next offset to be written at that time."""


class Ownership(Struct, omit_defaults=True):
    partitions: int
    owner: str = ""
    epoch: int = 0
    """Rises with each new owner."""
    serial: int = 0
    """Rises with each commit, so a store that has been rolled back shows it."""
    offsets: dict[str, int] = field(default_factory=dict)
    """For each topic, the next offset to read."""
    published_at: dict[str, float] = field(default_factory=dict)
    """For each topic, the time on the last record read. A topic that was made anew has another at that offset."""
    lost_before: int = 0
    """Tasks before this offset may have run in a history that the store has lost."""
    lost_at: float = 0.0
    """When the latest loss was found. It tells that loss from any other."""
    loss_pending: bool = False
    """The open tasks have yet to be told of that loss."""
    lost_marks: dict[str, int] = field(default_factory=dict)
    """The bus's copy of the offsets when a loss was last accepted. Until they are renewed, they show no new loss."""
    lost_signals: LostSignals | None = None
    expired: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each topic, the range of offsets that left the bus unread and has yet to get its dead letter."""
    copies: int = 0
    """What `Store.copies` gave the last owner."""
    key_places: int = 0
    """The number of the last place that was reserved in the line of any key."""
    standing: list[StandingSignal] = field(default_factory=list)
    earlier_tasks: list[int] = field(default_factory=list)
    """If the crew has moved to another bus: how many offsets of each partition of `tasks` it had read before."""

    def task_offset(self, partition: int, offset: int) -> int:
        """An offset of `tasks` as a journal has it. Journals cannot be rewritten, so theirs count on across buses."""
        return offset + (self.earlier_tasks[partition] if 0 <= partition < len(self.earlier_tasks) else 0)


decode_ownership = msgspec.json.Decoder(Ownership).decode
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[tuple[Topic, int, bytes | None, bytes | None]]).decode


def pack_outbox(records: list[Outgoing]) -> bytes:
    return _pack([(*it.lane, it.key, it.value) for it in records])


def unsent(outbox: bytes) -> list[Outgoing]:
    return [Outgoing(Lane(topic, partition), key, value) for topic, partition, key, value in _unpack(outbox)]
