"""The turn's side: what it asks its user, and what it makes of the next message."""

from typing import NamedTuple

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.tasks.events import CancelRequested, MessageHeard, MessageOutcome, UserAsked
from jitney_core.tasks.requests import SECRET_WANTED
from jitney_core.tasks.reviews import Answer, OpenReview, Verdict, check_answer
from jitney_core.tasks.state import Task
from jitney_core.values import Json
from jitney_core.values.secrets import has_marks
from jitney_supervisor.decisions import reviews
from jitney_supervisor.decisions.keys import messages
from jitney_supervisor.decisions.keys.messages import Expect, Said
from jitney_supervisor.decisions.planning.consulting import senders_day
from jitney_supervisor.decisions.planning.rollout import playbook_for
from jitney_supervisor.decisions.state import State
from jitney_supervisor.routing import answers, assent
from jitney_supervisor.routing.parameters import DeclaredParameter, declared_parameters, files_as, takes_files

_MOST_ASKINGS = 3
"""Of one question. The user is not kept from starting a new turn by a question that they cannot answer."""


class _Reading(NamedTuple):
    outcome: MessageOutcome
    reason: str
    verdict: Verdict = "answered"
    value: Json = None


def ask_next(state: State, task: Task) -> None:
    """Put the oldest of the user's open reviews to them. A message can answer only a question that was put."""
    if not (task.turn and task.open and task.key) or _put_review(task):
        return
    if (review := next((it for it in task.reviews.values() if it.question.is_for_user), None)) is None:
        return
    if _is_secret(review) or task.turn.asked_for_secret:
        serial = task.length + len(task.fresh)
        messages.send(state, Expect(task.key, task.id, review.id, _is_secret(review), serial))
    else:
        _ask(state, task, review, review.question.text)


def ask_expected(state: State, task: Task, review_id: str) -> None:
    """The line now knows whether to mask the messages that follow."""
    if (review := task.reviews.get(review_id)) and not _put_review(task):
        _ask(state, task, review, review.question.text)


def hear(state: State, task: Task, said: Said) -> MessageHeard:
    """A message that is offered twice gets its first verdict again."""
    turn = task.turn
    if turn and (heard := turn.heard.get(said.message)):
        return heard
    if not (turn and task.open and task.key == said.key):
        return MessageHeard(said.message, task.id, "in_line", "The turn before it had ended.")
    review = None if task.cancel else _put_review(task)
    if review is None:
        reading = _Reading("in_line", "The present turn had no question for its user.")
    elif said.in_reply_to == _reply_id(review):
        reading = _read(state, task, review, said)
    elif said.sent_at <= turn.asked_at:
        reading = _Reading("in_line", "It was sent before the question was asked, so it is no answer to it.")
    else:
        reading = _read(state, task, review, said)
        if said.in_reply_to and reading.outcome == "answer":  # Then the sender's clock is ahead, or its chat behind.
            reading = _Reading("unclear", "Its user had not seen the question, so it is no answer to it.")
    if review and reading.outcome == "unclear" and turn.askings >= _MOST_ASKINGS:
        reason = f"{reading.reason} The question has been asked {turn.askings} times."
        # A mistyped secret must not be passed on as a request.
        reading = _Reading("answer", reason, "rejected") if _is_secret(review) else _Reading("new_turn", reason)
    heard = MessageHeard(said.message, task.id, reading.outcome, reading.reason)
    state.tasks.record(task, heard)
    if review:
        _act(state, task, review, said, reading)
    return heard


def _put_review(task: Task) -> OpenReview | None:
    return task.reviews.get(task.turn.asked) if task.turn else None


def _ask(state: State, task: Task, review: OpenReview, text: str) -> None:
    question = review.question
    state.tasks.record(
        task, UserAsked(review.id, text, question.kind == "confirm", question.returns, _reply_id(review))
    )


def _reply_id(review: OpenReview) -> str:
    return review.id + (SECRET_WANTED if _is_secret(review) else "")


def _is_secret(review: OpenReview) -> bool:
    return has_marks(review.question.returns)


