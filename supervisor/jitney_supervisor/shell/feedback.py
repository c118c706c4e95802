"""Passes what people said of routes on to the router, beside the loop. A crash may lose the last second's worth."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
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
        self._named: defaultdict[str, dict[str, Feedback]] = defaultdict(dict)
        """Texts that came with a playbook's name. One is feedback only if its sender has refused another for it."""
        self._refusals: dict[str, tuple[bytes, dict[int, str]]] = {}
        """By tenant: the version of its feedback, and the playbook refused for each hash of a user and a text."""
        self._saving = asyncio.Lock()

    def observe(self, change: PartitionChange, decision: Decision) -> None:
        for changed in change.tasks:
            task, request = changed.task, changed.task.request
            if not (task.planned and request.text) or request.beside or task.choice.playbook or task.erased:
                continue
            for event in changed.events:
                if task.planned.playbook and (fits := _verdict(task, event)) is not None:
                    waiting = (self._named if request.playbook else self._unsaved)[request.tenant]
                    if len(waiting) < MOST_KEPT:
                        text = wording.fold(request.text)
                        waiting[task.id] = Feedback(text, task.planned.playbook, fits, request.user, decision.at)

    async def keep_saving(self) -> None:
        await repeat(_SAVE_SECONDS, self.save, after_seconds=_SAVE_SECONDS)

    async def save(self) -> None:
        """While the store is down, the feedback waits for the next call."""
        async with self._saving:
            with suppress(Unreachable):
                named, self._named = self._named, defaultdict(dict)
                for tenant, texts in named.items():
                    refused = await self._refused(tenant)
                    for task_id, it in texts.items():
                        if refused.get(hash((it.user, it.text)), it.playbook) != it.playbook:
                            self._unsaved[tenant][task_id] = it
                for tenant, unsaved in list(self._unsaved.items()):
                    await self._feedback.add(tenant, saved := dict(unsaved))
                    self._drop(tenant, *(id for id, feedback in saved.items() if unsaved[id] is feedback))

    async def erase(self, task_id: str, _journal: object) -> None:
        async with self._saving:
            for tenant in list(self._unsaved):
                self._drop(tenant, task_id)
            for named in self._named.values():
                named.pop(task_id, None)
            await self._feedback.erase_task(task_id)

    async def _refused(self, tenant: str) -> dict[int, str]:
        version = await self._feedback.version(tenant)
        if version and self._refusals.get(tenant, (None,))[0] != version:
            self._refusals[tenant] = version, _refusals_among((await self._feedback.read(tenant)).values())
        stored = self._refusals[tenant][1] if version else {}
        return stored | _refusals_among(self._unsaved.get(tenant, {}).values())

    def _drop(self, tenant: str, *task_ids: str) -> None:
        for task_id in task_ids:
            self._unsaved[tenant].pop(task_id, None)
        if not self._unsaved[tenant]:
            del self._unsaved[tenant]


def _refusals_among(feedback: Iterable[Feedback]) -> dict[int, str]:
    return {hash((it.user, it.text)): it.playbook for it in feedback if not it.fits}


def _verdict(task: Task, event: TaskEvent) -> bool | None:
    """Whether a person has just said that the task's text fits its playbook. None if nobody has said either."""
    if isinstance(event, Planned):
        is_chosen = any(step.consults and step.consults.purpose == "choose" for step in task.steps.values())
        return True if task.request.playbook or is_chosen else None
    if not isinstance(event, ReviewAnswered) or event.review != confirmation_id(task.id) or task.request.playbook:
        return None
    return {"approved": True, "rejected": False}.get(event.answer.verdict)
