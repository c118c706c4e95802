"""Questions for a person: `ctx.ask`, and the review of a tool's result."""

import math
from collections.abc import Awaitable
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from jitney_core import limits
from jitney_core.errors import InputError, shorten
from jitney_core.process import clock
from jitney_core.tasks.calls import CallError, Checkpoint
from jitney_core.tasks.reviews import Answer, Question, ReviewKind
from jitney_core.values import Json, Schema
from jitney_core.values.type_schemas import schema_of
from jitney_workers.calls.files import loaded
from jitney_workers.calls.recorder import PendingCall, Recorder
from jitney_workers.calls.type_hints import as_type


def question_of(text: str, returns: object, queue: str, expires: clock.Duration | None) -> Question:
    """It has no id yet, since that comes from the call."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"The question is {shorten(repr(text), 80)}. Give some words.")
    if not isinstance(queue, str) or not 0 < len(queue) <= limits.NAME_CHARACTERS:
        raise InputError(f"`to` is {shorten(repr(queue), 80)}. Give the name of a queue.")
    schema = None if returns is None else schema_of(returns)
    text = shorten(text, limits.VALUE_BYTES // 8)
    return Question("", "question", text, queue, returns=schema, expires_seconds=_seconds(expires))


async def ask(
    calls: Recorder, text: str, returns: object, queue: str, expires: clock.Duration | None, open_to_files: bool = False
) -> Any:
    question = replace(question_of(text, returns, queue, expires), open_to_files=open_to_files)

    async def perform(call: PendingCall) -> Checkpoint:
        return await _ask_at_gate(call, replace(question, id=f"{call.id}:question", call_id=call.id), if_approved=True)

    about = {"question": question.text, "to": queue, "returns": question.returns}
    answer = await calls.make("ask", "question", about, perform)
    return (
        answer.value if returns is None else await loaded(calls.attempt, as_type(returns, answer.value), answer.value)
    )


async def review_result(calls: Recorder, question: Question) -> Json:
    """The result that the question shows, or the one that a person put in its place."""
    about = {"call": question.call_id, "tool": question.tool}
    answer = await calls.make(
        "ask", "result", about, lambda call: _ask_at_gate(call, question, if_approved=question.result)
    )
    return answer.value


async def hand_over(calls: Recorder, reason: str, text: str, output: Schema | None, *, draft: Json = None) -> Json:
    """A person's answer in an agent's place. It is known by its `reason`, since a replay may word it otherwise."""

    def perform(call: PendingCall) -> Awaitable[Checkpoint]:
        kind: ReviewKind = "question" if draft is None else "result"
        returns = output or {"type": "string"}
        question = Question(f"{call.id}:{kind}", kind, text, call_id=call.id, result=draft, returns=returns)
        return _ask_at_gate(call, question, if_approved=True if draft is None else draft)

    return (await calls.make("ask", "handover", {"reason": reason}, perform)).value


async def record_answer(
    call: PendingCall,
    answer: Answer,
    subject: str,
    *,
    wrote: bool = False,
    idempotent: bool = False,
    not_called: bool = False,
) -> Checkpoint:
    """Let a person's answer, or the lack of one, be the call's outcome."""
    facts = {"verdict": answer.verdict, "by": answer.by, "not_called": not_called}
    details: dict[str, Json] = {name: fact for name, fact in facts.items() if fact}
    error = refusal_of(answer, subject)
    value = None if error else answer.value
    return await call.record(value, error=error, details=details, wrote=wrote, idempotent=idempotent)


def refusal_of(answer: Answer, subject: str) -> CallError | None:
    if answer.verdict in ("approved", "answered"):
        return None
    if answer.verdict == "expired":
        message = f"Nobody answered in time about {subject}."
    else:
        message = f"{answer.by or 'A reviewer'} rejected {subject}{f': {answer.comment}' if answer.comment else '.'}"
    return CallError("rejected", shorten(message), answer.verdict)


async def _ask_at_gate(call: PendingCall, question: Question, *, if_approved: Json) -> Checkpoint:
    answer = await call.gate(question) or Answer("approved")
    if answer.verdict == "approved":
        answer.value = if_approved
    subject = f"the result of {question.tool}" if question.tool else f"the question {shorten(question.text, 200)!r}"
    return await record_answer(call, answer, subject)


def _seconds(expires: clock.Duration | None) -> float | None:
    if expires is None:
        return None
    if not isinstance(expires, int | float | timedelta) or not 0 < clock.seconds(expires) < math.inf:
        raise InputError(f"`expires` is {expires!r}. Give seconds or a timedelta, above zero.")
    return clock.seconds(expires)
