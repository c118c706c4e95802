"""The stages of every call, whatever its tool's source: check, permit, try, recover, reply."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from jitney_core import values
from jitney_core.errors import InputError, ServiceError, Unreachable
from jitney_core.process import clock
from jitney_core.services.operations import Caller
from jitney_core.services.tools import InDoubt, NeedsPermit, Raised, Returned, ToolCall, ToolReply
from jitney_core.tasks.calls import Undo
from jitney_core.values import Json
from jitney_core.values.redaction import redact
from jitney_core.values.secrets import passwords_in
from jitney_tools.contracts.tool import Tool
from jitney_tools.handling.retrying import CallResult, RetryingCaller
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done
from jitney_tools.protection.breakers import SWITCHED_OFF
from jitney_tools.registry.catalogue import ToolCatalogue
from jitney_tools.results.escalations import Escalations
from jitney_tools.results.pages import Pages
from jitney_tools.results.stale import StaleResults
from jitney_tools.results.withheld import placeholder_result

_MOST_REPAIRS_NOTED = 20
_NEEDS_REVIEW = "needs_review"
_NOT_CALLED: dict[str, Json] = {"not_called": True}
_SUBMIT_AS_A_STEP = "Only a task can wait for a person, so submit the call as a step."


@dataclass
class Pipeline:
    catalogue: ToolCatalogue
    retrying: RetryingCaller
    stale: StaleResults
    pages: Pages
    escalations: Escalations

    async def answer(self, caller: Caller, request: ToolCall, tool: Tool) -> ToolReply:
        try:
            call = CheckedCall.checked(caller, request, tool)
        except InputError as error:
            return _with_recovery(Raised(str(error), "invalid_arguments", "fatal", dict(_NOT_CALLED)), tool)
        if refusal := call.refusal():
            return _with_recovery(replace(refusal, details=refusal.details | _NOT_CALLED), tool)
        contract = call.contract
        details: dict[str, Json] = {"repairs": call.repairs[:_MOST_REPAIRS_NOTED]} if call.repairs else {}
        if caller.shadow and (contract.effect != "read" or call.approval()):
            return Returned(placeholder_result(contract), contract.effect, details=details | {"withheld": True})
        held = missing_permission(call, has_permit=request.permit is not None)
        if isinstance(held, NeedsPermit) and contract.undo:
            by = self.catalogue.tools.get(contract.undo, tool)  # Its source may have yet to list it.
            held.undo = Undo(self.catalogue.manifest.app, contract.name, contract.undo, by.contract.queue)
        # Nobody is asked to allow a call that an earlier task of its chain of retries has made.
        if held and not (caller.earlier_tasks and await self.retrying.ledger.has_result(call)):
            return held

        escalates = contract.escalate and caller.task_id and not caller.shadow
        # A step that runs again repeats a call under its key. A model might reword it, and get a new key.
        asks_if_unsure = contract.effect == "idempotent" and request.page_characters > 0 and caller.task_id
        if (escalates or asks_if_unsure) and (question := await self.escalations.asked(call)):
            return InDoubt(question)
        outcome = await self._settle(call, details)
        if isinstance(outcome, Raised):
            if is_unsure := contract.effect == "idempotent" and outcome.may_have_acted:
                outcome = replace(outcome, message=f"{outcome.message} It may or may not have taken effect.")
                if not caller.task_id:  # To a client, `Raised` would say that nothing was done.
                    raise ServiceError(outcome.message, code="in_doubt")
            outcome = _with_recovery(outcome, tool)
            outcome.details |= details
            is_for_a_person = (escalates and outcome.kind == "fatal") or (asks_if_unsure and is_unsure)
            if is_for_a_person and outcome.code not in ("revoked", "cancelled"):
                return InDoubt(await self.escalations.ask(call, outcome))
        if not isinstance(outcome, Done):
            return outcome
        if request.page_characters:  # The result is for a language model.
            passwords = frozenset(passwords_in(outcome.value, contract.output))
            outcome = replace(outcome, value=redact(outcome.value, passwords))
        if outcome.concern and not caller.shadow:
            if not caller.task_id:
                return _withheld(call, outcome.concern)
            return Returned(outcome.value, contract.effect, call.review(outcome.value, outcome.concern), details)
        page_size = request.page_characters
        if page_size and (large := await self.pages.store(caller, outcome.value, page_size)):
            return Returned(values.to_json(large), contract.effect, details=details | {"paged": True})
        return Returned(outcome.value, contract.effect, details=details)

    async def _settle(self, call: CheckedCall, details: dict[str, Json]) -> Done | Raised | InDoubt:
        """The tool's answer, or else a fallback's, or else an old one. `details` is told which."""
        result = await self.retrying.make(call, call)
        if len(result.runs) > 1:
            details["tries"] = len(result.runs)
        failure = result.outcome
        if isinstance(failure, Raised) and not result.runs:
            details |= _NOT_CALLED
        if isinstance(failure, Done) and failure.reused is not None:
            details["reused"] = failure.reused
        if isinstance(failure, Done) and not failure.concern:
            self.stale.keep(call, failure.value)
        if not isinstance(failure, Raised) or not _may_recover(call, result):
            return failure
        for fallback in self._fallbacks(call):
            result = await self.retrying.make(call, fallback)
            is_off = isinstance(result.outcome, Raised) and result.outcome.code == SWITCHED_OFF
            if not (is_off or _may_recover(call, result)):
                details["fallback"] = {"tool": fallback.contract.name, "because": failure.code}
                return result.outcome
        return await self._old_result(call, failure, details) or failure

    def _fallbacks(self, call: CheckedCall) -> Iterator[CheckedCall]:
        """The chain of fallbacks, without those whose own contract would stop this call."""
        request = ToolCall(call.id, "", call.arguments, call.permit)
        seen = {call.contract.name}
        name = call.contract.fallback
        while name and name not in seen and (tool := self.catalogue.tools.get(name)):
            seen.add(name)
            name = tool.contract.fallback
            with suppress(InputError):
                fallback = CheckedCall.checked(call.caller, request, tool)
                is_approved = not fallback.approval() or (call.approval() and call.permit.approved)
                if is_approved and not (call.contract.objection_to(tool.contract) or fallback.refusal()):
                    yield fallback

    async def _old_result(self, call: CheckedCall, failure: Raised, details: dict[str, Json]) -> Done | None:
        with suppress(Unreachable):
            if kept := await self.stale.find(call):
                details["stale"] = {"age_seconds": round(clock.now() - kept.at), "because": failure.code}
                return Done(kept.value, call.concern(kept.value))
        return None


def _with_recovery(error: Raised, tool: Tool) -> Raised:
    recovery = tool.contract.errors.get(error.code)
    return replace(error, message=f"{error.message} {recovery}") if recovery else error


def _may_recover(call: CheckedCall, result: CallResult) -> bool:
    outcome = result.outcome
    if not isinstance(outcome, Raised) or outcome.kind == "fatal" or outcome.code == SWITCHED_OFF:
        return False
    # A write that may have acted comes this far only once a person has said to run it again.
    return call.contract.effect != "idempotent" or not outcome.may_have_acted


def _withheld(call: CheckedCall, concern: str) -> Raised:
    """For a client's own call, whose result a person should see first."""
    if call.contract.effect == "read":
        return Raised(f"The result of {call} is withheld. {concern} {_SUBMIT_AS_A_STEP}", _NEEDS_REVIEW, "fatal")
    # `Raised` would say that nothing was done.
    raise ServiceError(f"{call} took effect, and its result is withheld. {concern}", code=_NEEDS_REVIEW)


def missing_permission(call: CheckedCall, *, has_permit: bool) -> NeedsPermit | Raised | None:
    approval = call.approval()
    if not call.caller.task_id:
        if approval:
            return Raised(f"{approval.text} {_SUBMIT_AS_A_STEP}", "needs_approval", "fatal")
        review = call.contract.review
        is_decided = isinstance(review, bool) or "result" not in review.names
        if is_decided and (concern := call.concern(None)):
            return Raised(f"{call} was not run. {concern} {_SUBMIT_AS_A_STEP}", _NEEDS_REVIEW, "fatal")
        return None
    allowed = call.permit.approved if approval else has_permit or call.contract.effect == "read"
    return None if allowed else NeedsPermit(call.contract.effect, approval, corroborate=call.corroborate())
