"""Questions for people. Each is opened once, and its first answer stands.

A task and its retries can each have a review open about one write in doubt. An answer in one is passed to the others.
"""

import msgspec
from msgspec import Struct

from jitney_core import values
from jitney_core.bus import Topic
from jitney_core.errors import InputError, shorten
from jitney_core.settings import Settings
from jitney_core.tasks.calls import Answered
from jitney_core.tasks.events import ReviewAnswered, ReviewOpened, ReviewShared
from jitney_core.tasks.requests import retry_id
from jitney_core.tasks.reviews import Answer, OpenReview, Question, Verdict, check_answer, review_id
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.wire import Address, AgentMessage, GateAnswer, Report, ReviewAnswer, SignalAnswer
from jitney_supervisor.decisions.interface import Delivery
from jitney_supervisor.decisions.state import Outbox, Tasks

_VERDICTS: dict[str, Verdict] = {"approved": "approved", "rejected": "rejected", "answered": "answered"}


class Settled(Struct):
    """A person's answer about a write in doubt, and the task in which it was given."""

    task_id: str
    question: Question
    answer: Answer


def ask(tasks: Tasks, settings: Settings, step: Step, question: Question) -> Answer | None:
    task = step.task
    if task.request.shadow:
        return Answer("rejected", comment="a shadow run asks nobody.")
    id = review_id(task.id, question)
    if id not in task.answers and id not in task.reviews:
        expires_at = tasks.now + (question.expires_seconds or settings.review_seconds)
        tasks.record(task, ReviewOpened(step.id, id, question, expires_at))
    elif step.undoes and id in task.reviews and step.id != task.reviews[id].step and step.shared_review != id:
        tasks.record(task, ReviewShared(step.id, id))  # The step that made the write has already asked about it.
    return task.answers.get(id)


def expire(tasks: Tasks, outbox: Outbox, task: Task) -> None:
    for review in [it for it in task.reviews.values() if it.expires_at <= tasks.now]:
        close(tasks, outbox, task, review, Answer("expired"))


def hear(tasks: Tasks, outbox: Outbox, task: Task, delivery: Delivery) -> None:
    wire = delivery.message.review_answer
    try:
        answer = _parse(wire)
        if review := task.reviews.get(wire.review_id):
            check_answer(review.question, answer)
            close(tasks, outbox, task, review, answer)
            if review.question.kind == "in_doubt":
                _pass_on(outbox, task, review.question, answer)
        elif wire.review_id not in task.answers and not task.ended:
            raise InputError(f"Task {task.id!r} has no open review {shorten(wire.review_id, 80)!r}.")
    except InputError as error:
        outbox.refuse(delivery.record, "bad_answer", str(error), tasks.now)
        outbox.answer(delivery, SignalAnswer(outcome="refused", reason=shorten(str(error))))
        return
    if (standing := task.answers.get(wire.review_id)) and (standing.verdict, standing.value) == (
        answer.verdict,
        answer.value,
    ):
        outbox.answer(delivery, SignalAnswer(outcome="applied"))
    else:
        reason = f"The review was already closed: {standing.verdict}." if standing else "The task has ended."
        outbox.answer(delivery, SignalAnswer(outcome="already_finished", reason=reason))


def hear_settled(tasks: Tasks, outbox: Outbox, task: Task, settled: Settled) -> None:
    if review := task.reviews.get(review_id(task.id, settled.question)):
        tasks.record(task, ReviewAnswered(review.step, review.id, settled.answer))
    if task.ended and settled.task_id in task.earlier_tasks:
        _tell(outbox, task, retry_id(task.id), settled)


def close(tasks: Tasks, outbox: Outbox, task: Task, review: OpenReview, answer: Answer) -> None:
    """An agent that has asked a question may still be running, with calls on another branch. It is told the answer."""
    tasks.record(task, ReviewAnswered(review.step, review.id, answer))
    step, call_id = task.steps.get(review.step), review.question.call_id
    if step and step.phase is Phase.RUNNING and step.assigned and review.question.id == f"{call_id}:question":
        ruling = msgspec.json.encode(Answered(answer))
        told = GateAnswer(step=step.id, attempt=step.attempt, request_id=call_id, ruling=ruling)
        worker = Address(id=step.assigned.winner.worker, partition=step.assigned.inbox)
        outbox.tell(worker, task, AgentMessage(gate_answer=told))


def _pass_on(outbox: Outbox, task: Task, question: Question, answer: Answer) -> None:
    """A result holds for the whole chain. An approval lets only its own task run, so it goes only to ended ones."""
    settled = Settled(task.id, Question(question.id, question.kind, ""), answer)
    if answer.verdict == "answered" or (answer.verdict == "approved" and task.open):
        for earlier in task.earlier_tasks:
            _tell(outbox, task, earlier, settled)
    if answer.verdict == "answered" and task.ended:
        _tell(outbox, task, retry_id(task.id), settled)  # If there is no such retry, the report is dropped.


def _tell(outbox: Outbox, task: Task, other_id: str, settled: Settled) -> None:
    report = Report(settled=msgspec.json.encode(settled))
    outbox.send_to_task(task, Topic.REPORTS, AgentMessage(task_id=other_id, report=report))


def _parse(wire: ReviewAnswer) -> Answer:
    if wire.verdict not in _VERDICTS:
        raise InputError(f"The verdict is {shorten(wire.verdict, 80)!r}. Give one of {', '.join(_VERDICTS)}.")
    value = values.decode(wire.value) if wire.value and wire.verdict == "answered" else None
    return Answer(_VERDICTS[wire.verdict], value, shorten(wire.by, 200), shorten(wire.comment))
