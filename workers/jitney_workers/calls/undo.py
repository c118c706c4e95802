"""What an undo step does: learn from the ledger what became of a write, call its undo, and release its `once`.

Each part bears repeating. The ledger gives the same account every time, and the undo is an ordinary recorded call.
"""

from jitney_core.errors import Fail, ToolError
from jitney_core.services.tools import PREPARE_UNDO, RELEASE, NothingToUndo, Permit, Raised, ToolCall
from jitney_core.tasks.calls import Checkpoint, UndoOrder, UndoOutcome
from jitney_core.tasks.reviews import Answer, Gap, Question
from jitney_workers.calls.questions import record_answer
from jitney_workers.calls.recorder import PendingCall, Recorder, exception_for
from jitney_workers.calls.tools import settle_tool


async def undo_call(calls: Recorder, tool: str, order: UndoOrder) -> UndoOutcome:
    gap = Gap("", "The ledger may have lost its record.") if order.may_be_unrecorded else None
    write = ToolCall(order.call_id, tool, order.arguments, Permit(gap=gap))
    if not order.by_hand:
        undo = await calls.attempt.request(PREPARE_UNDO, write, tool=tool)
        if isinstance(undo, Raised):
            raise ToolError(undo.message, code=undo.code, kind=undo.kind)
        if isinstance(undo, NothingToUndo):
            return undo.why
        result = undo.result
        if undo.doubt:
            settled = await _settle(calls, undo.doubt)
            if settled.details["verdict"] == "approved":  # To let a write run again is to say that it was not made.
                return "not_made"
            result = settled.value
        arguments = undo.arguments | ({"result": result} if undo.takes_result else {})
        _check(await settle_tool(calls, undo.tool, arguments), has_once=undo.has_once)
    if refusal := await calls.attempt.request(RELEASE, write, tool=tool):
        raise ToolError(refusal.message, code=refusal.code, kind=refusal.kind)
    return "undone"


async def _settle(calls: Recorder, doubt: Question) -> Checkpoint:
    async def perform(call: PendingCall) -> Checkpoint:
        return await record_answer(call, await call.gate(doubt) or Answer("approved"), f"the call to {doubt.tool}")

    return await calls.make("ask", "question", {"question": doubt.text, "to": doubt.queue}, perform)


def _check(undo: Checkpoint, *, has_once: bool) -> None:
    if undo.error:
        raise exception_for(undo.error)
    if has_once and "reused" in undo.details:
        # That earlier run may have undone an earlier write, and then this one still stands.
        raise Fail(f"Tool {undo.name!r} has `once` and had run already, so it was not run now.", code="once_conflict")
