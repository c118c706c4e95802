"""A review is a question for a person, and its answer."""

from typing import Literal

from msgspec import Struct

from jitney_core.values import Json, Schema

ReviewKind = Literal["approval", "in_doubt", "strayed", "result", "question"]
Verdict = Literal["approved", "rejected", "answered", "expired"]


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


class Answer(Struct, omit_defaults=True):
    verdict: Verdict
    value: Json = None
    by: str = ""
    comment: str = ""
