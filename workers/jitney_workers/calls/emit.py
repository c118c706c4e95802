"""`ctx.emit`. Unlike the other calls it is not recorded, so a step that runs again emits again."""

import asyncio
from typing import get_args

from jitney_core import limits, values
from jitney_core.crew.watching import EmittedKind
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json
from jitney_core.values.redaction import redact
from jitney_core.values.secrets import named_in, texts_of
from jitney_workers.attempt import Attempt


async def emit(attempt: Attempt, data: object, kind: EmittedKind | None) -> None:
    kind = kind or ("text" if isinstance(data, str) else "value")
    if kind not in get_args(EmittedKind):
        raise InputError(f"A chunk's kind is {shorten(repr(kind), 80)}. Give text, value, tool or reset.")
    attempt.emit(kind, _text(attempt, data) if kind == "text" else None if kind == "reset" else _value(attempt, data))
    await asyncio.sleep(0)  # An agent that emits in a tight loop must let its chunks be sent, and a cancel arrive.


def _text(attempt: Attempt, data: object) -> Json:
    if not isinstance(data, str):
        raise InputError(f"A chunk of kind 'text' needs a string, and was given {shorten(repr(data), 80)}.")
    if len(data) + (attempt.transcript.characters if attempt.transcript else 0) > limits.STREAMED_CHARACTERS:
        raise InputError(f"A step may emit {limits.STREAMED_CHARACTERS:,} characters of text. Return more as a value.")
    return values.to_json(data)


def _value(attempt: Attempt, data: object) -> Json:
    """The journal never sees the value, so the secrets that only it holds are masked here."""
    marked: list[Json] = []
    value = values.to_json(data, marked)
    if (size := len(values.encode(value))) > limits.CHUNK_BYTES:
        raise InputError(f"An emitted value has {size:,} bytes of JSON, and the limit is {limits.CHUNK_BYTES:,}.")
    names = {name.lower() for name in attempt.settings.audit.secret_fields}
    return redact(value, frozenset([*texts_of(marked), *named_in(value, names)]))
