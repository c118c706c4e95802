"""Running a call through the ledger: look it up, record the start, run the tool, record the outcome.

From the start on, the work belongs to the ledger and not to the caller. A caller that is cancelled interrupts the
tool, but whatever then happens is still recorded.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from jitney_core.bus import Bus
from jitney_core.errors import Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.services.tools import InDoubt, Raised
from jitney_core.settings import Settings
from jitney_core.store import Change, Store
from jitney_core.tasks.repository import TaskRepository
from jitney_tools.invocation.checked_call import Call
from jitney_tools.invocation.tool_run import Done, Outcome, Run, Unknown
from jitney_tools.ledger.claims import Claim
from jitney_tools.ledger.deduplication import Verdict, judge, judge_namesake
from jitney_tools.ledger.entries import DIRECT
from jitney_tools.ledger.lookup import Finder, Records
from jitney_tools.ledger.other_apps import Namesakes
from jitney_tools.ledger.recovery import Recovery
from jitney_tools.protection.instance_leases import Lease


class Ledger:
    def __init__(self, bus: Bus, store: Store, settings: Settings, namesakes: Namesakes) -> None:
        self._bus = bus
        self._store = store
        self._tasks = TaskRepository(store, bus.partitions)
        self._grace_seconds = settings.lease_seconds
        self.lease = Lease(store, settings.lease_seconds)
        self._finder = Finder(store, bus.partitions)
        self._namesakes = namesakes
        self._recovery = Recovery(self.lease.instance, bus, store, settings)
        self._upkeep: list[asyncio.Task[None]] = []
        self._flights: dict[asyncio.Task[Verdict | None], Run] = {}
        self._overdue: dict[asyncio.Task[None], Run] = {}

    async def __aenter__(self) -> Self:
        self._upkeep = [asyncio.create_task(self.lease.keep()), asyncio.create_task(self._recovery.run())]
        return self

    async def __aexit__(self, *_: object) -> None:
        """Give running tools a lease's length to end, and as long again to record the rest as in doubt."""
        try:
            for stop in (Run.interrupt, Run.abandon):
                for run in self._flights.values():
                    stop(run)
                if self._flights:
                    await asyncio.wait(self._flights, timeout=self._grace_seconds)
        finally:
            settled = not self._flights
            for run in [*self._flights.values(), *self._overdue.values()]:
                run.abandon()
            await stop_tasks(*self._upkeep, *self._flights, *self._overdue)
        if settled:  # Otherwise the lease is left to lapse, which sends another instance to finish the job.
            with suppress(Unreachable):
                await self.lease.beat()

    async def perform(self, run: Run, admit: Callable[[], Awaitable[Raised | None]]) -> Verdict:
        """The call's recorded outcome, for which the tool is run only if the ledger, and then `admit`, allow it.

        In that order, since a refusal says that nothing was done, which only the ledger knows.
        """
        admitted = False
        call = run.call
        while True:
            records = await self._finder.records_of(call)
            verdict = judge(call, records.own, records.shared)
            if not (verdict or records.shared) and (left := await self._namesakes.left_behind(call)):
                verdict = judge_namesake(call, *left)
            gap = None if isinstance(verdict, Done | Raised) else records.unaccounted_gap
            if verdict and not gap:
                return _in_the_light_of(records, verdict)
            if not (admitted or gap):
                if refusal := await admit():
                    return _in_the_light_of(records, refusal)
                admitted = True
            if (fence := await self._fence(call)) is None:
                return Raised(
                    f"Tool {call.contract.name!r} was not run: attempt {call.caller.attempt} of step "
                    f"{call.caller.step!r} has been cancelled or superseded.",
                    "revoked",
                    "fatal",
                )
            claim = Claim(call, records, self.lease.instance, self._bus, self._store)
            if gap:
                await claim.suspect(gap, fence)
                continue
            flight = asyncio.create_task(self._fly(run, claim, fence))
            self._flights[flight] = run
            flight.add_done_callback(self._flights.pop)
            try:
                if verdict := await asyncio.shield(flight):
                    return _in_the_light_of(records, verdict)
            except asyncio.CancelledError:
                run.interrupt()
                flight.add_done_callback(_end_unwatched)
                raise

    async def has_result(self, call: Call) -> bool:
        """Whether the call's chain of tasks has made it already. If so, `perform` will never run it."""
        own = (await self._finder.records_of(call)).own
        return own is not None and own.done is not None

    async def _fence(self, call: Call) -> Change | None:
        if not call.caller.task_id:
            return Change(DIRECT.shard)
        return await self._tasks.change_if_current(call.caller)

    async def _fly(self, run: Run, claim: Claim, fence: Change) -> Verdict | None:
        """None if another run or a fence got there first."""
        async with self.lease.held():
            if not await claim.take(fence):
                return None
            outcome = await run.outcome()
            if not isinstance(outcome, Unknown):
                await _record(claim, outcome)
                return outcome
            doubt = (await claim.lose(outcome.reason)).doubt
        if doubt is None:
            return replace(outcome.as_failure(run.call), may_have_acted=True)
        overdue = asyncio.create_task(_record_late(claim, run))
        self._overdue[overdue] = run
        overdue.add_done_callback(self._overdue.pop)
        return InDoubt(doubt)


def _in_the_light_of(records: Records, verdict: Verdict) -> Verdict:
    """An error speaks for one run. An earlier one whose outcome is unknown may still have taken effect."""
    return replace(verdict, may_have_acted=True) if isinstance(verdict, Raised) and records.own else verdict


def _end_unwatched(flight: asyncio.Task[Verdict | None]) -> None:
    """With its caller gone, an outage has nobody to tell. Any other error is left for the loop to report."""
    with suppress(Unreachable, asyncio.CancelledError):
        flight.result()


async def _record(claim: Claim, outcome: Outcome) -> None:
    if isinstance(outcome, Done):
        await claim.finish(outcome)
    elif isinstance(outcome, Raised):
        await claim.undo()


async def _record_late(claim: Claim, run: Run) -> None:
    """A write that overran may yet end. Then even a person's word to run it again gets its result instead."""
    await _record(claim, await run.ending())
