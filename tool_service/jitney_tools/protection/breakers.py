"""Whether a tool is in service: its circuit breaker, and the switch that an operator sets by hand.

    closed → open       `breaker` calls in a row have failed
    open → half open    `breaker_seconds` have passed; the next call is let through, and the wait starts again
    any → closed        a call has succeeded

Each tenant has a breaker of its own for each tool, since its account or its data may be what is broken. One more opens
for all tenants when the calls of several have failed, with no success between them.

A call reads a copy that is a moment old, so a read goes on working while the store is down.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypeVar

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.countdowns import Countdowns
from jitney_core.services.tools import Position, Raised
from jitney_core.store import Store, Table, rows
from jitney_tools.contracts.contract import Contract

log = structlog.get_logger()

SWITCHED_OFF = "switched_off"
SWITCHED_TO_FALLBACK = "switched_to_fallback"

CIRCUITS = Table("tools", "circuits")
_FRESH_SECONDS = 0.25
_STORE_WAIT_SECONDS = 0.5
_TENANTS_REMEMBERED = 200

T = TypeVar("T")


class Streak(Struct, omit_defaults=True, frozen=True):
    """Calls that have failed in a row."""

    failures: int = 0
    open_until: float = 0.0

    @property
    def state(self) -> Literal["closed", "open", "half_open"]:
        """For reports. Whether a call is let through does not rest on the wall clock alone."""
        if not self.open_until:
            return "closed"
        return "open" if clock.now() < self.open_until else "half_open"


class Circuit(Streak, omit_defaults=True, frozen=True):
    """Its own streak is that of all tenants together."""

    switch: Position = "on"
    tenants: dict[str, Streak] = {}
    failing: dict[str, int] = {}
    """How many of the failures since anybody's last success were each tenant's."""

    @property
    def breaker(self) -> Literal["closed", "open", "half_open"]:
        """For reports: open if it is open for anybody."""
        states = {
            self.state,
            *(it.state for name, it in self.tenants.items() if it.state == "open" or name in self.failing),
        }
        return "open" if "open" in states else "half_open" if "half_open" in states else "closed"

    def streak_for(self, tenant: str) -> Streak:
        """A tenant whose own breaker has opened goes by that one, so it cannot use up the others' trial calls."""
        own = self.tenants.get(tenant)
        return own if own and own.open_until else self

    def after_success(self, tenant: str) -> "Circuit":
        """If the breaker was open for all, the outage explains every tenant's failures, and it is over."""
        others = {} if self.open_until else {name: it for name, it in self.tenants.items() if name != tenant}
        return Circuit(switch=self.switch, tenants=others)

    def after_failure(self, tenant: str, limit: int, open_until: float) -> "Circuit":
        failures = self.tenants.get(tenant, Streak()).failures + 1
        tenants = _with(self.tenants, tenant, Streak(failures, open_until if failures >= limit else 0))
        failing = _with(self.failing, tenant, self.failing.get(tenant, 0) + 1)
        # No tenant counts for more than half, so a broken tenant and one stray failure are not taken for an outage.
        is_outage = len(failing) > 1 and sum(min(count, (limit + 1) // 2) for count in failing.values()) >= limit
        shared_until = self.open_until or (open_until if is_outage else 0)
        return Circuit(self.failures + 1, shared_until, self.switch, tenants, failing)

    def after_trial_call(self, tenant: str, open_until: float) -> "Circuit":
        streak = self.streak_for(tenant)
        if streak is self:
            return replace(self, open_until=open_until)
        return replace(self, tenants=self.tenants | {tenant: replace(streak, open_until=open_until)})


def _with(by_tenant: dict[str, T], tenant: str, value: T) -> dict[str, T]:
    """The row stays small: the tenants that failed longest ago are forgotten."""
    others = [entry for entry in by_tenant.items() if entry[0] != tenant]
    return dict([*others[1 - _TENANTS_REMEMBERED :], (tenant, value)])


_HEALTHY = Circuit()


class Breakers:
    def __init__(self, store: Store, open_seconds: float) -> None:
        self._store = store
        self._open_seconds = open_seconds
        self._countdowns = Countdowns(open_seconds, open_seconds)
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

    async def refusal(self, contract: Contract, tenant: str) -> Raised | None:
        """Why the tool may not be called now, if it may not."""
        name = contract.name
        if refusal := await self.switched(contract):
            return refusal
        streak = self._circuits.get(contract.key, _HEALTHY).streak_for(tenant)
        if not contract.breaker or not streak.open_until:
            return None
        if self._is_half_open(streak) and await self._take_probe(contract.key, tenant):
            return None
        return Raised(
            f"Tool {name!r} was not called: its last {streak.failures} calls failed, so its breaker is open.",
            "circuit_open",
            "transient",
        )

    async def record(self, contract: Contract, tenant: str, *, failed: bool) -> None:
        def count(circuit: Circuit) -> Circuit:
            if failed:
                return circuit.after_failure(tenant, contract.breaker, self._countdowns.start(self._open_seconds))
            return circuit.after_success(tenant)

        known = self._circuits.get(contract.key, _HEALTHY)
        if contract.breaker and (failed or known.failures or tenant in known.tenants):
            with suppress(Unreachable):
                before, after = await self._update(contract.key, count)
                if after.open_until and not before.open_until:
                    log.warning("A tool's breaker has opened for all tenants.", tool=contract.name)
                elif (streak := after.streak_for(tenant)).open_until and not before.streak_for(tenant).open_until:
                    log.warning(
                        "A tool's breaker has opened.", tool=contract.name, tenant=tenant, failures=streak.failures
                    )

    async def switch(self, key: str, position: Position) -> None:
        await self._update(key, lambda _: Circuit(switch=position))

    async def read(self) -> dict[str, Circuit]:
        """Every circuit that is not healthy, by its tool's key."""
        [found] = await self._store.rows([CIRCUITS])
        self._circuits = {key: msgspec.json.decode(row, type=Circuit) for key, row in found.items()}
        streaks = (streak for circuit in self._circuits.values() for streak in (circuit, *circuit.tenants.values()))
        self._countdowns.see(streak.open_until for streak in streaks if streak.open_until)
        return self._circuits

    async def close(self) -> None:
        if self._reading:
            await stop_tasks(self._reading)

    def _is_half_open(self, streak: Streak) -> bool:
        return bool(streak.open_until) and self._countdowns.seconds_until(streak.open_until) <= 0

    async def _take_probe(self, key: str, tenant: str) -> bool:
        def take(circuit: Circuit) -> Circuit:
            if not self._is_half_open(circuit.streak_for(tenant)):
                return circuit
            return circuit.after_trial_call(tenant, self._countdowns.start(self._open_seconds))

        try:
            before, after = await self._update(key, take)
        except Unreachable:
            return True
        return after != before or not after.streak_for(tenant).open_until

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
