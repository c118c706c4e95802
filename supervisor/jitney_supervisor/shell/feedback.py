"""Passes what people said of routes on to the router, beside the loop. A crash may lose the last second's worth."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from jitney_core.errors import Unreachable
from jitney_core.process.upkeep import repeat
from jitney_core.store import Store
from jitney_core.tasks.events import Planned, ReviewAnswered, TaskEvent
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.reviews import confirmation_id
from jitney_core.tasks.state import Task
from jitney_supervisor.decisions.interface import Decision
from jitney_supervisor.routing import wording
from jitney_supervisor.routing.feedback import MOST_KEPT, Feedback, FeedbackStore

_SAVE_SECONDS = 1.0


class FeedbackCollector:
    def __init__(self, store: Store) -> None:
        self._feedback = FeedbackStore(store)
        self._unsaved: defaultdict[str, dict[str, Feedback]] = defaultdict(dict)
        self._saving = asyncio.Lock()

    def observe(self, change: PartitionChange, decision: Decision) -> None:
        for changed in change.tasks:
            task, request = changed.task, changed.task.request
            for event in changed.events:
                if (fits := _verdict(task, event)) is not None and task.planned and not task.erased:
                    feedback = Feedback(
                        wording.fold(request.text), task.planned.playbook, fits, request.user, decision.at
                    )
                    if len(unsaved := self._unsaved[request.tenant]) < MOST_KEPT:
                        unsaved[task.id] = feedback

    async def keep_saving(self) -> None:
        await repeat(_SAVE_SECONDS, self.save, after_seconds=_SAVE_SECONDS)

    async def save(self) -> None:
        """While the store is down, the feedback waits for the next call."""
        async with self._saving:
            with suppress(Unreachable):
                for tenant, unsaved in list(self._unsaved.items()):
                    await self._feedback.add(tenant, saved := dict(unsaved))
                    self._drop(tenant, *(id for id, feedback in saved.items() if unsaved[id] is feedback))

    async def erase(self, task_id: str, _journal: object) -> None:
        async with self._saving:
            for tenant in list(self._unsaved):
                self._drop(tenant, task_id)
            await self._feedback.erase_task(task_id)

    def _drop(self, tenant: str, *task_ids: str) -> None:
        for task_id in task_ids:
            self._unsaved[tenant].pop(task_id, None)
        if not self._unsaved[tenant]:
            del self._unsaved[tenant]


def _verdict(task: Task, event: TaskEvent) -> bool | None:
    """Whether a person has just said that the task's text fits its playbook. None if nobody has said either."""
    if not isinstance(event, Planned | ReviewAnswered):
        return None
    request = task.request
    if not (task.planned and task.planned.playbook) or request.playbook or task.choice.playbook or request.beside:
        return None
    if isinstance(event, Planned):
        purposes = {step.consults.purpose for step in task.steps.values() if step.consults}
        return True if "choose" in purposes else None
    if event.review != confirmation_id(task.id):
        return None
    return {"approved": True, "rejected": False}.get(event.answer.verdict)
