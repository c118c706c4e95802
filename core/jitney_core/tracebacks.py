"""A traceback of the user's code, without the frames of Jitney that called it."""

import asyncio
import concurrent.futures
import os
import traceback
from collections.abc import Callable

from jitney_core.errors import shorten

_CHARACTERS = 8_000
_PLUMBING = (__file__, asyncio.__file__, concurrent.futures.__file__)


def users_traceback(error: BaseException, caller: str, mask: Callable[[str], str] = str) -> str:
    """`caller` is a file at the top of the package that ran the code. Empty if no frame is the user's."""
    ours = tuple(os.path.dirname(str(file)) + os.sep for file in (caller, *_PLUMBING))
    whole = traceback.TracebackException.from_exception(error)
    parts, has_frames = [whole], False
    while parts:
        part = parts.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(ours)]
        has_frames |= bool(part.stack)
        context = None if part.__suppress_context__ else part.__context__
        parts += filter(None, [part.__cause__, context, *(part.exceptions or [])])
    if not has_frames:
        return ""
    # Each piece is cut first, so that a huge message cannot push out the frames.
    pieces = map(mask, whole.format())
    text = "".join(piece if len(piece) < 1_000 else shorten(piece, 1_000) + "\n" for piece in pieces)
    if len(text) > _CHARACTERS:
        text = "…" + text[-_CHARACTERS:]
    return shorten(text, len(text))
