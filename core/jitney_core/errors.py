"""Every error that Jitney raises on purpose."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, Literal


class JitneyError(Exception):
    """Its message says what was wrong and what to do, so commands show it without a traceback."""

    def __reduce__(self) -> tuple[Any, ...]:
        """By default, a copy in another process is made without the keyword arguments."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class DefinitionError(JitneyError):
    """An agent, tool, playbook or plan cannot work as it was declared."""


class SettingsError(JitneyError):
    """A setting is wrong, or disagrees with what the bus or the store already holds."""


class InputError(JitneyError, ValueError):
    """A value or a file cannot be used."""


class Unreachable(JitneyError):
    """The bus or the store did not answer. The operation may or may not have happened."""


class ServiceError(JitneyError):
    """The tool service or the memory service refused a request."""

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code


class Fail(JitneyError):
    """Raise this in an agent to fail its step for good. Any other exception is retried."""

    code = "failed"  # For a subclass with an `__init__` of its own.

    def __init__(self, message: str, *, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


ErrorKind = Literal["transient", "recoverable", "fatal"]


class ToolError(JitneyError):
    """A tool call failed. Raised by a tool, it promises that nothing was done, so even a write may be tried again."""

    code = "tool_error"
    kind: ErrorKind = "fatal"

    def __init__(self, message: str, *, code: str = "tool_error", kind: ErrorKind = "fatal") -> None:
        super().__init__(message)
        self.code = code
        self.kind = kind


class Rejected(JitneyError):
    """A person said no to a review, or nobody answered it in time."""

    code = "rejected"

    def __init__(self, message: str, *, code: str = "rejected") -> None:
        super().__init__(message)
        self.code = code


class TaskNotFound(JitneyError):
    """No task has this id: it was never submitted, or it has expired."""


class TaskError(JitneyError):
    """A task ended without a result. `partial` holds the `steps` that finished and the `writes` that were made."""

    def __init__(
        self, message: str, *, code: str, step: str | None = None, partial: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.step = step
        self.partial = partial or {"steps": {}, "writes": []}


class TaskFailed(TaskError):
    """A step failed for good, or the deadline passed."""


class TaskCancelled(TaskError):
    """A signal cancelled the task."""


class TaskRefused(TaskError):
    """The task could not be planned, so none of it ran."""


class TaskErased(TaskError):
    """The task ended, and its outcome has since been erased with the rest of its data."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that ends an error about an unknown name with the names most like it."""
    matches = difflib.get_close_matches(name[:200], list(known), n=3, cutoff=0)
    return f"Nearest: {', '.join(matches)}." if matches else "None is known."


def shorten(text: str, limit: int = 2_000) -> str:
    """Cut text to fit a message, and make it safe to encode."""
    if len(text) > limit:
        text = f"{text[:limit]}… ({len(text) - limit} more characters)"
    return text.encode(errors="replace").decode()


_IN_QUERY = re.compile(r"([?&]\w*password=)[^&]*", re.IGNORECASE)
# Up to the last @, since people do not always escape the ones in a password.
_BEFORE_HOST = re.compile(r"^([\w+.-]+://)?.*@", re.DOTALL)


def without_password(url: str) -> str:
    return _BEFORE_HOST.sub(r"\1***@", _IN_QUERY.sub(r"\1***", url))
