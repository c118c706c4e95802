"""Whose a message is, wherever it is kept whole: on the bus, in a dead letter or in a parcel."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from jitney_core.bus import Bus, Lane, Topic
from jitney_core.crew.erasures import Subject
from jitney_core.crew.mailbox import read_once
from jitney_core.errors import ServiceError
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.services.operations import Caller
from jitney_core.tasks.repository import TaskRepository, dead_letter_id
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage, DeadLetter
from jitney_core.wire.formats import message_or_nothing

_LETTERS_AT_ONCE = 100


class _KeyMessage(msgspec.Struct):
    task_id: str


@dataclass
class Attribution:
    subject: Subject
    task_ids: Collection[str]
    letters: Collection[str]
    """The ids of the dead letters that are already known to be theirs."""
    _bus: Bus
    _chunks: StoredChunks

    def has_message(self, message: AgentMessage) -> bool:
        if message.HasField("task_request"):  # Somebody else's request may have tried to use one of their ids.
            sender = Request.remains_of(message.task_request)
            is_retry = message.task_id in self.task_ids and (sender.tenant, sender.user) == (self.subject.tenant, "")
            return is_retry or self.subject.covers(sender.tenant, sender.user)
        if message.HasField("dead_letter"):
            return dead_letter_id(message.dead_letter) in self.letters or self.has_value(message.dead_letter.value)
        if message.report.key_message and not message.task_id:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(message.report.key_message, type=_KeyMessage).task_id in self.task_ids
        return message.task_id in self.task_ids

    def has_value(self, value: bytes) -> bool:
        """JSON that is no envelope, as when a field is misspelt, may still say whose it is."""
        if (message := message_or_nothing(value)).WhichOneof("content"):
            return self.has_message(message)
        return self.subject.covers(_field_in(value, "tenant"), _field_in(value, "user"))

    async def dead_letters(self, tasks: TaskRepository) -> tuple[list[DeadLetter], int]:
        """Those that are theirs, and how many others say nothing of whose they are."""
        theirs, unreadable, last = [], 0, None
        while page := await tasks.dead_letters.page(_LETTERS_AT_ONCE, last):
            for last in page:
                value = await self._whole_value(last)
                if dead_letter_id(last) in self.letters or self.has_value(value):
                    theirs.append(last)
                elif value and not (message_or_nothing(value).WhichOneof("content") or _field_in(value, "tenant")):
                    unreadable += 1
        return theirs, unreadable

    async def large_values(self, letters: list[DeadLetter]) -> list[str]:
        """Those that no journal accounts for: of these letters, of clients' own calls, and those that came late."""
        blobs = [blob for it in letters if (blob := message_or_nothing(it.value).parcel.blob)]
        for task_id in self.task_ids:
            blobs += await self._chunks.of_task(task_id)
        in_first_format = [blob async for blob, _ in self._chunks.of_unknown_task()]
        for blob in [*await self._chunks.of_task(""), *in_first_format]:
            message = message_or_nothing(await self._read(blob))
            # A reply does not say whom it is for. Should somebody still wait for it, they ask again.
            if message.HasField("service_reply") or self._is_their_call(message):
                blobs.append(blob)
        return blobs

    def _is_their_call(self, message: AgentMessage) -> bool:
        if not message.HasField("service_request"):
            return False
        caller, body = msgspec.json.decode(message.service_request.caller, type=Caller), message.service_request.body
        scope = _field_in(body, "scope")
        user = caller.user or (scope.removeprefix("user:") if scope.startswith("user:") else "")
        return self.subject.covers(caller.tenant or _field_in(body, "tenant"), user)

    async def _whole_value(self, letter: DeadLetter) -> bytes:
        """A long request names its sender after its text, in the part that the letter has cut off."""
        value, origin = letter.value, letter.origin
        lane = Lane(Topic(origin.topic), origin.partition)
        if letter.cut and origin.offset in (await self._bus.extents([lane]))[lane]:
            for record in await read_once(self._bus, {lane: range(origin.offset, origin.offset + 1)}):
                if record.value and record.value.startswith(value):
                    value = record.value
        blob = message_or_nothing(value).parcel.blob
        return (await self._read(blob) if blob else b"") or value

    async def _read(self, blob: str) -> bytes:
        try:
            return await Blobs(self._chunks).get(blob)
        except ServiceError:
            return b""


def _field_in(text: bytes, name: str) -> str:
    """The first string under this name, at any depth, in JSON that need not be valid."""
    if found := re.search(rb'"(?:jitney\.)?%s"\s*:\s*("(?:[^"\\]|\\.){0,2000}")' % name.encode(), text):
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(found[1], type=str)
    return ""
