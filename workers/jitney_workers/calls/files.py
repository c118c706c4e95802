"""Giving an agent the bytes of the files that it is handed."""

from collections.abc import Sequence
from typing import TypeVar

from jitney_core import values
from jitney_core.errors import Fail, InputError, ServiceError, shorten
from jitney_core.services.files import UNKNOWN_FILE
from jitney_core.values import Json
from jitney_core.values.file_names import VIEWABLE_TYPES
from jitney_core.values.file_type import File, files_in, may_hold_files, referenced_in
from jitney_workers.attempt import Attempt

T = TypeVar("T")


async def load(attempt: Attempt, files: list[File]) -> None:
    """A file that is not there fails the step for good, since another attempt would not find it either."""
    try:
        await attempt.files.load(files)
    except ServiceError as error:
        if error.code != UNKNOWN_FILE:
            raise
        raise Fail(str(error), code=UNKNOWN_FILE) from None


async def loaded(attempt: Attempt, typed: T, source: Json | bytes) -> T:
    """A value that was read from `source` as some type, once each `File` in it has its bytes."""
    if may_hold_files(source):
        await load(attempt, list(files_in(typed)))
    return typed


def attached(attempt: Attempt) -> list[File]:
    """What came with the task's message, still without bytes."""
    return referenced_in(values.decode(attempt.assignment.task.files or b"[]"))


def is_viewable(file: File) -> bool:
    return file.media_type in VIEWABLE_TYPES and file.size > 0


def viewable(files: Sequence[File]) -> Sequence[File]:
    """Raises `InputError` unless a model can be shown them all."""
    if not isinstance(files, list | tuple):
        raise InputError(f"The files are {shorten(repr(files), 80)}. Give a list.")
    for file in files:
        if not (isinstance(file, File) and is_viewable(file)):
            raise InputError(
                f"A model cannot be shown {shorten(repr(file), 300)}. It takes pictures (PNG, JPEG, GIF, WebP) "
                "and PDFs. Put the text of any other file in the prompt."
            )
    return files


async def open_files(attempt: Attempt, value: object) -> list[File]:
    """`ctx.files`."""
    files = attached(attempt) if value is ... else referenced_in(values.to_json(value))
    await attempt.files.save_collected()
    await load(attempt, files)
    return files
