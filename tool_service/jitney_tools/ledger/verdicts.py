"""What the entries that a call finds mean for it. None lets it run. A running entry is waited for, and never judged."""

from jitney_core import schemas
from jitney_core.services.tools import InDoubt, Raised
from jitney_tools.calls import Call
from jitney_tools.ledger.entries import Entry
from jitney_tools.operands import digest, operand
from jitney_tools.runs import Done

Verdict = Done | Raised | InDoubt


def judge(call: Call, own: Entry | None, shared: Entry | None = None) -> Verdict | None:
    """`shared` is the entry of a tool with `once`, which any task of the tenant may have written."""
    if own and own.done:
        return own.done
    if shared and shared.done and shared.call == call.global_id:
        return shared.done
    if own and own.doubt and call.permit.reruns <= own.round:
        return InDoubt(own.doubt)
    if shared is None:
        return None
    if shared.call == call.global_id:
        # Its own entry may have expired with an earlier task of the same id.
        return InDoubt(shared.doubt) if shared.doubt and call.permit.reruns <= shared.round else None
    if not shared.done:
        return _refusal(
            call, shared, "once_in_doubt", "may have run already", "Check what happened, and settle it there."
        )
    if shared.arguments != digest(call.typed):
        return _refusal(call, shared, "once_conflict", "has run already with other arguments", "Nothing was done now.")
    return shared.done


def _refusal(call: Call, first: Entry, code: str, what: str, advice: str) -> Raised:
    name = call.contract.once or ""
    where = f"in task {first.task_id!r}" if first.task_id else "in a client's own call"
    return Raised(
        f"Tool {call.contract.name!r} runs once for each {name}, and for {schemas.show(operand(call.typed[name]))} "
        f"it {what}, {where}. {advice}",
        code,
        "fatal",
    )
