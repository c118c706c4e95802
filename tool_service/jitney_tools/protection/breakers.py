"""Whether a tool is in service: its circuit breaker, and the switch that an operator sets by hand.

    closed → open       `breaker` calls in a row have failed
    open → half open    `breaker_seconds` have passed; the next call is let through, and the wait starts again
    any → closed        a call has succeeded

A call reads a copy that is a moment old, so a read goes on working while the store is down.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.services.tools import Position, Raised
from jitney_core.store import Store, Table, rows
from jitney_tools.contracts.contract import Contract

log = structlog.get_logger()

SWITCHED_OFF = "switched_off"
SWITCHED_TO_FALLBACK = "switched_to_fallback"

CIRCUITS = Table("tools", "circuits")
_FRESH_SECONDS = 0.25
_STORE_WAIT_SECONDS = 0.5


class Circuit(Struct, omit_defaults=True, frozen=True):
    switch: Position = "on"
    failures: int = 0
    open_until: float = 0.0

    @property
    def breaker(self) -> Literal["closed", "open", "half_open"]:
        if not self.open_until:
            return "closed"
        return "open" if clock.now() < self.open_until else "half_open"


_HEALTHY = Circuit()


class Breakers:
    def __init__(self, store: Store, open_seconds: float) -> None:
        self._store = store
        self._open_seconds = open_seconds
        self._circuits: dict[str, Circuit] = {}
        self._reading: asyncio.Task[None] | None = None
        self._read_at = 0.0

    async def switched(self, contract: Contract) -> Raised | None:
        """The refusal, if an operator has taken the tool out of service."""
        await self._refresh()
        name = contract.name
        match self._circuits.get(contract.key, _HEALTHY).switch:
            case "off":
                return Raised(f"An operator has switched tool {name!r} off.", SWITCHED_OFF, "recoverable")
            case "fallback":
                message = f"An operator has switched tool {name!r} to its fallback."
                return Raised(message, SWITCHED_TO_FALLBACK, "recoverable")
        return None

    async def refusal(self, contract: Contract) -> Raised | None:
        """Why the tool may not be called now, if it may not."""
        name = contract.name
        if refusal := await self.switched(contract):
            return refusal
        circuit = self._circuits.get(contract.key, _HEALTHY)
        if not contract.breaker or circuit.breaker == "closed":
            return None
        if circuit.breaker == "half_open" and await self._take_probe(contract.key):
            return None
        return Raised(
            f"Tool {name!r} was not called: its last {circuit.failures} calls failed, so its breaker is open.",
            "circuit_open",
            "transient",
        )

    async def record(self, contract: Contract, *, failed: bool) -> None:
        def count(circuit: Circuit) -> Circuit:
            if not failed:
                return Circuit(circuit.switch)
            opens = circuit.failures + 1 >= contract.breaker
            return Circuit(circuit.switch, circuit.failures + 1, clock.now() + self._open_seconds if opens else 0)

        if contract.breaker and (failed or self._circuits.get(contract.key, _HEALTHY).failures):
            with suppress(Unreachable):
                before, after = await self._update(contract.key, count)
                if after.open_until and not before.open_until:
                    log.warning("A tool's breaker has opened.", tool=contract.name, failures=after.failures)

    async def switch(self, key: str, position: Position) -> None:
        await self._update(key, lambda _: Circuit(position))

    async def read(self) -> dict[str, Circuit]:
        """Every circuit that is not healthy, by its tool's key."""
        [found] = await self._store.rows([CIRCUITS])
        self._circuits = {key: msgspec.json.decode(row, type=Circuit) for key, row in found.items()}
        return self._circuits

    async def close(self) -> None:
        if self._reading:
            await stop_tasks(self._reading)

    async def _take_probe(self, key: str) -> bool:
        def take(circuit: Circuit) -> Circuit:
            is_due = circuit.breaker == "half_open"
            return replace(circuit, open_until=clock.now() + self._open_seconds) if is_due else circuit

        try:
            before, after = await self._update(key, take)
        except Unreachable:
            return True
        return after != before or after.breaker == "closed"

    async def _update(self, key: str, change: Callable[[Circuit], Circuit]) -> tuple[Circuit, Circuit]:
        before, self._circuits[key] = await rows.update(self._store, CIRCUITS, key, _HEALTHY, change)
        return before, self._circuits[key]

    async def _refresh(self) -> None:
        now = time.monotonic()
        if self._reading is None or (self._reading.done() and now - self._read_at > _FRESH_SECONDS):
            self._read_at = now
            self._reading = asyncio.create_task(self._read_if_reachable())
        if not self._reading.done() and (wait_seconds := self._read_at + _STORE_WAIT_SECONDS - now) > 0:
            await asyncio.wait([self._reading], timeout=wait_seconds)

    async def _read_if_reachable(self) -> None:
        with suppress(Unreachable):
            await self.read()
