"""What users' code raises: keeping it from ending the process, and finding what it means however it is wrapped."""

import asyncio
import concurrent.futures
import os
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import jitney_core
from jitney_core.errors import shorten

_in_users_code: ContextVar[bool] = ContextVar("in_users_code", default=False)
_on_task: ContextVar[Callable[["asyncio.Task[Any]"], None] | None] = ContextVar("on_task", default=None)


class Aborted(Exception):
    """Carries, as its cause, an exception that asyncio cannot carry or would stop the event loop for."""


def tamed(error: BaseException) -> BaseException:
    """The error in a form that a task or a future can hold."""
    if isinstance(error, Exception | asyncio.CancelledError) and not isinstance(error, StopIteration):
        return error
    aborted = Aborted(describe_error(error))
    aborted.__cause__ = error
    return aborted


def causes_of(error: BaseException) -> list[BaseException]:
    """The exceptions inside any groups. A cancellation beside others is only their consequence, and is left out."""
    if isinstance(error, Aborted) and error.__cause__:
        return causes_of(error.__cause__)
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    causes = [cause for inner in error.exceptions for cause in causes_of(inner)]
    return [cause for cause in causes if not isinstance(cause, asyncio.CancelledError)] or causes[:1]


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:  # Its `__str__` is users' code too.
        return "(its message cannot be shown)"


def describe_error(error: BaseException) -> str:
    return shorten(f"{type(error).__name__}: {text_of(error)}".removesuffix(": "))


@asynccontextmanager
async def contained(on_task: Callable[["asyncio.Task[Any]"], None] | None = None) -> AsyncIterator[None]:
    """Run users' code, so that only an `Exception` or a cancellation comes out of it or of any task that it starts.

    `on_task` is given each such task, as it is started.
    """
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
    task, was_inside = asyncio.current_task(), _in_users_code.get()
    _in_users_code.set(True)
    outer = _on_task.get()
    _on_task.set(on_task)
    try:
        yield
    except (Exception, asyncio.CancelledError):
        raise
    except BaseException as error:
        if not _is_running(task):
            raise
        raise tamed(error) from error
    finally:
        _in_users_code.set(was_inside)
        _on_task.set(outer)
        if task and task.cancelling() and _is_running(task):
            # The code may have cancelled its own task and returned. That must not hit whoever records its outcome.
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)


def _is_running(task: "asyncio.Task[Any] | None") -> bool:
    """False while Python closes a coroutine that was left behind, which it does by raising GeneratorExit in it."""
    return task is not None and asyncio.current_task(task.get_loop()) is task


class _TaskFactory:
    """asyncio stops the whole loop when any task raises SystemExit or KeyboardInterrupt, whoever is awaiting it."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> "asyncio.Task[Any]":
        guarded = _without_exit(work) if _in_users_code.get() and asyncio.iscoroutine(work) else work
        task: asyncio.Task[Any] = (
            self._previous(loop, guarded, **options) if self._previous else asyncio.Task(guarded, loop=loop, **options)
        )
        if guarded is not work:  # If the task is cancelled before it starts, nothing else awaits or closes it.
            task.add_done_callback(lambda _: work.close())
            if on_task := _on_task.get():
                on_task(task)
        return task


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    task = asyncio.current_task()
    try:
        return await work
    except (SystemExit, KeyboardInterrupt, GeneratorExit) as error:  # The last would close whoever awaits the task.
        if not _is_running(task):
            raise
        raise tamed(error) from error


_CHARACTERS = 8_000
_PLUMBING = (jitney_core.__file__, asyncio.__file__, concurrent.futures.__file__)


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
