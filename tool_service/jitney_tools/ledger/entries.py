"""What the ledger keeps, and where.

An entry changes only by compare-and-set, along these lines:

    (none, unknown) → running    a run starts
    running → done               the tool returned
    running → unknown            it timed out, crashed or was interrupted, or its instance died
    unknown → done               the same run returned after all, or a person gave its result
    running, unknown → as before the run started, if the tool says that it did nothing
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from jitney_core.journal.tables import TaskTables, task_tables
from jitney_core.reviews import Question
from jitney_core.store import Change, Store, Table
from jitney_tools.calls import Call
from jitney_tools.operands import digest
from jitney_tools.runs import Done

DIRECT = Table("tools", "direct-ledger")
"""The calls that clients made outside any task."""

DIRECT_STARTS = Table("tools", "direct-starts", ordered=True)
"""The same by `time_key`, since they have no task to expire with."""


class Entry(Struct, omit_defaults=True):
    state: Literal["running", "done", "unknown"]
    instance: str
    run: str
    """Never used twice, so a run can tell its own entry from any other."""
    call: str
    """The call's global id."""
    arguments: str
    """Their digest."""
    task_id: str = ""
    step: str = ""
    attempt: int = 0
    round: int = 0
    """The `reruns` of the permit under which it ran."""
    doubt: Question | None = None
    """What to ask if the outcome is unknown. An idempotent call has no need to ask."""
    done: Done | None = None

    def finished(self, done: Done) -> "Entry":
        return msgspec.structs.replace(self, state="done", done=done, doubt=None)

    def lost(self, reason: str) -> "Entry":
        doubt = self.doubt and msgspec.structs.replace(self.doubt, text=f"{self.doubt.text} {reason}")
        return msgspec.structs.replace(self, state="unknown", doubt=doubt)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def decode(row: bytes) -> "Entry":
        return msgspec.json.decode(row, type=Entry)


class Place(NamedTuple):
    """Where one entry is kept."""

    table: Table
    key: str

    def swap(self, old: bytes | None, new: bytes | None, change: Change | None = None) -> Change:
        change = (change or Change(self.table.shard)).expect(*self, old)
        return change.delete(*self) if new is None else change.put(*self, new)

    async def lose(self, store: Store, row: bytes) -> bool:
        """Record that the instance which was running this entry has died."""
        lost = Entry.decode(row).lost("The tool service that was running it stopped answering.")
        [swapped] = await store.commit(self.swap(row, lost.encode()))
        return swapped


def place_of(call: Call, partitions: int) -> Place:
    if task_id := call.caller.task_id:
        return Place(task_tables(task_id, partitions).ledger(task_id), call.id)
    return Place(DIRECT, call.global_id)


async def once_place_of(call: Call, store: Store) -> Place | None:
    """A tool with `once` keeps a second entry, which every task of the tenant shares and which never expires."""
    value = call.typed.get(call.contract.once) if call.contract.once else None
    if value is None:
        return None
    key = digest([call.caller.tenant, value])
    own, *inherited = (Place(Table(f"once-{key[0]}", name), key) for name in call.once_tables)
    rows = await store.get(inherited) if inherited else []
    return next((place for place, row in zip(inherited, rows, strict=True) if row), own)


def unsettled(tables: TaskTables, instance: str) -> Table:
    """The writes that an instance started, by run, until their outcome is recorded or their doubt is published."""
    return Table(tables.shard, f"unsettled:{instance}")
