"""Publishing: all the calls that are waiting share one transaction."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence

import structlog

from jitney_core.bus.contract import Lane, Outgoing
from jitney_core.bus.layout import CLOSED
from jitney_core.bus.sqlite.log import Log
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import settle, stop_tasks
from jitney_core.sqlite import Transactions

_RETRY_SECONDS = 0.5
_PATIENT_SECONDS = 0.002


class Writer:
    def __init__(self, log: Log, transactions: Transactions, on_written: Callable[[], None]) -> None:
        self._log = log
        self._transactions = transactions
        self._on_written = on_written
        self._calls: list[tuple[Sequence[Outgoing], asyncio.Future[None]]] = []
        self._wanted = asyncio.Event()
        self._patience: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._run())

    async def publish(self, records: Sequence[Outgoing], *, patient: bool = False) -> None:
        """A `patient` call waits a moment for another, so that one sync of the disk serves both."""
        if self._task.done():
            raise Unreachable(CLOSED)
        loop = asyncio.get_running_loop()
        written = loop.create_future()
        self._calls.append((tuple(records), written))
        if not patient:
            self._wanted.set()
        elif self._patience is None:
            self._patience = loop.call_later(_PATIENT_SECONDS, self._wanted.set)
        await written

    async def close(self) -> None:
        await stop_tasks(self._task)
        self._answer(len(self._calls), Unreachable(CLOSED))

    async def _run(self) -> None:
        failing = False
        while True:
            await self._wanted.wait()
            try:
                count = await self._transactions.run(self._append)
            except sqlite3.OperationalError as error:  # A full disk, say: an outage, to be waited out.
                if not failing:
                    structlog.get_logger().error("The bus cannot be written. Trying again.", reason=str(error))
                failing = True
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception as error:
                self._answer(len(self._calls), Unreachable(f"The bus cannot be written: {error}."))
            else:
                failing = False
                self._answer(count)
                self._on_written()

    def _append(self) -> int:
        lanes: dict[Lane, list[Outgoing]] = defaultdict(list)
        for records, _ in self._calls:
            for record in records:
                lanes[record.lane].append(record)
        self._log.append(lanes, clock.now())
        return len(self._calls)

    def _answer(self, count: int, error: Exception | None = None) -> None:
        for _, written in self._calls[:count]:
            settle(written, error)
        del self._calls[:count]
        if self._patience:
            self._patience.cancel()
            self._patience = None
        if not self._calls:
            self._wanted.clear()
