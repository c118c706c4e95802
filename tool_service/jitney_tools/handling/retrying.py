"""Calls one tool past its breaker and its limits and through the ledger, and retries transient failures."""

import asyncio
import random
from dataclasses import dataclass
from functools import partial

from jitney_core.crew.degradation import Level
from jitney_core.process.upkeep import backoff
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.tools import InDoubt, Raised
from jitney_core.settings import Settings
from jitney_core.tasks.calls import SHED
from jitney_tools.handling.shutdown import WritesInFlight
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done, Interceptor, ToolRun, Unknown
from jitney_tools.ledger.ledger import Ledger
from jitney_tools.protection.breakers import Breakers
from jitney_tools.protection.latency import Latencies
from jitney_tools.protection.limiter import Limits, Release

_LONGEST_WAIT_SECONDS = 60


@dataclass
class CallResult:
    """What came of asking one tool."""

    outcome: Done | Raised | InDoubt
    runs: list[ToolRun]
    """The tries in which the tool really ran."""


@dataclass
class RetryingCaller:
    ledger: Ledger
    breakers: Breakers
    limits: Limits
    latencies: Latencies
    writes: WritesInFlight
    settings: Settings
    interceptors: list[Interceptor]
    files: StoredFiles

    async def make(self, call: CheckedCall, performer: CheckedCall) -> CallResult:
        contract = performer.contract
        pauses = backoff(self.settings.backoff_seconds, _LONGEST_WAIT_SECONDS)
        timeout_seconds = contract.timeout_seconds or self.settings.tools.timeout_seconds
        runs: list[ToolRun] = []
        while True:
            run = ToolRun(call, performer, timeout_seconds, self.interceptors, self.files.exchange(call.caller))
            outcome = await self._try(run, is_first=not runs)
            if run.seen is None:
                break
            runs.append(run)
            self.latencies.record(contract.key, run.seconds, failed=not isinstance(run.seen, Done))
            if not _is_transient(outcome) or len(runs) > contract.retries:
                break
            assert isinstance(outcome, Raised)
            asked_seconds = outcome.details.get("retry_after_seconds", 0)
            if asked_seconds > _LONGEST_WAIT_SECONDS:
                break
            await asyncio.sleep(asked_seconds + next(pauses) * random.uniform(0.5, 1))
        if runs:
            # Any other error is an answer, which shows that the tool is up.
            last = runs[-1].seen
            await self.breakers.record(contract, call.caller.tenant, failed=_is_transient(last))
        return CallResult(outcome, runs)

    async def _try(self, run: ToolRun, *, is_first: bool) -> Done | Raised | InDoubt:
        turns: list[Release] = []
        admit = partial(self._admit, run, turns, is_first)
        try:
            if run.call.contract.effect != "read":
                return await self.ledger.perform(run, admit)  # Each try, so that none starts after a cancel.
            outcome = await admit() or await run.outcome()
            return outcome.as_failure(run.performer) if isinstance(outcome, Unknown) else outcome
        except asyncio.CancelledError:
            run.interrupt()
            raise
        finally:
            for release in turns:
                run.after_ending(release)

    async def _admit(self, run: ToolRun, turns: list[Release], is_first: bool) -> Raised | None:
        call = run.performer
        if Level.LOAD in call.caller.degraded and not call.contract.essential:
            return Raised(f"Tool {call.contract.name!r} is not essential, and is off under load.", SHED, "recoverable")
        if is_first and (refusal := await self.breakers.refusal(call.contract, call.caller.tenant)):
            return refusal
        turn = await self.limits.enter(call.contract, call.caller.priority)
        if isinstance(turn, Raised):
            return turn
        turns.append(turn)
        # The switch is read last and for every try, since it may have been turned while the call waited.
        if refusal := await self.breakers.switched(call.contract):
            return refusal
        if run.call.contract.effect != "read":
            turns.append(self.writes.begin(run.timeout_seconds))
        return None


def _is_transient(outcome: object) -> bool:
    return isinstance(outcome, Raised | Unknown) and outcome.kind == "transient"
