"""Dead letters in the store. Each partition keeps its own, in order of time."""

import asyncio
import re

import msgspec
from msgspec.structs import replace

from jitney.client.transport import DeadLetter, Resending
from jitney_core import wire
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import InputError, JitneyError, shorten
from jitney_core.process import clock
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.tables import partition_tables, split_time_key, time_key
from jitney_core.values import Json
from jitney_core.wire.formats import message_or_nothing

_ID = re.compile(r"[a-z]+-([0-9]{1,4})-[0-9]+")
_ROWS_AT_ONCE = 100
_CLOCK_SKEW_SECONDS = 5


class _Sending(msgspec.Struct):
    resent: Resending
    partition: int
    offset: int
    """The record went to this partition, at this offset or a later one."""


class StoredLetters:
    def __init__(self, bus: Bus, store: Store) -> None:
        self._bus = bus
        self._store = store
        self._tables = [partition_tables(partition).dead_letters for partition in range(bus.partitions)]

    async def page(self, limit: int, after: str | None) -> list[DeadLetter]:
        cursor = None if after is None else time_key((await self.find(after)).at, after)
        pages = await asyncio.gather(
            *(self._store.scan(table, after=cursor, limit=limit, reverse=True) for table in self._tables)
        )
        return await self._letters(sorted((row for page in pages for row in page), reverse=True)[:limit])

    async def find(self, id: str) -> DeadLetter:
        if (parts := _ID.fullmatch(id)) and int(parts[1]) < len(self._tables):
            table, cursor = self._tables[int(parts[1])], None
            while rows := await self._store.scan(table, after=cursor, limit=_ROWS_AT_ONCE, reverse=True):
                for cursor, row in rows:
                    if split_time_key(cursor)[1] == id:
                        return (await self._letters([(cursor, row)]))[0]
        raise JitneyError(f"There is no dead letter {shorten(id, 80)!r}. It may have expired.")

    async def original(self, letter: DeadLetter) -> Outgoing:
        """From the bus while it is there, since a letter has no headers and only the start of a long value."""
        lane = Lane(Topic(letter.topic), letter.partition)
        if letter.offset in (await self._bus.extents([lane]))[lane]:
            for record in await read_once(self._bus, {lane: range(letter.offset, letter.offset + 1)}):
                if (record.value or b"").startswith(letter.value or b""):  # The topic may have been made anew.
                    return Outgoing(lane, record.key, record.value, record.headers)
        if letter.cut:
            raise JitneyError(f"Dead letter {letter.id} holds only the start of its record, which has left the bus.")
        return Outgoing(lane, letter.key, letter.value)

    async def note_resending(self, letter: DeadLetter, by: str, task_id: str | None, lane: Lane, offset: int) -> None:
        """`offset` is where the lane ended before the record was published on it."""
        tables, key = partition_tables(letter.partition), time_key(letter.at, letter.id)
        sending = _Sending(Resending(clock.now(), by, task_id), lane.partition, offset)
        [row] = await self._store.get([(tables.dead_letters, key)])
        if row:  # A note that outlived its letter would never expire.
            change = Change(tables.shard).expect(tables.dead_letters, key, row)
            await self._store.commit(change.put(tables.resendings, key, msgspec.json.encode(sending)))

    async def _letters(self, rows: list[tuple[str, bytes]]) -> list[DeadLetter]:
        letters = [_letter(*row) for row in rows]
        keys = [(partition_tables(it.partition).resendings, time_key(it.at, it.id)) for it in letters]
        notes = await self._store.get(keys) if keys else []
        return [
            replace(letter, resent=await self._outcome(letter, msgspec.json.decode(note, type=_Sending)))
            if note
            else letter
            for letter, note in zip(letters, notes, strict=True)
        ]

    async def _outcome(self, letter: DeadLetter, sending: _Sending) -> Resending:
        """Look among the letters that came soonest after the sending for one that holds the same record."""
        resent = sending.resent
        since = time_key(resent.at - _CLOCK_SKEW_SECONDS, "")
        for row in await self._store.scan(self._tables[sending.partition], after=since, limit=_ROWS_AT_ONCE):
            later = _letter(*row)
            is_same = later.key == resent.task_id.encode() if resent.task_id else later.value == letter.value
            if is_same and later.topic == letter.topic and later.offset >= sending.offset:
                return replace(resent, refused_as=later.id)
        return resent


def message_in(record: Outgoing) -> wire.AgentMessage:
    message = message_or_nothing(record.value)
    if not message.WhichOneof("content"):
        raise InputError("The record holds no message, so it cannot be given a task id. Mend its producer.")
    return message


def _letter(key: str, row: bytes) -> DeadLetter:
    letter = wire.DeadLetter.FromString(row)
    return DeadLetter(
        id=split_time_key(key)[1],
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
