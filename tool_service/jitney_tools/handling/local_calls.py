"""Calls to functions that a worker runs itself. The service checks them and keeps their ledger, as for its own tools.

Each run has a lease of its own, which the worker renews. So the death of a worker in the middle of a write looks to the
ledger like that of a tool service, and the write is put in doubt in the same way. No instance holds anything between
the requests of one run.
"""

import uuid
from dataclasses import dataclass

from msgspec.structs import replace

from jitney_core.bus import Bus
from jitney_core.errors import DefinitionError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import (
    InDoubt,
    LocalBeat,
    LocalCall,
    LocalEnding,
    LocalRun,
    Lost,
    Raised,
    Returned,
    ToolContext,
    ToolReply,
)
from jitney_core.store import Change, Store
from jitney_core.tasks.repository import TaskRepository
from jitney_core.values import Json
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.options import amend
from jitney_tools.contracts.tool import SchemaTool
from jitney_tools.handling.pipeline import missing_permission
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done, Unknown
from jitney_tools.ledger.claims import WriteClaim
from jitney_tools.ledger.entries import places_of
from jitney_tools.ledger.ledger import Ledger
from jitney_tools.ledger.write_records import WriteRecords
from jitney_tools.protection import instance_leases
from jitney_tools.results.withheld import placeholder_result


@dataclass
class _LocalTool(SchemaTool):
    contract: Contract

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        raise AssertionError("Only the worker has the function.")


@dataclass
class LocalCalls:
    ledger: Ledger
    bus: Bus
    store: Store
    lease_seconds: float

    async def begin(self, caller: Caller, request: LocalCall) -> ToolReply | LocalRun:
        try:
            call = _checked(caller, request)
        except DefinitionError as error:
            return Raised(str(error), "invalid_definition", "fatal")
        effect = call.contract.effect
        if caller.shadow and (effect != "read" or call.approval()):
            return Returned(placeholder_result(call.contract), effect, details={"withheld": True})
        held = missing_permission(call, has_permit=request.call.permit is not None)
        if held and not (caller.earlier_tasks and await self.ledger.has_result(call)):
            return held
        if effect == "read":
            return LocalRun()
        while True:
            records, fence = await self.ledger.clearance(call)
            if isinstance(fence, Done):
                return Returned(fence.value, effect, details={} if fence.reused is None else {"reused": fence.reused})
            if not isinstance(fence, Change):
                return fence
            # The id is drawn here, so that a request which is delivered twice cannot let the function run twice.
            [before] = records.rows.values()
            run = LocalRun(uuid.uuid4().hex, self.lease_seconds, before, records.gap)
            await self.renew(caller, LocalBeat(run, 0))
            if await self.ledger.start(call, self._claim(call, run), fence):
                return run
            await instance_leases.give_up(self.store, run.id)

    async def renew(self, caller: Caller, beat: LocalBeat) -> None:
        await instance_leases.renew(self.store, beat.run.id, beat.count, beat.run.lease_seconds)

    async def end(self, caller: Caller, ending: LocalEnding) -> ToolReply:
        call, run = _checked(caller, ending.call), ending.run
        claim = self._claim(call, run)
        reply: ToolReply
        match outcome := ending.outcome:
            case Returned():
                await claim.finish(Done(outcome.value))
                reply = outcome
            case Raised():
                await claim.undo()
                reply = replace(outcome, may_have_acted=(await self.ledger.lookup.records_of(call)).own is not None)
            case Lost():
                doubt = (await claim.lose(outcome.reason)).doubt
                failure = Unknown(outcome.reason, outcome.code).as_failure(call)
                reply = InDoubt(doubt) if doubt else replace(failure, may_have_acted=True)
        await instance_leases.give_up(self.store, run.id)
        return reply

    def _claim(self, call: CheckedCall, run: LocalRun) -> WriteClaim:
        place = places_of(call, TaskRepository(self.store, self.bus.partitions))[-1]
        records = WriteRecords(None, None, {place: run.before}, run.gap)
        return WriteClaim(call, records, run.id, self.bus, self.store, run=run.id)


def _checked(caller: Caller, request: LocalCall) -> CheckedCall:
    contract = amend(Contract(name=request.call.tool), request.options)
    return CheckedCall.checked(caller, request.call, _LocalTool(contract))
