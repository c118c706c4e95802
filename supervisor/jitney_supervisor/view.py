"""A task as a reader of its journal sees it."""

from collections.abc import Iterable

from jitney_core import values
from jitney_core.journal.redaction import redact
from jitney_core.journal.status import Status
from jitney_core.values import Json
from jitney_core.wire import Event
from jitney_supervisor.tasks.fold import fold_stored
from jitney_supervisor.tasks.state import Task
from jitney_supervisor.tasks.status import partial_of, status_of


class JournalView:
    def __init__(self, task_id: str, events: Iterable[Event] = ()) -> None:
        self._task = Task(task_id)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        """Events come in order, with their payloads."""
        fold_stored(self._task, event)
        self._task.touched.clear()

    @property
    def admitted(self) -> bool:
        return self._task.admitted_at is not None

    def status(self) -> Status:
        return status_of(self._task)

    def partial(self) -> dict[str, Json]:
        partial = redact(partial_of(self._task), self._task.secrets)
        return {"steps": partial.steps, "writes": [values.to_json(write) for write in partial.writes]}
