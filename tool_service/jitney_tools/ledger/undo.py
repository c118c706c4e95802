"""The ledger's part in undoing a write: saying whether the write was made, and releasing its `once` afterwards.

The task's fence was moved before either is asked for, so no run of the write can start any more.
"""

from jitney_core import values
from jitney_core.services.tools import NothingToUndo, UndoCall
from jitney_core.store import Store
from jitney_core.values import Json
from jitney_tools.contracts.contract import Contract
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.ledger.entries import LedgerEntry, once_place_of
from jitney_tools.ledger.write_records import Lookup


async def prepare_undo(lookup: Lookup, write: CheckedCall, undo: Contract) -> UndoCall | NothingToUndo:
    """It waits for a run of the write that is still under way."""
    records = await lookup.records_of(write)
    own, shared = records.own, records.shared
    if shared and shared.call == write.global_id:
        own, shared = shared if shared.done else own or shared, None
    takes_result = "result" in undo.parameters and "result" not in write.contract.parameters
    call = UndoCall(undo.name, _arguments(write, undo), takes_result, has_once=bool(undo.once))
    if own and own.done:
        call.result = own.done.value
    elif shared and shared.done:
        return NothingToUndo("reused")
    elif own:
        call.doubt = own.doubt or write.doubt(own.run)
    elif records.gap:
        call.doubt = write.doubt("unrecorded")
        call.doubt.text += f" {records.gap.reason}"
        call.doubt.run, call.doubt.once = "", False
    else:
        return NothingToUndo("not_made")
    return call


async def release_once(store: Store, write: CheckedCall) -> None:
    """Only the write's own record is removed, so a repeat of this leaves a later task's record alone."""
    place = await once_place_of(write, store)
    while place:
        [row] = await store.get([place])
        if row is None or LedgerEntry.decode(row).call != write.global_id:
            return
        await store.commit(place.swap(row, None))


def _arguments(write: CheckedCall, undo: Contract) -> dict[str, Json]:
    """Those of the write's arguments that the undo names. One that was left out has the write's default."""
    required = undo.input.get("required", ())
    defaults = {
        name: values.to_json(value)
        for name, value in write.typed.items()
        if name in undo.parameters and name not in write.arguments and (value is not None or name in required)
    }
    return defaults | {name: value for name, value in write.arguments.items() if name in undo.parameters}
