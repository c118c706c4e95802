"""Fatal errors that go to a person. Each is kept, so that a replay meets the answer and does not run the tool again."""

import msgspec

from jitney_core.journal.tables import task_tables
from jitney_core.reviews import Question
from jitney_core.services.tools import Raised
from jitney_core.store import Change, Store, Table
from jitney_tools.calls import Call


class Escalations:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._partitions = partitions

    async def asked(self, call: Call) -> Question | None:
        """The question that this round of the call has already led to."""
        [row] = await self._store.get([self._place(call)])
        return msgspec.json.decode(row, type=Question) if row else None

    async def ask(self, call: Call, failure: Raised) -> Question:
        question = call.escalation(failure)
        table, key = self._place(call)
        await self._store.commit(Change(table.shard).put(table, key, msgspec.json.encode(question)))
        return question

    def _place(self, call: Call) -> tuple[Table, str]:
        task_id = call.caller.task_id
        return task_tables(task_id, self._partitions).ledger(task_id), f"{call.id}:failed:{call.permit.reruns}"
