"""Log lines for what has been committed. The journal has everything, so only trouble is logged by default."""

import structlog

from jitney_core.process import logs
from jitney_core.tasks import events
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.values.redaction import redact

_log = structlog.get_logger()

_TROUBLE = (events.AttemptFailed, events.AttemptLost, events.ReviewOpened, events.Ended)


def log_change(change: PartitionChange, everything: bool) -> None:
    for letter in change.dead_letters:
        origin = letter.origin
        _log.warning(
            "dead letter", reason=letter.reason, topic=origin.topic, partition=origin.partition, offset=origin.offset
        )
    for changed in change.tasks:
        task = changed.task
        for event in changed.events:
            if isinstance(event, _TROUBLE):
                _log_trouble(task, redact(event, task.secrets))
            if everything:
                _log.debug(event.kind.replace("_", " "), **_ids(task, event))


def _log_trouble(task: Task, event: events.TaskEvent) -> None:
    match event:
        case events.AttemptFailed():
            _log.info("attempt failed", reason=event.failure.message, **_ids(task, event))
        case events.AttemptLost():
            _log.warning("attempt lost", reason=event.reason, **_ids(task, event))
        case events.ReviewOpened():
            _log.info("review opened", review=event.review, kind=event.question.kind, **_ids(task, event))
        case events.Ended() if event.state is not TaskState.SUCCEEDED:
            _log.info(f"task {event.state}", code=event.code, reason=event.message, **_ids(task, event))


def _ids(task: Task, event: events.TaskEvent) -> dict[str, str]:
    ids = {"task": task.id, "step": getattr(event, "step", ""), "trace": logs.trace_id(task.request.traceparent)}
    return {name: id for name, id in ids.items() if id}
