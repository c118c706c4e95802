"""Stored answers: with no model, a question gets the answer that the same person had to it before.

Only a task that a model planned, and that did nothing but read, can stand in for another, and only for as long as
each tool that it read lets an old result stand in. What is stored is its id, so the answer expires with its journal.
"""

from collections.abc import Collection
from hashlib import blake2b

from jitney_core.process import clock
from jitney_core.store import Change, Store, Table, split_time_key, time_key
from jitney_core.tasks import events
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForModel
from jitney_supervisor.decisions.interface import AnswerFound
from jitney_supervisor.shell.driver import Driver

_ANSWERS = Table("answers", "tasks")
_EXPIRY = Table("answers", "expiry", ordered=True)
_AT_ONCE = 200


class StoredAnswers:
    def __init__(self, driver: Driver, store: Store, partitions: int, retention_seconds: float) -> None:
        self._driver = driver
        self._store = store
        self._tasks = TaskRepository(store, partitions)
        self._retention_seconds = retention_seconds
        self._unsaved: dict[str, str] = {}
        self._asked: dict[Task, None] = {}

    def observe(self, change: PartitionChange) -> None:
        for changed in change.tasks:
            task, new = changed.task, changed.events
            if (task.agenda or task.consultations) and not (task.request.beside or task.request.conversation):
                if any(isinstance(it, events.Ended) and it.state is TaskState.SUCCEEDED for it in new):
                    if task.agenda and not (task.degraded or task.secrets or task.answers):
                        self._unsaved[_key(task)] = task.id
                elif not task.root and any(
                    isinstance(it, events.StepHandedBack) and it.wait == ForModel() for it in new
                ):
                    self._asked[task] = None

    async def save_and_find(self) -> None:
        """Save new answers, and give the decider those that tasks which wait for a model can use."""
        if self._unsaved:
            await self._save()
        for task in list(self._asked):
            if found := await self._find(task):
                self._driver.submit(found)
            del self._asked[task]

    async def _find(self, task: Task) -> AnswerFound | None:
        [row] = await self._store.get([(_ANSWERS, _key(task))])
        journal = await self._tasks.journal(row.decode()) if row else []
        allowed = (events.decode_event(it.kind, it.payload) for it in journal if it.kind == events.CallAllowed.kind)
        if any(getattr(it, "call_kind", "") == "tool" for it in allowed):  # A read needs no gate.
            return None
        recorded = (it for it in journal if it.kind == events.CallRecorded.kind)
        if any(self._is_too_old(events.decode_event(it.kind, it.payload), it.at) for it in recorded):
            return None
        ends = {it.kind: it for it in journal if it.kind in (events.Admitted.kind, events.Ended.kind)}
        if row is None or len(ends) < 2 or not task.open:
            return None
        admitted, ended = (events.decode_event(it.kind, it.payload) for it in ends.values())
        assert isinstance(admitted, events.Admitted) and isinstance(ended, events.Ended)
        # Once a task has expired, its id may be given to another.
        is_same = (admitted.fingerprint, admitted.request.user) == (task.fingerprint, task.request.user)
        if not is_same or ended.state is not TaskState.SUCCEEDED:
            return None
        return AnswerFound(task.id, events.AnswerReused(row.decode(), ends[ended.kind].at), ended)

    def _is_too_old(self, event: object, at: float) -> bool:
        if not (isinstance(event, events.CallRecorded) and event.call.kind == "tool"):
            return False
        tool = self._driver.decision.catalogue.tools.get(event.call.name)
        return not (tool and tool.stale_seconds and clock.now() - at <= tool.stale_seconds)

    async def _save(self) -> None:
        saving, now, change = dict(self._unsaved), clock.now(), Change(_ANSWERS.shard)
        oldest = await self._store.scan(_EXPIRY, limit=_AT_ONCE + len(saving))
        due = [(entry, task_id) for entry, task_id in oldest if split_time_key(entry)[0] <= now]
        places = [(_ANSWERS, split_time_key(entry)[1]) for entry, _ in due]
        for (entry, task_id), place, latest in zip(due, places, await self._store.get(places), strict=True):
            change.delete(_EXPIRY, entry)
            if latest == task_id:
                change.delete(*place)
        for key, id in saving.items():
            change.put(_ANSWERS, key, id.encode())
            change.put(_EXPIRY, time_key(now + self._retention_seconds, key), id.encode())
        await self._store.commit(change)
        self._unsaved = {key: id for key, id in self._unsaved.items() if saving.get(key) != id}


async def forget_answers(store: Store, task_ids: Collection[str]) -> None:
    """A key is a digest of the question and its sender, against which a guess could be tested."""
    after = None
    while page := await store.scan(_EXPIRY, after=after, limit=_AT_ONCE):
        after = page[-1][0]
        for entry, task_id in page:
            if task_id.decode() in task_ids:
                change = Change(_ANSWERS.shard).delete(_EXPIRY, entry)
                await store.commit(change.delete(_ANSWERS, split_time_key(entry)[1]))


def _key(task: Task) -> str:
    """The fingerprint covers the tenant, the text and the parameters."""
    return blake2b(f"{task.fingerprint}\0{task.request.user}".encode(), digest_size=16).hexdigest()
