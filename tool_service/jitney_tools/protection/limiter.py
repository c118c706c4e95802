"""Where calls wait, by priority, for their tool's rate and concurrency limits. Each tool has its own queue."""

import asyncio
import bisect
import copy
from collections.abc import Callable
from contextlib import suppress

from jitney_core.crew.call_waits import waiting
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import settle, stop_tasks, wait_for_event
from jitney_core.services.tools import Raised
from jitney_core.store import Store
from jitney_core.tasks.waits import ForLimit
from jitney_tools.contracts.contract import Contract
from jitney_tools.protection.breakers import Breakers
from jitney_tools.protection.concurrency import Rank, SharedSemaphore
from jitney_tools.protection.instance_leases import Lease
from jitney_tools.protection.rates import RateLimiter

_POLL_SECONDS = 0.02
_OUTAGE_PAUSE_SECONDS = 0.2

Release = Callable[[], None]


class Limits:
    def __init__(self, store: Store, lease: Lease, breakers: Breakers, max_waiting: int) -> None:
        self._store = store
        self._breakers = breakers
        self._lease = lease
        self._max_waiting = max_waiting
        self._queues: dict[str, _WaitQueue] = {}

    async def enter(self, contract: Contract, priority: int) -> Release | Raised:
        """Wait for a turn, and return what to call when the tool has ended."""
        if not (contract.rate or contract.concurrency):
            return lambda: None
        if (queue := self._queues.get(contract.name)) is None:
            queue = self._queues[contract.name] = _WaitQueue(contract, self._store, self._lease, self._breakers)
        queue.contract = contract
        limits = " or ".join(name for name in ("rate", "concurrency") if getattr(contract, name))
        with waiting(ForLimit(f"{limits} limit", f"tool {contract.name!r}")):
            return await queue.wait(priority, self._max_waiting) or queue.release

    async def close(self) -> None:
        await stop_tasks(*(queue.dispatcher for queue in self._queues.values() if queue.dispatcher))


class _WaitQueue:
    def __init__(self, contract: Contract, store: Store, lease: Lease, breakers: Breakers) -> None:
        self.contract = contract
        self.dispatcher: asyncio.Task[None] | None = None
        self._lease = lease
        self._breakers = breakers
        self._rate_limiter = RateLimiter(store, contract.key)
        self._semaphore = SharedSemaphore(store, contract.key, lease.instance)
        self._waiting: list[tuple[Rank, asyncio.Future[Raised | None]]] = []
        self._running = 0
        self._changed = asyncio.Event()

    async def wait(self, priority: int, max_waiting: int) -> Raised | None:
        """None when the call's turn has come. A refusal if it ranks last in a full queue, or the switch is off."""
        turn: asyncio.Future[Raised | None] = asyncio.get_running_loop().create_future()
        entry = ((-priority, clock.now()), turn)
        bisect.insort(self._waiting, entry, key=lambda entry: entry[0])
        if len(self._waiting) > max_waiting:
            message = (
                f"Tool {self.contract.name!r} was not called: {max_waiting:,} calls of this priority or higher are "
                "already waiting for its limits."
            )
            settle(self._waiting.pop()[1], Raised(message, "overloaded", "transient"))
        self._changed.set()
        if self.dispatcher is None or self.dispatcher.done():
            self.dispatcher = asyncio.create_task(self._dispatch())
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                with suppress(ValueError):
                    self._waiting.remove(entry)
                self._changed.set()
            elif turn.result() is None:
                self.release()
            raise

    def release(self) -> None:
        self._running -= 1
        self._changed.set()

    async def _dispatch(self) -> None:
        while self._waiting or self._running or self._changed.is_set():
            self._changed.clear()
            if self._waiting and (refusal := await self._breakers.switched(self.contract)):
                self._refuse_waiting(refusal)
            try:
                async with self._lease.held():
                    await self._admit_waiting()
            except Unreachable:  # While the limit cannot be checked, no call starts.
                self._changed.set()
                await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

    async def _admit_waiting(self) -> None:
        rate, limit = self.contract.rate, self.contract.concurrency
        room = len(self._waiting)
        if limit:
            room = await self._semaphore.claim(limit, self._running, [rank for rank, _ in self._waiting[:limit]])
        if not room:
            if self._waiting or self._running:
                await wait_for_event(self._changed, _POLL_SECONDS if self._waiting else None)
        elif rate:
            async for _ in self._rate_limiter.take(rate, room):
                self._start_next()
        else:
            for _ in range(room):
                self._start_next()

    def _refuse_waiting(self, refusal: Raised) -> None:
        refused, self._waiting = self._waiting, []
        for _, turn in refused:
            settle(turn, copy.deepcopy(refusal))  # Each call adds its own details.

    def _start_next(self) -> None:
        while self._waiting:
            _, turn = self._waiting.pop(0)
            if not turn.done():
                self._running += 1
                turn.set_result(None)
                return
