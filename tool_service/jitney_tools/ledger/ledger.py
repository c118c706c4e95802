"""Runs a call through the ledger: look it up, record the start, run the tool, record the outcome.

Invariants:

- The start is durable before the tool runs, so a crash leaves a doubt and never an unrecorded write.
- The bus hears of the start too, and the tool runs only if the store has lost none of the starts before it.
- The commit that records the start also checks the task's fence, so a cancelled or superseded attempt starts nothing.
- A call with a recorded result never runs again. Every repeat gets that result.
- A write with an unknown outcome runs again only if a person approves that run's question. An idempotent call may run
  again unasked.
- An entry is undone only if the tool says that it did nothing.
- Once started, a run belongs to the ledger. A cancelled caller interrupts the tool, but the outcome is still recorded.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from jitney_core.bus import Bus
from jitney_core.crew.write_log import Notice
from jitney_core.errors import Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.services.tools import InDoubt, Raised
from jitney_core.settings import Settings
from jitney_core.store import Change, Store
from jitney_core.tasks.repository import TaskRepository
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done, RunOutcome, ToolRun, Unknown
from jitney_tools.ledger.claims import WriteClaim
from jitney_tools.ledger.deduplication import LedgerReply, judge, judge_other_app
from jitney_tools.ledger.entries import DIRECT
from jitney_tools.ledger.loss_guard import LossGuard
from jitney_tools.ledger.other_apps import OtherApps
from jitney_tools.ledger.recovery import Recovery
from jitney_tools.ledger.write_records import Lookup, WriteRecords
from jitney_tools.protection.instance_leases import Lease


class Ledger:
    def __init__(self, bus: Bus, store: Store, settings: Settings, other_apps: OtherApps) -> None:
        self._bus = bus
        self._store = store
        self._tasks = TaskRepository(store, bus.partitions)
        self._grace_seconds = settings.lease_seconds
        self.lease = Lease(store, settings.lease_seconds)
        self.lookup = Lookup(store, bus.partitions)
        self._other_apps = other_apps
        self._guard = LossGuard(bus, store, settings.lease_seconds)
        self._recovery = Recovery(self.lease.instance, bus, store, settings)
        self._upkeep: list[asyncio.Task[None]] = []
        self._running: dict[asyncio.Task[LedgerReply | None], ToolRun] = {}
        self._overdue: dict[asyncio.Task[None], ToolRun] = {}

    async def __aenter__(self) -> Self:
        self._upkeep = list(map(asyncio.create_task, (self.lease.keep(), self._recovery.run(), self._guard.watch())))
        return self

    async def __aexit__(self, *_: object) -> None:
        """Give running tools a lease's length to end, and as long again to record the rest as in doubt."""
        try:
            for stop in (ToolRun.interrupt, ToolRun.cancel):
                for run in self._running.values():
                    stop(run)
                if self._running:
                    await asyncio.wait(self._running, timeout=self._grace_seconds)
        finally:
            settled = not self._running
            for run in [*self._running.values(), *self._overdue.values()]:
                run.cancel()
            await stop_tasks(*self._upkeep, *self._running, *self._overdue)
        if settled:  # Otherwise the lease is left to lapse, which sends another instance to finish the job.
            with suppress(Unreachable):
                await self.lease.beat()

    async def perform(self, run: ToolRun, admit: Callable[[], Awaitable[Raised | None]]) -> LedgerReply:
        """The call's recorded outcome, for which the tool is run only if the ledger, and then `admit`, allow it.

        The ledger is asked first, because a refusal from `admit` says that nothing was done, which may be untrue.
        """
        admitted = False

        async def admit_once() -> Raised | None:
            nonlocal admitted
            was_admitted, admitted = admitted, True
            return None if was_admitted else await admit()

        while True:
            records, fence = await self.clearance(run.call, admit_once)
            if not isinstance(fence, Change):
                return fence
            task = asyncio.create_task(self._run_claimed(run, records, fence))
            self._running[task] = run
            task.add_done_callback(self._running.pop)
            try:
                if verdict := await asyncio.shield(task):
                    return with_earlier_doubt(records, verdict)
            except asyncio.CancelledError:
                run.interrupt()
                task.add_done_callback(_end_unwatched)
                raise

    async def clearance(
        self, call: CheckedCall, admit: Callable[[], Awaitable[Raised | None]] | None = None
    ) -> tuple[WriteRecords, Change | LedgerReply]:
        """The call's records, with the fence under which a run may start, or else the reply that takes its place."""
        while True:
            await self._guard.refuse_while_halted()
            records = await self.lookup.records_of(call)
            verdict = judge(call, records.own, records.shared)
            if not (verdict or records.shared) and (left := await self._other_apps.left_behind(call)):
                verdict = judge_other_app(call, *left)
            gap = None if isinstance(verdict, Done | Raised) else records.unaccounted_gap
            if verdict and not gap:
                return records, with_earlier_doubt(records, verdict)
            if admit and not gap and (refusal := await admit()):
                return records, with_earlier_doubt(records, refusal)
            if (fence := await self._fence(call)) is None:
                return records, Raised(
                    f"Tool {call.contract.name!r} was not run: attempt {call.caller.attempt} of step "
                    f"{call.caller.step!r} has been cancelled or superseded.",
                    "revoked",
                    "fatal",
                )
            if not gap:
                return records, fence
            await WriteClaim(call, records, self.lease.instance, self._bus, self._store).suspect(gap, fence)

    async def start(self, call: CheckedCall, claim: WriteClaim, fence: Change) -> bool:
        """Record a run's start. False if it may not run after all, as when an entry or the fence has changed."""
        notice = await claim.take(fence, self._guard.write_log)
        return notice is not None and await self._confirm(call, claim, notice)

    async def has_result(self, call: CheckedCall) -> bool:
        """Whether the call's chain of tasks has made it already. If so, `perform` will never run it."""
        own = (await self.lookup.records_of(call)).own
        return own is not None and own.done is not None

    async def _fence(self, call: CheckedCall) -> Change | None:
        if not call.caller.task_id:
            return Change(DIRECT.shard)
        return await self._tasks.change_if_current(call.caller)

    async def _confirm(self, call: CheckedCall, claim: WriteClaim, notice: Notice) -> bool:
        """If the tool may not run after all, the start is undone. A cancel may have come while the bus answered."""
        try:
            if await self._guard.confirm(notice) and await self._fence(call):
                return True
        except Unreachable:
            await claim.undo()
            raise
        await claim.undo()
        return False

    async def _run_claimed(self, run: ToolRun, records: WriteRecords, fence: Change) -> LedgerReply | None:
        """Record the start, run the tool and record its outcome. None if the entry or the fence changed meanwhile."""
        async with self.lease.held() as ticket:
            claim = WriteClaim(run.call, records, self.lease.instance, self._bus, self._store, ticket)
            if not await self.start(run.call, claim, fence):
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


def with_earlier_doubt(records: WriteRecords, verdict: LedgerReply) -> LedgerReply:
    """An error describes only the latest run. An earlier run with an unknown outcome may still have taken effect."""
    return replace(verdict, may_have_acted=True) if isinstance(verdict, Raised) and records.own else verdict


def _end_unwatched(task: asyncio.Task[LedgerReply | None]) -> None:
    """Drop an outage error, since the caller has gone. The event loop logs any other error."""
    with suppress(Unreachable, asyncio.CancelledError):
        task.result()


async def _record(claim: WriteClaim, outcome: RunOutcome) -> None:
    if isinstance(outcome, Done):
        await claim.finish(outcome)
    elif isinstance(outcome, Raised):
        await claim.undo()


async def _record_late(claim: WriteClaim, run: ToolRun) -> None:
    """A write that timed out may still end. Its result is then used, even if a person has approved running it again."""
    await _record(claim, await run.ending())
