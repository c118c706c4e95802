"""A score and a comment for a task that has ended. They chain after its final event."""

from jitney_core.errors import InputError, shorten
from jitney_core.tasks.events import FeedbackGiven, ReviewOpened
from jitney_core.tasks.requests import check_score
from jitney_core.tasks.reviews import Question, review_id
from jitney_core.tasks.state import Task
from jitney_core.tasks.view import public_text
from jitney_core.wire import SignalAnswer
from jitney_supervisor.decisions import reflection
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import State

_PER_TASK = 100


def hear(state: State, task: Task, delivery: Delivery) -> None:
    try:
        if delivery.id not in task.signals:
            _check(task, delivery)
            _record(state, task, delivery)
    except InputError as error:
        state.outbox.refuse(delivery.record, "bad_feedback", str(error), state.now)
        state.outbox.answer(delivery, SignalAnswer(outcome="refused", reason=str(error)))
    else:
        state.outbox.answer(delivery, SignalAnswer(outcome="applied"))


def _check(task: Task, delivery: Delivery) -> None:
    signal = delivery.message.control
    check_score(signal.score if signal.HasField("score") else None)
    if task.admitted_at is None:
        raise InputError(f"There is no admitted task {task.id!r} to give feedback on. It may have expired.")
    if task.ended is None:
        raise InputError(f"Task {task.id!r} has not ended. Give feedback once it has.")
    if len(task.feedback) >= _PER_TASK:
        raise InputError(f"Task {task.id!r} has had feedback {_PER_TASK} times, which is the limit.")


def _record(state: State, task: Task, delivery: Delivery) -> None:
    signal, was_low = delivery.message.control, task.has_low_feedback
    low = signal.score < state.settings.rollout.low_score
    given = FeedbackGiven(
        delivery.id, signal.score, shorten(signal.reason), shorten(delivery.message.sender_id, 200), low
    )
    state.tasks.record(task, given)
    if low and not was_low:  # One unhappy user is one review and one mark, however often they say so.
        assert task.ended is not None
        said = f": {given.comment}" if given.comment else "."
        text = f"Task {task.id!r} ({shorten(public_text(task) or task.playbook, 200)}) was scored {given.score:g}{said}"
        question = Question("feedback", "feedback", text, "feedback", result=task.ended.value)
        state.tasks.record(
            task, ReviewOpened("", review_id(task.id, question), question, state.now + state.settings.review_seconds)
        )
        reflection.discredit(state, task)
