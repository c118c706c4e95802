"""Dead letters in the store. Each partition keeps its own, in order of time."""

import asyncio
import re

from jitney.client.transport import DeadLetter
from jitney_core import wire
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.errors import InputError, JitneyError, shorten
from jitney_core.journal.tables import partition_tables, split_time_key, time_key
from jitney_core.mail.mailbox import read_once
from jitney_core.store import Store
from jitney_core.wire.formats import message_or_nothing

_ID = re.compile(r"[a-z]+-([0-9]{1,4})-[0-9]+")
_ROWS_AT_ONCE = 100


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
        return [_letter(*row) for row in sorted((row for page in pages for row in page), reverse=True)[:limit]]

    async def find(self, id: str) -> DeadLetter:
        if (parts := _ID.fullmatch(id)) and int(parts[1]) < len(self._tables):
            table, cursor = self._tables[int(parts[1])], None
            while rows := await self._store.scan(table, after=cursor, limit=_ROWS_AT_ONCE, reverse=True):
                for cursor, row in rows:
                    if split_time_key(cursor)[1] == id:
                        return _letter(cursor, row)
        raise JitneyError(f"There is no dead letter {shorten(id, 80)!r}. It may have expired.")

    async def original(self, id: str) -> Outgoing:
        """From the bus while it is there, since a letter has no headers and only the start of a long value."""
        letter = await self.find(id)
        lane = Lane(Topic(letter.topic), letter.partition)
        if letter.offset in (await self._bus.extents([lane]))[lane]:
            for record in await read_once(self._bus, {lane: range(letter.offset, letter.offset + 1)}):
                if (record.value or b"").startswith(letter.value or b""):  # The topic may have been made anew.
                    return Outgoing(lane, record.key, record.value, record.headers)
        if letter.cut:
            raise JitneyError(f"Dead letter {id} holds only the start of its record, which has left the bus.")
        return Outgoing(lane, letter.key, letter.value)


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
    )
