"""The way of every call, whatever its tool's source: check, permit, try, try again, reply."""

import asyncio
import random

from jitney_core.errors import InputError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import InDoubt, NeedsPermit, Raised, Returned, ToolCall, ToolReply
from jitney_core.settings import Settings
from jitney_core.values import Json
from jitney_tools.calls import Call
from jitney_tools.ledger import Ledger
from jitney_tools.runs import Done, Run, Unknown
from jitney_tools.sources import Tool

_LONGEST_BACKOFF_SECONDS = 60
_MOST_REPAIRS_NOTED = 20


class Pipeline:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger = ledger
        self._settings = settings

    async def answer(self, caller: Caller, request: ToolCall, tool: Tool) -> ToolReply:
        try:
            call = Call.checked(caller, request, tool)
        except InputError as error:
            return Raised(str(error), "invalid_arguments", "fatal")
        if held := _held_back(call, has_permit=request.permit is not None):
            return held

        outcome, tries = await self._try_until_settled(call)
        details: dict[str, Json] = {"repairs": call.repairs[:_MOST_REPAIRS_NOTED]} if call.repairs else {}
        if tries > 1:
            details["tries"] = tries
        if isinstance(outcome, Done):
            review = call.review(outcome.value, outcome.concern) if outcome.concern else None
            return Returned(outcome.value, call.contract.effect, review, details)
        if isinstance(outcome, Raised):
            outcome.details |= details
        return outcome

    async def _try_until_settled(self, call: Call) -> tuple[Done | Raised | InDoubt, int]:
        backoff_seconds = self._settings.backoff_seconds
        tries = 1
        while True:
            outcome = await self._try(call)
            if not (isinstance(outcome, Raised) and outcome.kind == "transient") or tries > call.contract.retries:
                return outcome, tries
            await asyncio.sleep(backoff_seconds * random.uniform(0.5, 1))
            backoff_seconds = min(backoff_seconds * 2, _LONGEST_BACKOFF_SECONDS)
            tries += 1

    async def _try(self, call: Call) -> Done | Raised | InDoubt:
        run = Run(call, self._settings.tools.timeout_seconds)
        if call.contract.effect != "read":
            return await self._ledger.perform(run)  # Each try, so that none starts after a cancel.
        try:
            outcome = await run.outcome()
        except asyncio.CancelledError:
            run.interrupt()
            raise
        return outcome.as_failure(call) if isinstance(outcome, Unknown) else outcome


def _held_back(call: Call, *, has_permit: bool) -> NeedsPermit | Raised | None:
    approval = call.approval()
    if not call.caller.task_id:
        if approval is None:
            return None
        advice = "Only a task can wait for a person, so submit the call as a step."
        return Raised(f"{approval.text} {advice}", "needs_approval", "fatal")
    allowed = call.permit.approved if approval else has_permit or call.contract.effect == "read"
    return None if allowed else NeedsPermit(call.contract.effect, approval)
