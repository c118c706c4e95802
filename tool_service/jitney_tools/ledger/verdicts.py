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
        return _anothers_doubt(call, own, shared)
    if shared.arguments != digest(call.typed):
        text = _history(call, shared, "has run already with other arguments")
        return Raised(f"{text} Nothing was done now.", "once_conflict", "fatal")
    return shared.done


def _anothers_doubt(call: Call, own: Entry | None, shared: Entry) -> Verdict | None:
    """Only a person can let the call run. If they do, it takes the shared entry over, and the first gets its result."""
    text = _history(call, shared, "may have run already")
    if not call.caller.task_id:
        return Raised(f"{text} Submit the call as a step, so that a person can decide.", "once_in_doubt", "fatal")
    if call.permit.reruns > (own.round + 1 if own else 0):
        return None
    question = call.doubt()
    question.id += f":{shared.run}"
    question.text = f"{text} Approve to run {call} now, answer with its result if it took effect, or reject."
    return InDoubt(question)


def _history(call: Call, first: Entry, what: str) -> str:
    name = call.contract.once or ""
    where = f"in task {first.task_id!r}" if first.task_id else "in a client's own call"
    value = schemas.show(operand(call.typed[name]))
    return f"Tool {call.contract.name!r} runs once for each {name}, and for {value} it {what}, {where}."
