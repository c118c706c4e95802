"""The results that people have given for writes in doubt.

A supervisor commits an answer to the journal of the task that asked. If the write has `once`, it also commits the
answer to a table that never expires. The ledger takes it from there the next time that it looks the write up.
"""

from collections.abc import Sequence

import msgspec

from jitney_core.tasks.events import ReviewAnswered, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.reviews import Question, review_id
from jitney_tools.ledger.entries import Entry
from jitney_tools.runs import Done


async def given_result(tasks: TaskRepository, entry: Entry, chain: Sequence[str]) -> Done | None:
    """`chain` is the tasks of the call that has found the entry. Any of them may have asked about it."""
    keys = [entry.run, review_id(entry.task_id, entry.doubt)] if entry.doubt else [entry.run]
    if row := await tasks.lasting_result(keys):
        return Done(msgspec.json.decode(row))
    askers = [id for id in dict.fromkeys([entry.task_id, *chain]) if id]
    return await _from_journals(tasks, entry.doubt, askers) if entry.doubt and askers else None


async def _from_journals(tasks: TaskRepository, doubt: Question, task_ids: list[str]) -> Done | None:
    for task_id, journal in zip(task_ids, await tasks.journals(task_ids), strict=True):
        wanted = review_id(task_id, doubt)
        for event in (decode_event(it.kind, it.payload) for it in journal if wanted.encode() in it.payload):
            if isinstance(event, ReviewAnswered) and event.review == wanted and event.answer.verdict == "answered":
                return Done(event.answer.value)
    return None
