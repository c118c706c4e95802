"""Fatal errors that go to a person. Each is kept, so that a replay meets the answer and does not run the tool again.

Approving one only lets the call go on to the ledger, which may have a doubt of its own to ask about.
"""

import itertools

import msgspec

from jitney_core.services.tools import Raised
from jitney_core.store import Change, Store
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.reviews import Question
from jitney_tools.invocation.checked_call import CheckedCall

_READ_AT_ONCE = 16


class Escalations:
    def __init__(self, store: Store, partitions: int) -> None:
        self._store = store
        self._tasks = TaskRepository(store, partitions)

    async def asked(self, call: CheckedCall) -> Question | None:
        """The call's latest escalation, unless a person has approved trying again."""
        _, question = await self._latest(call)
        return None if question is None or question.id in call.permit.again else question

    async def ask(self, call: CheckedCall, failure: Raised) -> Question:
        number, latest = await self._latest(call)
        if latest and latest.id not in call.permit.again:  # The request came twice, and the other failed first.
            return latest
        question = call.escalation(failure, number + 1)
        table = self._tasks.ledger_of(call.caller.task_id)
        await self._store.commit(Change(table.shard).put(table, question.id, msgspec.json.encode(question)))
        return question

    async def _latest(self, call: CheckedCall) -> tuple[int, Question | None]:
        """With its number, or -1. Stored numbers may skip, since earlier releases counted doubts along with them."""
        table, latest = self._tasks.ledger_of(call.caller.task_id), (-1, b"")
        for start in itertools.count(0, _READ_AT_ONCE):
            numbers = range(start, start + _READ_AT_ONCE)
            rows = await self._store.get([(table, call.escalation_id(number)) for number in numbers])
            if not (found := [(number, row) for number, row in zip(numbers, rows, strict=True) if row]):
                break
            latest = found[-1]
        return latest[0], msgspec.json.decode(latest[1], type=Question) if latest[1] else None
