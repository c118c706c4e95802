"""A write does not rest on a guess.

A task is guessed if its playbook, its plan or a parameter was inferred from its text. Planning records a `Guess` with
the plan, and the gate holds every write of the task until its sender has answered one review. A task with no `Guess`
is never held.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jitney_core.errors import shorten
from jitney_core.plans.model import Playbook
from jitney_core.tasks.calls import GateRequest
from jitney_core.tasks.events import Ended, Guess, ReviewShared
from jitney_core.tasks.reviews import CONFIRMATION, MODEL_CALLER, READ_ONLY, Answer, Question, confirmation_id
from jitney_core.tasks.state import Step, Task
from jitney_core.tasks.status import TaskState
from jitney_core.values import Json, schemas
from jitney_supervisor.decisions import reviews
from jitney_supervisor.decisions.planning.consulting import senders_day
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.state import State, Tasks


def holds(state: State, step: Step, request: GateRequest) -> bool:
    """Whether the call must wait for the sender. The first call that must opens the review."""
    task = step.task
    if step.undoes or not (request.write or request.idempotent) or (reason := _reason_to_ask(state, step)) is None:
        return False
    if answer := _answer(task):
        return answer.verdict != "approved"  # `end_if_refused` is about to end the task.
    if (review := task.reviews.get(confirmation_id(task.id))) is None:
        reviews.ask(state.tasks, state.settings, step, _question(task, request, reason))
    elif review.step != step.id and step.shared_review != review.id:
        state.tasks.record(task, ReviewShared(step.id, review.id))
    return True


def end_if_refused(tasks: Tasks, task: Task) -> None:
    """The refusal never reaches the agent, which could catch it and report success, or try another write."""
    if not (task.answers and task.open) or (answer := _answer(task)) is None or answer.verdict == "approved":
        return
    if answer.verdict == "expired":
        message = answer.comment or "Nobody confirmed the request in time."
    else:
        comment = f": {answer.comment}" if answer.comment else "."
        message = f"{answer.by or 'The sender'} did not confirm the request{comment}"
    tasks.end(task, Ended(TaskState.FAILED, code="not_confirmed", message=message))


def inherited(earlier: Task) -> Guess | None:
    """A retry keeps the plan, and so the guess, unless the sender has confirmed it."""
    answer = _answer(earlier)
    if earlier.planned is None or (answer and answer.verdict == "approved"):
        return None
    return earlier.planned.guess


def _answer(task: Task) -> Answer | None:
    return task.answers.get(confirmation_id(task.id))


def _reason_to_ask(state: State, step: Step) -> str | None:
    task = step.task
    if READ_ONLY in task.request.labels and MODEL_CALLER in task.request.labels:
        return "Its caller was told that it only reads, and a route or a new version has changed that."
    if task.planned is None or (guess := task.planned.guess) is None or task.request.confirmed:
        return None
    if guess.confirm:
        return guess.reason
    plan = step.scope
    while plan.owner:  # A playbook that insists on a confirmation also does so as a step of another.
        playbook = playbook_for(state, task, plan.playbook, plan.plan.app) if plan.playbook and plan.plan else None
        if playbook and playbook.confirm is True:
            return f"Playbook {plan.playbook!r} has confirm=True."
        plan = plan.owner.scope
    return None


def _question(task: Task, request: GateRequest, reason: str) -> Question:
    assert task.root is not None
    call = f"{request.name}({schemas.show(request.arguments, 500)})"
    plan = task.root.playbook or "a model's plan"
    given = ", ".join(f"{name}={schemas.show(value, 100)}" for name, value in task.root.parameters.items())
    text = f"Go ahead with {plan}{f' ({shorten(given, 500)})' if given else ''}, which calls {call}?"
    return replace(
        CONFIRMATION, text=text, call_id=request.call_id, tool=request.name, arguments=request.arguments, reason=reason
    )


_IN_ADVANCE = Guess(False, "The sender confirmed it in advance.")


def about_playbook(
    state: State,
    task: Task,
    playbook: Playbook,
    parameters: Mapping[str, Json],
    answered: Sequence[str],
    *,
    learned: bool,
) -> Guess | None:
    """None if the sender or another person gave the playbook, and every parameter that does not have its default."""
    request, fields = task.request, playbook.parameters.get("properties", {})
    named = bool(request.playbook) or "choose" in task.consultations
    given = {*request.parameters, *answered}
    if named and all(name in given or value == fields[name].get("default") for name, value in parameters.items()):
        return _about_models_call(playbook) if MODEL_CALLER in request.labels else None
    if request.confirmed:
        return _IN_ADVANCE
    if learned:  # Any sender can teach the router, so what it learns must never let a write through unasked.
        return Guess(True, "The playbook's own examples would not have led to it.")
    if playbook.confirm != "auto":
        return Guess(bool(playbook.confirm), f"Playbook {playbook.name!r} has confirm={playbook.confirm}.")
    from jitney_supervisor.routing.plain.objection import objection

    if fault := objection(playbook, request.text, parameters, given, senders_day(state, task), named=named):
        return Guess(True, f"The text is not a plain request: {fault}.")
    return Guess(False, "The text is a plain request for this playbook.")


def _about_models_call(playbook: Playbook) -> Guess:
    """Under "auto" it counts as a plain request, since it names the playbook and each of its values."""
    reason = f"A model called playbook {playbook.name!r}, which has confirm={playbook.confirm}."
    return Guess(playbook.confirm is True, reason)


def about_model_plan(task: Task, *, reused: bool) -> Guess:
    """Such a plan has no examples, so nothing shows that the text plainly asked for what it does."""
    if task.request.confirmed:
        return _IN_ADVANCE
    return Guess(True, f"A model wrote the plan{', for an earlier request with like wording' if reused else ''}.")
