"""The task's side: it asks for its key, does nothing until it has it, and gives it back when it has ended."""

from collections.abc import Iterator

from jitney_core.tasks.events import REPLACED_BY, CancelRequested, Ended, KeyAwaited, KeyTaken, TurnPlaced, Write
from jitney_core.tasks.keys import Key
from jitney_core.tasks.requests import OnBusy
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForKey
from jitney_core.wire import AgentMessage
from jitney_supervisor.decisions.conversations import offers, questions
from jitney_supervisor.decisions.keys import messages
from jitney_supervisor.decisions.keys.lines import key_in
from jitney_supervisor.decisions.keys.messages import (
    Behind,
    Busy,
    Decline,
    Expected,
    Granted,
    Join,
    Judged,
    Leave,
    Offered,
    Passed,
    Replaced,
    Said,
    Speak,
)
from jitney_supervisor.decisions.planning import first_plan
from jitney_supervisor.decisions.state import State


def answer_reservation(state: State, task: Task, message: AgentMessage) -> None:
    """For a request that has come through its key's home, whether it made a task, was refused or is a repeat."""
    if key := key_in(message.task_request):
        if not (task.open and task.key == key):
            _leave(state, task, key)
        elif _is_early(state, task) or (task.cancel and not task.has_key):
            messages.send(state, Decline(key, task.id, message.key_place))
        else:
            _join(state, task, key, message.key_place)


def awaits_key(state: State, task: Task) -> bool:
    """Whether the task must stand still. A retry, and a task whose start time has come, ask for their places here."""
    if (key := task.key) is None or not task.open or task.has_key or _is_early(state, task):
        return False
    if not isinstance(task.wait, ForKey):
        _join(state, task, key, 0)
    offers.say(state, task)
    return True


def release(state: State, task: Task) -> None:
    """For a task that has ended. It is called again when a write that outlasted the task reports back."""
    if key := task.key:
        _leave(state, task, key)


def hear(state: State, task: Task, data: bytes) -> None:
    message, tasks = messages.decode_to_task(data), state.tasks
    key = message.key
    if isinstance(message, Said):
        messages.send(state, Judged(key, message.message, questions.hear(state, task, message)))
    if not (task.open and task.key == key):
        _leave(state, task, key)
        return
    match message:
        case Offered(place=place):
            _join(state, task, key, place)
        case Behind(holder=holder) if task.wait == key.wait():
            tasks.record(task, KeyAwaited(key.wait(holder)))
        case Speak(holder=holder) if offers.may_answer(task):
            offers.offer(state, task, holder)
        case Speak():
            messages.send(state, Passed(key, task.id, _on_busy(state, task)))
        case Judged(heard=heard):
            offers.take_verdict(state, task, heard)
            if task.open:
                messages.send(state, Passed(key, task.id, _on_busy(state, task)))
        case Expected(review=review):
            questions.ask_expected(state, task, review)
        case Granted() if not task.has_key:
            tasks.record(task, KeyTaken(key.given))
        case Busy(holder=holder) if not task.has_key:
            reason = f"Task {holder!r} has the key {key.given!r}, and this task was not to wait for it."
            tasks.end(task, Ended(TaskState.REFUSED, code="key_busy", message=reason))
        case Replaced(by=by) if not task.cancel:
            reason = f"Task {by!r} replaced it on the key {key.given!r}."
            tasks.record(task, CancelRequested(REPLACED_BY + by, reason=reason))


def _join(state: State, task: Task, key: Key, place: int) -> None:
    if not (task.has_key or isinstance(task.wait, ForKey)):
        state.tasks.record(task, KeyAwaited(key.wait()))
    if task.turn and place > task.turn.place and not task.has_key:
        state.tasks.record(task, TurnPlaced(place))
    messages.send(state, Join(key, task.id, place, _on_busy(state, task), offers.may_answer(task)))


def _on_busy(state: State, task: Task) -> OnBusy:
    # A retry is older work than whatever has the key now. And good work must not be cancelled for a bad request.
    on_busy, verdict = task.request.on_busy, task.turn and task.turn.verdict
    if task.request.retry_of or (on_busy == "replace" and first_plan.would_be_refused(state, task)):
        return "queue"
    if on_busy == "refuse" and verdict and verdict.outcome == "new_turn":
        return "queue"  # The holder has given way to it, and is ending.
    return on_busy


def _leave(state: State, task: Task, key: Key) -> None:
    """A task can end during a write. The next holder would race that write, so the key is kept until it is over."""
    not_before = 0.0
    if task.has_key and task.ended_at is not None and task.key == key:
        for write in _writes_under_way(task):
            tool = state.registry.catalogue.tools.get(write.tool)
            seconds = (tool and tool.timeout_seconds) or state.settings.tools.timeout_seconds
            not_before = max(not_before, task.ended_at + seconds)
    messages.send(state, Leave(key, task.id, not_before))


def _writes_under_way(task: Task) -> Iterator[Write]:
    """Those that have neither been recorded, nor been found in doubt and put to a person."""
    in_doubt = {review.step for review in task.reviews.values() if review.question.kind == "in_doubt"}
    for step in task.steps.values():
        if (calls := step.history) and step.ended_at == task.ended_at and step.id not in in_doubt:
            unrecorded = calls.allowed - {call.call_id for call in calls.checkpoints.values()}
            yield from (
                it for it in calls.writes.values() if it.call_id in unrecorded and not (it.made or it.idempotent)
            )


def _is_early(state: State, task: Task) -> bool:
    """A task that is to start next week must not keep the key from others until then."""
    return task.root is None and (task.request.start_at or 0.0) > state.now
