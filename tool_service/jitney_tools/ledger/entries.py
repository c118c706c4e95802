"""What the ledger keeps, and where.

An entry changes only by compare-and-set, along these lines:

    (none, unknown) → running    a run starts
    (none, unknown) → unknown    the write may have been made in a gap in the records, or the store forgot its run
    running → done               the tool returned
    running → unknown            it timed out, crashed or was interrupted, its instance died, or its result was lost
    unknown → done               the same run returned after all, or a person gave its result
    running, unknown → as before the run started, if the tool says that it did nothing
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from jitney_core.crew.write_log import DIRECT_SHARD, ONCE_SHARDS
from jitney_core.store import Change, Store, Table
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.reviews import Question
from jitney_tools.contracts.normalisation import digest
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.invocation.tool_run import Done

DIRECT = Table(DIRECT_SHARD, "direct-ledger")
"""The calls that clients made outside any task."""

DIRECT_STARTS = Table(DIRECT_SHARD, "direct-starts", ordered=True)
"""The same by `time_key`, since they have no task to expire with."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
_MOST_DIGITS = 100


class LedgerEntry(Struct, omit_defaults=True):
    state: Literal["running", "done", "unknown"]
    instance: str
    run: str
    """Never used twice, so a run can tell its own entry from any other."""
    call: str
    """The call's global id, which is the same in every task of a chain of retries."""
    arguments: str
    """Their digest."""
    task_id: str = ""
    step: str = ""
    attempt: int = 0
    ticket: int = 0
    """The run's ticket in its instance's lease."""
    gap: str = ""
    """The id of the last gap in the records that has been put to a person."""
    doubt: Question | None = None
    """What to ask if the outcome is unknown. An idempotent call has no need to ask."""
    done: Done | None = None
    owner: str = ""
    """The `owner_of` its caller. It is empty once the entry has been erased, and in one of format 1."""

    def finished(self, done: Done) -> "LedgerEntry":
        return msgspec.structs.replace(self, state="done", done=done, doubt=None)

    def lost(self, reason: str) -> "LedgerEntry":
        doubt = self.doubt and msgspec.structs.replace(self.doubt, text=f"{self.doubt.text} {reason}")
        return msgspec.structs.replace(self, state="unknown", doubt=doubt)

    def erased(self) -> "LedgerEntry":
        """The digest of the arguments goes too, since a guess could be tested against it."""
        text = "A write started, and may or may not have taken effect. Its details have been erased."
        doubt = self.doubt and msgspec.structs.replace(self.doubt, text=text, arguments=None, result=None, reason="")
        done = self.done and Done(None, erased=True)
        return msgspec.structs.replace(self, arguments="", doubt=doubt, done=done, owner="")

    @property
    def is_erased(self) -> bool:
        return not self.arguments

    def without_call(self) -> "LedgerEntry":
        """For an erased `once` record, which never expires. A call's id is a digest of its arguments too."""
        doubt = self.doubt and msgspec.structs.replace(self.doubt, id=f"in_doubt:{self.run}", call_id="")
        return msgspec.structs.replace(self, call=self.run, doubt=doubt)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def decode(row: bytes) -> "LedgerEntry":
        return msgspec.json.decode(row, type=LedgerEntry)


class Place(NamedTuple):
    """Where one entry is kept."""

    table: Table
    key: str

    def swap(self, old: bytes | None, new: bytes | None, change: Change | None = None) -> Change:
        change = (change or Change(self.table.shard)).expect(*self, old)
        return change.delete(*self) if new is None else change.put(*self, new)

    def listed_for(self, owner: str, change: Change) -> Change:
        """A `once` record outlasts its task, so this is the only way to find it by its owner."""
        if self.table.shard in ONCE_SHARDS:
            change.put(once_by_owner(self.table.shard), f"{owner} {self.key} {self.table.name}", b"")
        return change

    async def lose(self, store: Store, row: bytes) -> bool:
        """Record that the instance which was running this entry will give no outcome."""
        reason = "The tool service that was running it stopped answering, or its result was lost."
        [swapped] = await store.commit(self.swap(row, LedgerEntry.decode(row).lost(reason).encode()))
        return swapped


def places_of(call: CheckedCall, tasks: TaskRepository) -> list[Place]:
    """One in each task of the call's chain of retries. Its own task's comes last."""
    if not call.caller.task_id:
        return [Place(DIRECT, call.global_id)]
    return [Place(tasks.ledger_of(task_id), call.id) for task_id in call.chain]


async def once_place_of(call: CheckedCall, store: Store) -> Place | None:
    """A tool with `once` keeps a second entry, which every task of the tenant shares and which never expires.

    A new one goes to the first of these places. An earlier release may have left one in any of the others.
    """
    if not (places := once_places_of(call, call.contract.keys)):
        return None
    rows = await store.get(places[1:]) if places[1:] else []
    return next((place for place, row in zip(places[1:], rows, strict=True) if row), places[0])


def once_places_of(call: CheckedCall, tables: Sequence[str]) -> list[Place]:
    """Where these tables would keep the call's `once` value, if it has one."""
    value = call.typed.get(call.contract.once) if call.contract.once else None
    keys = [] if value is None else [digest([call.caller.tenant, spelling]) for spelling in spellings(value)]
    return [Place(Table(ONCE_SHARDS[int(key[0], 16)], name), key) for name in tables for key in keys]


def spellings(value: object) -> list[object]:
    """The forms of a `once` value that mean the same: 1042 and "1042", but not "01042". The number comes first."""
    if isinstance(value, str):
        return [Decimal(value), value] if len(value) <= _MOST_DIGITS and _NUMBER.fullmatch(value) else [value]
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return [value]
    number = value if isinstance(value, Decimal) else Decimal(str(value.real))  # `real` sheds an enum.
    if not number.is_finite() or abs(number.adjusted()) > _MOST_DIGITS:
        return [value]
    text = f"{number:f}"
    return [value, text.rstrip("0").removesuffix(".") if "." in text else text]


def once_by_owner(shard: str) -> Table:
    return Table(shard, "once:by-owner", ordered=True)  # No tool's name has a colon.


def unsettled(shard: str, instance: str) -> Table:
    """The writes that an instance started, by run, until their outcome is recorded or their doubt is published."""
    return Table(shard, f"unsettled:{instance}")
