"""A task that fails or is cancelled undoes its writes before it ends.

`Tasks.end` fixes the outcome and adds the undo steps. From then on the task has no deadline, and no signal changes
its outcome. The steps are dispatched, gated and retried like any others, but one that fails for good goes to a person.
"""

from collections import Counter

from msgspec.structs import replace

from jitney_core import values
from jitney_core.errors import shorten
from jitney_core.tasks import events, undo
from jitney_core.tasks.calls import TOO_LATE, Failure, UndoOrder
from jitney_core.tasks.events import Write
from jitney_core.tasks.reviews import Answer, Question, review_id
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json
from jitney_supervisor.decisions import reviews
from jitney_supervisor.decisions.state import State, Tasks

_DECIDED = ("rejected", "expired")
"""These failures are a person's refusal or silence, so asking again would not help."""


def input_of(step: Step, write: Write) -> Json:
    """What the built-in tool runner is given."""
    assert write.undo is not None
    origin = step.task.steps.get(write.step)
    doubtful = origin is not None and write.call_id in origin.calls.doubtful
    order = UndoOrder(
        write.call_id,
        write.arguments,
        may_be_unrecorded=write.made or doubtful or step.task.lost_at is not None,
        by_hand=any(answer.verdict == "answered" for answer in _answers(step)),
    )
    return {"tool": write.undo.tool, "app": write.undo.app, "undo": values.to_json(order)}


def asks_about(state: State, step: Step, failure: Failure) -> bool:
    """Whether this is an undo step whose failure has now been put to a person, in place of failing the step."""
    if (write := step.undoes) is None or step.phase is not Phase.RUNNING or failure.code in (*_DECIDED, TOO_LATE):
        return False
    assert write.undo is not None
    text = (
        f"{step.spec.tool} could not undo the call to {write.tool} in step {write.step!r} ({failure.code}): "
        f"{shorten(failure.message)}"
    )
    question = replace(
        _question(step, step.attempt), text=text, queue=write.undo.queue, tool=write.tool, arguments=write.arguments
    )
    reviews.ask(state.tasks, state.settings, step, question)
    state.tasks.record(step.task, events.UndoFailed(step.id, failure))
    return True


def give_up_if_refused(tasks: Tasks, step: Step) -> None:
    if step.phase is Phase.PENDING and step.failure and any(it.verdict in _DECIDED for it in _answers(step)):
        tasks.record(step.task, events.StepFailed(step.id, step.failure, tolerated=True))


def writes_stand(state: State, task: Task) -> bool:
    """Whether a task whose plan is done may succeed. If not, a person has been asked, or the task has been failed.

    In the time that the store has forgotten, the task may have failed and undone writes that its journal still shows.
    """
    if not task.lost_at or not (writes := [write for write in task.writes if write.undo]):
        return True
    tools = _tools_of(writes)
    text = f"The store lost data, so this task may have undone its calls to {tools} and forgotten that. Do they stand?"
    question = Question(f"standing:{task.lost_at}", "standing", text)
    id = review_id(task.id, question)
    if (answer := task.answers.get(id)) is None:
        if id not in task.reviews:
            state.tasks.record(task, events.ReviewOpened("", id, question, state.now + state.settings.review_seconds))
        return False
    if answer.verdict != "approved":
        message = f"The store lost data, and nobody confirmed that the calls to {tools} still stand."
        state.tasks.end(task, events.Ended(TaskState.FAILED, code=answer.verdict, message=message))
    return answer.verdict == "approved"


def end_if_done(tasks: Tasks, task: Task) -> None:
    if task.undoing and task.open and undo.is_done(task):
        ended = task.undoing.outcome
        writes = undo.standing(task)
        lists = {
            "Undone": undo.undone(task),
            "Still standing": [write for write in writes if write.made],
            "In doubt": [write for write in writes if not write.made],
        }
        account = [f"{title}: {_tools_of(listed)}." for title, listed in lists.items() if listed]
        message = shorten(ended.message, 3_000)
        stop = "" if message.endswith((".", "!", "?")) or not account else "."
        tasks.close(task, replace(ended, message=" ".join([message + stop, *account])))


def _tools_of(writes: list[Write]) -> str:
    counts = Counter(write.tool for write in writes)
    return ", ".join(tool if count == 1 else f"{tool} ({count:,} calls)" for tool, count in counts.items())


def _question(step: Step, attempt: int) -> Question:
    """It is put as a question about a result, as the error of a tool with `escalate` is."""
    return Question(f"{step.id}:failed:{attempt}", "result", "", undoing=True)


def _answers(step: Step) -> list[Answer]:
    task = step.task
    ids = (review_id(task.id, _question(step, attempt)) for attempt in range(1, step.attempt + 1))
    return [task.answers[id] for id in ids if id in task.answers]
