"""Dead letters as a client shows them, with what became of each one that was sent again."""

import msgspec
from msgspec.structs import replace

from jitney.client.transport import DeadLetter, Resending
from jitney_core import wire
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import InputError, JitneyError, shorten
from jitney_core.tasks.repository import TaskRepository, dead_letter_id
from jitney_core.values import Json
from jitney_core.wire.formats import message_or_nothing

_CLOCK_SKEW_SECONDS = 5


class _ResendNote(msgspec.Struct):
    resent: Resending
    partition: int
    offset: int
    """The record went to this partition, at this offset or a later one."""


class DeadLetterLookup:
    def __init__(self, bus: Bus, tasks: TaskRepository) -> None:
        self._bus = bus
        self._stored = tasks.dead_letters

    async def page(self, limit: int, after: str | None) -> list[DeadLetter]:
        return await self._described(await self._stored.page(limit, None if after is None else await self.find(after)))

    async def get(self, id: str) -> DeadLetter:
        return (await self._described([await self.find(id)]))[0]

    async def find(self, id: str) -> wire.DeadLetter:
        if letter := await self._stored.find(id):
            return letter
        raise JitneyError(f"There is no dead letter {shorten(id, 80)!r}. It may have expired.")

    async def original(self, stored: wire.DeadLetter) -> Outgoing:
        """From the bus while it is there, since a dead letter has no headers and only the start of a long value."""
        letter = _public(stored)
        lane = Lane(Topic(letter.topic), letter.partition)
        if letter.offset in (await self._bus.extents([lane]))[lane]:
            for record in await read_once(self._bus, {lane: range(letter.offset, letter.offset + 1)}):
                if (record.value or b"").startswith(letter.value or b""):  # The topic may have been made anew.
                    return Outgoing(lane, record.key, record.value, record.headers)
        if letter.cut:
            raise JitneyError(f"Dead letter {letter.id} holds only the start of its record, which has left the bus.")
        return Outgoing(lane, letter.key, letter.value)

    async def note_resending(self, letter: wire.DeadLetter, resent: Resending, lane: Lane, offset: int) -> None:
        """`offset` is where the lane ended before the record was published on it."""
        await self._stored.save_note(letter, msgspec.json.encode(_ResendNote(resent, lane.partition, offset)))

    async def _described(self, stored: list[wire.DeadLetter]) -> list[DeadLetter]:
        return [
            replace(letter, resent=await self._outcome(letter, msgspec.json.decode(note, type=_ResendNote)))
            if note
            else letter
            for letter, note in zip(map(_public, stored), await self._stored.notes(stored), strict=True)
        ]

    async def _outcome(self, letter: DeadLetter, note: _ResendNote) -> Resending:
        """Look among the dead letters that came soonest after the resending for one that holds the same record."""
        resent = note.resent
        for later in map(_public, await self._stored.first_since(note.partition, resent.at - _CLOCK_SKEW_SECONDS)):
            is_same = later.key == resent.task_id.encode() if resent.task_id else later.value == letter.value
            if is_same and later.topic == letter.topic and later.offset >= note.offset:
                return replace(resent, refused_as=later.id)
        return resent


def message_in(record: Outgoing) -> wire.AgentMessage:
    message = message_or_nothing(record.value)
    if not message.WhichOneof("content"):
        raise InputError("The record holds no message, so it cannot be given a task id. Mend its producer.")
    return message


def _public(letter: wire.DeadLetter) -> DeadLetter:
    return DeadLetter(
        id=dead_letter_id(letter),
        at=letter.at,
        topic=letter.origin.topic,
        partition=letter.origin.partition,
        offset=letter.origin.offset,
        code=letter.code,
        reason=letter.reason,
        key=letter.key if letter.HasField("key") else None,
        value=letter.value if letter.HasField("value") else None,
        cut=letter.cut,
        message=_decoded(letter.value),
    )


def _decoded(value: bytes) -> dict[str, Json] | None:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message_or_nothing(value), preserving_proto_field_name=True) or None
