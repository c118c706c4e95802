"""Getting one tool to answer a call: past its breaker and its limits, through the ledger, and again if need be."""

import asyncio
import random
from dataclasses import dataclass
from functools import partial

from jitney_core.crew.degradation import Level
from jitney_core.process.upkeep import backoff
from jitney_core.services.tools import InDoubt, Raised
from jitney_core.settings import Settings
from jitney_core.tasks.calls import SHED
from jitney_tools.handling.shutdown import Writes
from jitney_tools.invocation.checked_call import Call
from jitney_tools.invocation.tool_run import Done, Interceptor, Run, Unknown
from jitney_tools.ledger.ledger import Ledger
from jitney_tools.protection.breakers import Breakers
from jitney_tools.protection.latency import Latencies
from jitney_tools.protection.limiter import Leave, Limits

_LONGEST_WAIT_SECONDS = 60


@dataclass
class Effort:
    """What came of asking one tool."""

    outcome: Done | Raised | InDoubt
    runs: list[Run]
    """Those in which the tool ran."""


@dataclass
class Tries:
    ledger: Ledger
    breakers: Breakers
    limits: Limits
    latencies: Latencies
    writes: Writes
    settings: Settings
    interceptors: list[Interceptor]

    async def make(self, call: Call, performer: Call) -> Effort:
        contract = performer.contract
        pauses = backoff(self.settings.backoff_seconds, _LONGEST_WAIT_SECONDS)
        runs: list[Run] = []
        while True:
            run = Run(call, performer, self.settings.tools.timeout_seconds, self.interceptors)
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
            await self.breakers.record(contract, failed=_is_transient(last))
        return Effort(outcome, runs)

    async def _try(self, run: Run, *, is_first: bool) -> Done | Raised | InDoubt:
        turns: list[Leave] = []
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
            for leave in turns:
                run.after_ending(leave)

    async def _admit(self, run: Run, turns: list[Leave], is_first: bool) -> Raised | None:
        call = run.performer
        if Level.LOAD in call.caller.degraded and not call.contract.essential:
            return Raised(f"Tool {call.contract.name!r} is not essential, and is off under load.", SHED, "recoverable")
        if is_first and (refusal := await self.breakers.refusal(call.contract)):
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
