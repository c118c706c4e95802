"""Proof that a role can work: it has lately read its own inbox, and reached its store if it needs one.

A process that is cut off in one direction still runs, and may still send heartbeats. So its heartbeat, its share of the
partitions, its health file and `/readyz` all follow from this proof.

The time without proof is counted in rounds of the event loop's timer, and not read from a clock. A process that was
frozen, or whose loop was blocked, has therefore missed one round when it goes on, and does not give up its work.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any, TypeVar

import structlog

from jitney_core.crew.mailbox import Mailbox
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import Chore, repeat
from jitney_core.store import Store

T = TypeVar("T")

BEATS_PER_LEASE = 5

_NO_INBOX = "The bus does not answer: this process cannot read what is sent to it."
_NO_STORE = "The store does not answer, or takes no commits."

_log = structlog.get_logger()


class Health:
    def __init__(self, role: str, lease_seconds: float, store: Store | None = None) -> None:
        self.fault = ""
        """Why the role cannot work, from when a proof has been missing for a lease until it is given again."""
        self.observers: list[Callable[[], None]] = []
        """Called when `fault` changes."""
        self.role = role
        self._interval_seconds = lease_seconds / BEATS_PER_LEASE
        self._store = store
        self._changed = asyncio.Event()
        self._rounds_without = dict.fromkeys([_NO_INBOX, _NO_STORE] if store else [_NO_INBOX], 0)

    async def watch(self, mailbox: Mailbox | None = None) -> None:
        """Gather proof until cancelled. A role without a mailbox must call `note_read` by itself."""
        probes: list[Chore] = []
        if mailbox:
            mailbox.on_read = self.note_read
            probes.append(mailbox.send_echo)
        if self._store:
            probes.append(partial(self._reach, self._store))
        # Each has its own loop, because a probe may hang for as long as its server is away.
        every = partial(repeat, self._interval_seconds, after_seconds=self._interval_seconds)
        await asyncio.gather(every(self._count_round), *map(every, probes))

    def note_read(self) -> None:
        self._prove(_NO_INBOX)

    async def recovered(self) -> None:
        await self._until(working=True)

    async def unless_cut_off(self, work: Coroutine[Any, Any, T]) -> T | None:
        """The result of the work, or None if the role is cut off first, which cancels the work."""
        running, cut_off = asyncio.create_task(work), asyncio.create_task(self._until(working=False))
        try:
            await asyncio.wait([running, cut_off], return_when=asyncio.FIRST_COMPLETED)
            return running.result() if running.done() else None
        finally:
            await stop_tasks(running, cut_off)

    async def _until(self, *, working: bool) -> None:
        while bool(self.fault) == working:
            await self._changed.wait()

    async def _reach(self, store: Store) -> None:
        await store.probe()
        self._prove(_NO_STORE)

    def _prove(self, fault: str) -> None:
        self._rounds_without[fault] = 0
        if self.fault:
            self._judge()

    async def _count_round(self) -> None:
        for fault in self._rounds_without:
            self._rounds_without[fault] += 1
        self._judge()

    def _judge(self) -> None:
        fault = " ".join(fault for fault, rounds in self._rounds_without.items() if rounds >= BEATS_PER_LEASE)
        if fault == self.fault:
            return
        self.fault = fault
        if fault:
            _log.warning("cut off, and taking no work", role=self.role, reason=fault)
        else:
            _log.info("taking work again", role=self.role)
        self._changed.set()
        self._changed.clear()
        for observe in self.observers:
            observe()


def fault_of(roles: Iterable[Health]) -> str:
    """Why a process with these roles cannot do all of its work, or "" if it can."""
    return next((role.fault for role in roles if role.fault), "")
