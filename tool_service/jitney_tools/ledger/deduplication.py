"""Decides from a call's ledger entries whether it is a repeat. None lets it run. No entry here is still running.

A doubt is about one run, and its question's id names that run. A permit lists the questions that a person approved.
So an approval covers only the run that was asked about, and is spent as soon as another run replaces the entry.
"""

from msgspec.structs import replace

from jitney_core.services.tools import InDoubt, Raised
from jitney_core.tasks.reviews import Question
from jitney_core.values import schemas
from jitney_tools.contracts.normalisation import digest, normalise
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done
from jitney_tools.ledger.entries import LedgerEntry, spellings

LedgerReply = Done | Raised | InDoubt


def judge(call: CheckedCall, own: LedgerEntry | None, shared: LedgerEntry | None = None) -> LedgerReply | None:
    """`shared` is the entry of a tool with `once`, which any task of the tenant may have written."""
    if shared and shared.call == call.global_id:
        # The call's own entry may be behind after a crash, or have expired with an earlier task of the same id.
        own, shared = shared if shared.done else own or shared, None
    if own and own.done:
        return _result_for(call, own, own.done)
    if own and own.doubt and (doubt := _unless_approved(call, own.doubt, own)):
        return doubt
    if shared is None:
        return None
    if not shared.done:
        # If a person lets the call run, it takes the shared entry over, and the first call gets its result.
        return _ask_about(call, shared, _history(call, shared, "may have run already"))
    name = call.contract.once or ""
    alike = [digest(call.typed | {name: value}) for value in spellings(call.typed[name])]
    if shared.arguments not in alike and not shared.done.erased:
        text = _history(call, shared, "has run already with other arguments")
        return Raised(f"{text} Nothing was done now.", "once_conflict", "fatal")
    return _result_for(call, shared, shared.done)


def judge_other_app(call: CheckedCall, app: str, entry: LedgerEntry) -> LedgerReply | None:
    """`entry` is the `once` record of an app that no longer serves a tool of this name."""
    text = _history(call, entry, f"{'has' if entry.done else 'may have'} run already under the app {app!r}")
    return _ask_about(call, entry, f"{text} That app no longer serves it, so this may be the same tool.")


def _result_for(call: CheckedCall, entry: LedgerEntry, done: Done) -> Done | Raised:
    if done.erased:
        text = f"Tool {call.contract.name!r} has made this write already, and its result has been erased."
        return Raised(f"{text} Nothing was done now.", "once_erased", "fatal")
    is_own = (entry.call, entry.task_id) == (call.global_id, call.caller.task_id)
    return done if is_own else replace(done, reused=entry.task_id)


def _ask_about(call: CheckedCall, shared: LedgerEntry, text: str) -> LedgerReply | None:
    """Another call's entry stands in the way, and only a person can let this one run."""
    if not call.caller.task_id:
        return Raised(f"{text} Submit the call as a step, so that a person can decide.", "once_in_doubt", "fatal")
    question = call.doubt(shared.run)
    question.text = f"{text} The call that waits is {call}."
    return _unless_approved(call, question, shared)


def _unless_approved(call: CheckedCall, question: Question, about: LedgerEntry) -> InDoubt | None:
    if question.id in call.permit.again:
        return None
    return InDoubt(replace(question, run=about.run, once=bool(call.contract.once)))


def _history(call: CheckedCall, first: LedgerEntry, what: str) -> str:
    name = call.contract.once or ""
    where = f"in task {first.task_id!r}" if first.task_id else "in a client's own call"
    value = schemas.show(normalise(call.typed[name]))
    return f"Tool {call.contract.name!r} runs once for each {name}, and for {value} it {what}, {where}."
