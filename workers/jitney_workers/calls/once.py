"""`ctx.once`: runs a function once, and gives later runs of the step the recorded value."""

import inspect
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from jitney_core import values
from jitney_core.errors import DefinitionError, shorten
from jitney_core.tasks.calls import Checkpoint
from jitney_core.values import Json
from jitney_core.values.file_type import File, with_files
from jitney_core.values.functions import in_thread
from jitney_workers.calls.files import loaded
from jitney_workers.calls.recorder import PendingCall, Recorder, inside
from jitney_workers.calls.type_hints import as_returned_by, check_returned_by

# Clocks and id makers have no return hints, so the checkpoint says which of these its text stands for.
_TYPES = {kind.__name__: kind for kind in (datetime, date, time, timedelta, UUID, Decimal, bytes)}


async def once(calls: Recorder, name: str, function: Callable[[], Any], *, may_block: bool) -> Any:
    if not isinstance(name, str) or not callable(function):
        raise DefinitionError(
            f"ctx.once takes a name and a function, as in ctx.once('now', datetime.now), "
            f"not {shorten(repr(name), 80)} and {shorten(repr(function), 80)}."
        )

    async def perform(call: PendingCall) -> Checkpoint:
        with inside(f"ctx.once({name!r})"):
            value = await in_thread(function, f"once {name}") if may_block else function()
            if inspect.isawaitable(value):
                value = await value
        details: dict[str, Json] = next(({"type": tag} for tag, kind in _TYPES.items() if isinstance(value, kind)), {})
        details |= {"file": True} if isinstance(value, File) else {}
        secrets: list[Json] = []
        data = values.to_json(value, secrets)
        check_returned_by(function, value, data)
        await calls.attempt.files.save_collected()
        return await call.record(data, details=details | ({"secrets": secrets} if secrets else {}))

    checkpoint = await calls.make("once", name, None, perform)
    if tag := checkpoint.details.get("type"):
        return msgspec.convert(checkpoint.value, _TYPES[tag])
    value = with_files(checkpoint.value) if checkpoint.details.get("file") else checkpoint.value
    typed = value if isinstance(value, File) else as_returned_by(function, value)
    return await loaded(calls.attempt, typed, checkpoint.value)
