"""What an agent's exception means for its step, and how it is shown."""

import asyncio
import concurrent.futures
import os
import traceback

import jitney_core
from jitney_core import limits
from jitney_core.calls import Failure
from jitney_core.errors import DefinitionError, Fail, InputError, Rejected, ServiceError, ToolError, shorten
from jitney_core.values import Json
from jitney_workers.calls.recorder import BudgetSpent

_TRACEBACK_CHARACTERS = 8_000
_OUR_FOLDERS = tuple(
    os.path.dirname(str(file)) + os.sep
    for file in (__file__, jitney_core.__file__, asyncio.__file__, concurrent.futures.__file__)
)


class Stopped(Fail):
    """A model agent's end, short of an answer."""

    def __init__(self, message: str, code: str, details: dict[str, Json]) -> None:
        super().__init__(message, code=code)
        self.details = details


def failure_of(error: BaseException) -> Failure:
    failure = _classify(error)
    failure.code = shorten(str(failure.code), limits.NAME_CHARACTERS)
    failure.traceback = _users_traceback(error)
    return failure


def _classify(error: BaseException) -> Failure:
    match error:
        case BaseExceptionGroup():  # From a TaskGroup. One final failure is enough to make a retry useless.
            return max(map(_classify, error.exceptions), key=lambda failure: failure.final)
        case BudgetSpent():
            return Failure(error.code, _text(error), final=True, details={"limit": error.limit})
        case Stopped():
            return Failure(error.code, _text(error), final=True, details=error.details)
        case Fail() | Rejected():
            return Failure(error.code, _text(error), final=True)
        case ToolError():
            return Failure(error.code, _text(error), final=error.kind == "fatal")
        case ServiceError():
            return Failure(error.code, _text(error))
        case InputError():
            return Failure("invalid_input", _text(error), final=True)
        case DefinitionError():
            return Failure("invalid_definition", _text(error), final=True)
    return Failure("agent_error", f"{type(error).__name__}: {_text(error)}".removesuffix(": "))


def _text(error: BaseException) -> str:
    try:
        return shorten(str(error))
    except Exception:
        return "(its message cannot be shown)"


def _users_traceback(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    parts, has_frames = [whole], False
    while parts:
        part = parts.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OUR_FOLDERS)]
        has_frames |= bool(part.stack)
        context = None if part.__suppress_context__ else part.__context__
        parts += filter(None, [part.__cause__, context, *(part.exceptions or [])])
    if not has_frames:
        return ""
    # Each piece is cut first, so that a huge message cannot push out the frames.
    text = "".join(piece if len(piece) < 1_000 else shorten(piece, 1_000) + "\n" for piece in whole.format())
    if len(text) > _TRACEBACK_CHARACTERS:
        text = "…" + text[-_TRACEBACK_CHARACTERS:]
    return shorten(text, len(text))
