"""Asking the supervisor whether a call may go ahead."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from jitney_core.services.operations import decoder_of
from jitney_core.tasks.calls import GateRequest, Ruling
from jitney_workers.reports import Reports

REMINDER_SECONDS = 3.0


class Gate:
    def __init__(self, reports: Reports) -> None:
        self._reports = reports
        self.request_ids = map(str, itertools.count(1))
        self._waiting: dict[str, asyncio.Future[bytes]] = {}

    async def ruling(self, request: GateRequest) -> Ruling:
        with self.expecting(request.id) as answer:
            record = await self._reports.send(gate_request=msgspec.json.encode(request))
            while not answer.done():
                await asyncio.wait([answer], timeout=REMINDER_SECONDS)
                if not answer.done():
                    await self._reports.repeat(record)
        return decode_ruling(answer.result())

    @contextmanager
    def expecting(self, request_id: str) -> Iterator[asyncio.Future[bytes]]:
        self._waiting[request_id] = answer = asyncio.get_running_loop().create_future()
        try:
            yield answer
        finally:
            del self._waiting[request_id]

    def answer(self, request_id: str, ruling: bytes) -> None:
        if (waiting := self._waiting.get(request_id)) and not waiting.done():
            waiting.set_result(ruling)


def decode_ruling(data: bytes) -> Ruling:
    ruling: Ruling = decoder_of(Ruling).decode(data)
    return ruling