def _act(state: State, task: Task, review: OpenReview, said: Said, reading: _Reading) -> None:
    by = task.request.user or "The user"
    match reading.outcome:
        case "answer":
            reviews.close(state.tasks, state.outbox, task, review, Answer(reading.verdict, reading.value, by))
        case "unclear":
            _ask(state, task, review, f"{review.question.text} {_advice(state, task, review)}")
        case "new_turn" if review.question.kind == "confirm":
            lapsed = Answer("expired", by=by, comment="The user went on to something else, so the confirmation lapsed.")
            reviews.close(state.tasks, state.outbox, task, review, lapsed)
        case "new_turn":
            # An agent could catch a refusal and ask again, which would keep the new turn waiting.
            reason = "The user went on to something else, so its question lapsed."
            state.tasks.record(task, CancelRequested(f"lapsed by {said.message}", reason=reason))


def _read(state: State, task: Task, review: OpenReview, said: Said) -> _Reading:
    returns = review.question.returns or {}
    if said.files and takes_files(returns) and not _names_other_work(task, said):
        files = files_as(returns, returns.get("$defs", {}), said.files)
        return (
            _Reading("unclear", "It has several files, and one is wanted.")
            if files is None
            else _checked(review, files)
        )
    may_answer = review.question.open_to_files if said.files else bool(said.text.strip())
    if not may_answer or _names_other_work(task, said):
        return _Reading("new_turn", "It is a request of its own, and not only words.")
    if review.question.kind == "confirm":
        return _read_confirmation(said.text)
    text, parameter = said.text, _parameter_of(state, task, review)
    question, request = review.question.text, task.request.text
    is_open = parameter is None or answers.takes_any_text(parameter)
    today = senders_day(state, task)
    if parameter and not is_open and (value := answers.value_in(text, parameter, question, request, today)) is not None:
        return _checked(review, value)
    if assent.is_withdrawal(text):
        return _Reading("answer", "It calls the request off.", "rejected")
    # A passphrase may read as anything, and must not be passed on as a request.
    if answers.is_sentence(text) and not _is_secret(review):
        if answers.is_question(text):
            return _Reading("new_turn", "It asks a question of its own.")
        is_other = said.routed and (said.routed != task.playbook or not is_open)
        if is_other and answers.says_something_new(text, answers.familiar_words(request, question)):
            return _Reading("new_turn", f"It reads as a new request, for playbook {said.routed!r}.")
        if parameter and parameter.finder and not answers.mentions_value(text, parameter, today):
            return _Reading("new_turn", "It says something else, and nothing that the question asks for.")
    if said.files:
        return _checked(review, {"text": text.strip(), "files": list(said.files)})
    return _checked(review, text.strip()) if is_open else _Reading("unclear", "It does not plainly give the value.")


def _read_confirmation(text: str) -> _Reading:
    if assent.is_yes(text):
        return _Reading("answer", "It is a clear yes.", "approved")
    if assent.is_no(text):
        return _Reading("answer", "It is a clear no.", "rejected")
    # After "make it 50", a later yes must not confirm the call as it was.
    if answers.is_sentence(text) or any(character.isnumeric() for character in text):
        return _Reading("new_turn", "It says more than yes or no.")
    return _Reading("unclear", "It is neither a clear yes nor a clear no.")


def _checked(review: OpenReview, value: Json) -> _Reading:
    try:
        check_answer(review.question, Answer("answered", value))
    except InputError:
        return _Reading("unclear", "It does not fit the question.")
    return _Reading("answer", "It answers the question.", value=value)


def _names_other_work(task: Task, said: Said) -> bool:
    """A chat may name the same playbook or skills with every message, and those may still be answers."""
    return said.work not in ("", task.request.work_digest())


def _parameter_of(state: State, task: Task, review: OpenReview) -> DeclaredParameter | None:
    """What the question asks for. A playbook's parameter is read as it is in a request, by that playbook's examples."""
    if (returns := review.question.returns) is None:
        return None
    name, asked = returns.get("title", "answer"), task.steps[review.step].consults
    playbook = playbook_for(state, task, asked.playbooks[0]) if asked and asked.purpose == "fill" else None
    if playbook and name in playbook.parameters.get("properties", ()):
        return declared_parameters(values.encode(playbook.parameters), tuple(playbook.examples))[name]
    return answers.wanted_by(returns)


def _advice(state: State, task: Task, review: OpenReview) -> str:
    parameter = _parameter_of(state, task, review)
    if takes_files(returns := review.question.returns or {}):
        takes_several = files_as(returns, returns.get("$defs", {}), [{}, {}])
        return f"Please attach {'them' if takes_several else 'one file'} to your message."
    if parameter is None or all(branch.get("type") == "boolean" for branch in parameter.kind.branches):
        return "Please answer yes or no."
    return f"Please give {parameter.kind.wanted}, and nothing else."
