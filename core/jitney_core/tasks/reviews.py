"""A review is a question for a person, and its answer."""

import hashlib
from typing import Literal

from msgspec import Struct

from jitney_core.errors import InputError
from jitney_core.values import Json, Schema

ReviewKind = Literal["confirm", "approval", "in_doubt", "strayed", "standing", "result", "question", "feedback"]
Verdict = Literal["approved", "rejected", "answered", "expired"]

USER = "user"
"""The queue of the questions that a conversation's next message answers."""

MODEL_CALLER = "model_caller"
"""The label of a task that a language model asked for. It holds the name of its token, which may answer no review."""
READ_ONLY = "read_only"
"""A label beside that one: the model was told that the task only reads."""


class Question(Struct, omit_defaults=True):
    id: str
    """Unique in its task, and the same however often it is asked, so that one answer settles it."""
    kind: ReviewKind
    text: str
    queue: str = "default"
    call_id: str = ""
    tool: str = ""
    arguments: Json = None
    result: Json = None
    returns: Schema | None = None
    """What an answer's value must fit."""
    expires_seconds: float | None = None
    reason: str = ""
    """Why it is asked, where the text does not say."""
    run: str = ""
    """Of a write in doubt: the ledger's id for the run whose outcome is unknown."""
    once: bool = False
    """That write has `once`, so a result that a person gives must outlast the task."""
    undoing: bool = False
    """Its task is undoing the call that this is about, so no answer makes that call run again."""
    open_to_files: bool = False
    """It asks for text, and a message with files answers it too, as an object with `text` and `files`."""

    @property
    def is_for_user(self) -> bool:
        return is_for_user(self.kind, self.queue)


def is_for_user(kind: str, queue: str) -> bool:
    """The kind counts too, since a tool may name any queue for its approvals."""
    return kind == "confirm" or (kind, queue) == ("question", USER)


class Gap(Struct):
    """A part of the past that the ledger has no record of. A write may have been made in it."""

    id: str
    """A write is put in doubt once for each gap. It is empty for a gap that the first release recorded."""
    reason: str


class Answer(Struct, omit_defaults=True):
    verdict: Verdict
    value: Json = None
    by: str = ""
    comment: str = ""


class OpenReview(Struct):
    """A question as it waits in the store for someone to find it."""

    id: str
    task_id: str
    step: str
    tenant: str
    question: Question
    opened_at: float
    expires_at: float


def review_id(task_id: str, question: Question) -> str:
    return hashlib.blake2b(f"{task_id}\0{question.id}".encode(), digest_size=8).hexdigest()


CONFIRMATION = Question("confirm", "confirm", "", queue="sender")
"""What all confirmations share. The id does not depend on the call, so a task has at most one."""


def confirmation_id(task_id: str) -> str:
    return review_id(task_id, CONFIRMATION)


def corroboration_question(call_id: str) -> Question:
    """The gate must know it by its id, even if a later run of the step does not ask it."""
    return Question(f"{call_id}:corroboration", "approval", "", call_id=call_id)


def check_answer(question: Question, answer: Answer) -> None:
    """Raise InputError if this answer cannot settle this question."""
    if answer.verdict == "answered" and question.kind == "approval":
        raise InputError("An approval covers the call's exact arguments, so it takes no value. Approve or reject it.")
    if answer.verdict == "answered" and question.kind == "confirm":
        raise InputError("A confirmation takes no value. Approve it, or reject it and send a new request.")
    if answer.verdict == "answered" and question.kind == "standing":
        raise InputError("This review takes no value. Approve it if the writes stand, and reject it if not.")
    if question.returns is None or answer.verdict == "rejected":
        return
    from jitney_core.values.schemas import faults

    if answer.verdict == "answered" and (found := faults(question.returns, answer.value)):
        raise InputError(f"The answer does not fit the question. {' '.join(found)}")
    if answer.verdict == "approved" and question.kind == "question" and faults(question.returns, True):
        raise InputError("This question needs a value, not a yes. Answer it, or reject it.")
