"""An exception as a user should see it: the message, and the lines of their own code that led to it."""

import os
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import typer

from jitney_core.errors import DefinitionError, InputError, JitneyError, SettingsError

FAILED, MISUSE, INTERRUPTED = 1, 2, 130

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts"))
_PACKAGES = {"jitney", "jitney_core", "jitney_supervisor", "jitney_workers", "jitney_tools", "jitney_memory"}
_FRAMES_SHOWN = 4


@contextmanager
def explained(*, as_json: bool) -> Iterator[None]:
    """Only a bug of Jitney's own leaves this block with its traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # As under `| head`. Typer ends quietly.
    except Exception as raised:
        error = _first(raised)
        places = _users_lines(error)
        if not (places or isinstance(error, JitneyError)):
            raise
        _report(error, places, as_json=as_json)
        if isinstance(error, DefinitionError | InputError | SettingsError):
            raise typer.Exit(MISUSE) from None
        raise typer.Exit(FAILED if isinstance(error, JitneyError) else MISUSE) from None


def _report(error: BaseException, places: list[str], *, as_json: bool) -> None:
    from jitney.cli.display.text import note, show_json

    message = str(error)
    if not isinstance(error, JitneyError):
        message = f"{type(error).__name__}: {error.msg if places and isinstance(error, SyntaxError) else error}"
    note(message, "red")
    for place in places:
        note(f"  {place}", "")
    if as_json:
        show_json({"error": message})


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _users_lines(error: BaseException) -> list[str]:
    places = [(it.filename, it.lineno, it.line) for it in traceback.StackSummary.extract(_users_frames(error))]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno, error.text))
    lines = [f"{_short(path)}, line {number}: {(code or '').strip()}" for path, number, code in places]
    if isinstance(error, JitneyError) and error.__cause__:
        lines += [line for line in _users_lines(error.__cause__) if line not in lines]
    return lines[-_FRAMES_SHOWN:]


def _users_frames(error: BaseException) -> Iterator[tuple[FrameType, int]]:
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        path = frame.f_code.co_filename
        if package not in _PACKAGES and os.path.isfile(path) and not path.startswith(_LIBRARIES):
            yield frame, line


def _short(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
