"""A score and a comment for a task that has ended. They chain after its final event."""

from jitney_core.errors import InputError, shorten
from jitney_core.tasks.events import FeedbackGiven, ReviewOpened
from jitney_core.tasks.requests import check_score
from jitney_core.tasks.reviews import Question, review_id
from jitney_core.tasks.state import Task
from jitney_core.wire import SignalAnswer
from jitney_supervisor.decisions import reflection
from jitney_supervisor.decisions.world import Letter, World

_PER_TASK = 100


def hear(world: World, task: Task, letter: Letter) -> None:
    try:
        if letter.id not in task.signals:
            _check(task, letter)
            _record(world, task, letter)
    except InputError as error:
        world.refuse(letter.record, "bad_feedback", str(error))
        world.answer(letter, SignalAnswer(outcome="refused", reason=str(error)))
    else:
        world.answer(letter, SignalAnswer(outcome="applied"))


def _check(task: Task, letter: Letter) -> None:
    signal = letter.message.control
    check_score(signal.score if signal.HasField("score") else None)
    if task.admitted_at is None:
        raise InputError(f"There is no admitted task {task.id!r} to give feedback on. It may have expired.")
    if task.ended is None:
        raise InputError(f"Task {task.id!r} has not ended. Give feedback once it has.")
    if len(task.feedback) >= _PER_TASK:
        raise InputError(f"Task {task.id!r} has had feedback {_PER_TASK} times, which is the limit.")


def _record(world: World, task: Task, letter: Letter) -> None:
    signal, was_faulted = letter.message.control, task.faulted
    low = signal.score < world.settings.rollout.low_score
    given = FeedbackGiven(letter.id, signal.score, shorten(signal.reason), shorten(letter.message.sender_id, 200), low)
    world.record(task, given)
    if low and not was_faulted:  # One unhappy user is one review and one mark, however often they say so.
        assert task.ended is not None
        said = f": {given.comment}" if given.comment else "."
        text = f"Task {task.id!r} ({shorten(task.request.text or task.playbook, 200)}) was scored {given.score:g}{said}"
        question = Question("feedback", "feedback", text, "feedback", result=task.ended.value)
        world.record(
            task, ReviewOpened("", review_id(task.id, question), question, world.now + world.settings.review_seconds)
        )
        reflection.discredit(world, task)
