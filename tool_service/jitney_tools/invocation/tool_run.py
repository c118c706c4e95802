"""One try at a call: the tool's own code, under its timeout, and what is known when it ends."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

import structlog
from msgspec import Struct

import jitney_tools
from jitney_core.errors import (
    DefinitionError,
    ErrorKind,
    Fail,
    InputError,
    Rejected,
    ServiceError,
    ToolError,
    Unreachable,
    shorten,
)
from jitney_core.process.exceptions import causes_of, contained, text_of, users_traceback
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.files import FileExchange
from jitney_core.services.tools import Raised
from jitney_core.values import Json, schemas
from jitney_core.values.environment import mask_environment
from jitney_core.values.file_type import files_in, may_hold_files
from jitney_core.values.redaction import frames_only
from jitney_core.values.secrets import has_marks
from jitney_tools.contracts.tool import RetryLater, ToolContext, Unsure
from jitney_tools.invocation.checked_call import CheckedCall

log = structlog.get_logger()

BAD_RESULT = "bad_result"

_KINDS = get_args(ErrorKind)
_SEVERITY = {"transient": 0, "recoverable": 1, "fatal": 2}

Proceed = Callable[[], Awaitable[object]]
Interceptor = Callable[[CheckedCall, Proceed], Awaitable[object]]
"""Wraps each try of a tool. What it returns, raises or delays is treated as if the tool had done so."""


class Done(Struct, omit_defaults=True):
    value: Json
    concern: str = ""
    """Why a person must see the value first."""
    reused: str | None = None
    """The task of the earlier call whose result this is, if the tool was not run now. Empty for a client's own call."""
    erased: bool = False
    """Only in the ledger: the call was made, and its value has since been erased."""


class Unknown(Struct):
    """The tool started, and did not say how it ended."""

    reason: str
    code: str
    kind: ErrorKind = "transient"
    retry_after_seconds: float = 0

    def as_failure(self, call: CheckedCall) -> Raised:
        """For a tool that is safe to run again."""
        details = {"retry_after_seconds": self.retry_after_seconds} if self.retry_after_seconds else {}
        ending = "did not finish" if self.kind == "transient" else "failed"
        return Raised(f"Tool {call.contract.name!r} {ending}. {self.reason}", self.code, self.kind, details)


RunOutcome = Done | Raised | Unknown


@dataclass(eq=False, repr=False)
class ToolRun:
    call: CheckedCall
    performer: CheckedCall
    """The call itself, or the same call to a fallback."""
    timeout_seconds: float
    interceptors: Sequence[Interceptor]
    files: FileExchange

    def __post_init__(self) -> None:
        self.seen: RunOutcome | None = None
        """What `outcome` returned. None if the tool was not run."""
        self.seconds = 0.0
        call, caller = self.call, self.call.caller
        self._context = ToolContext(call.global_id, caller.tenant, caller.user, traceparent=caller.traceparent)
        self._task: asyncio.Task[RunOutcome] | None = None
        self._inside_tool = False

    async def outcome(self) -> RunOutcome:
        """Run the tool until it ends or its time is up. After a timeout it may still be running."""
        started = time.monotonic()
        self._task = asyncio.create_task(self._execute(), name=f"tool {self.performer.contract.name}")
        await asyncio.wait([self._task], timeout=self.timeout_seconds)
        self.seconds = time.monotonic() - started
        if self._task.done():
            self.seen = self._task.result()
        else:
            if not self._context.cancelled:
                self.cancel()
            self.seen = Unknown(f"It timed out after {self.timeout_seconds:g} s.", "timeout")
        return self.seen

    async def ending(self) -> RunOutcome:
        """How the tool really ended, however long that takes."""
        assert self._task
        return await asyncio.shield(self._task)

    def after_ending(self, callback: Callable[[], None]) -> None:
        """Call back once the tool has really ended, or now if it has not started."""
        if self._task and not self._task.done():
            self._task.add_done_callback(lambda _: callback())
        else:
            callback()

    def interrupt(self) -> None:
        """Ask the tool to stop. If it has not started, it never will.

        A client's own write that has started goes on, since no task would ask a person about what it left half done.
        """
        goes_on = self._inside_tool and self.call.contract.effect == "write" and not self.call.caller.task_id
        if not (goes_on or self._context.cancelled):
            self.cancel()

    def cancel(self) -> None:
        """Cancel the tool, whatever its effect. If it was interrupted before and went on, this abandons it."""
        self._context.cancelled = True
        if self._task and self._inside_tool:
            self._task.cancel()

    async def _execute(self) -> RunOutcome:
        performer = self.performer
        name = performer.contract.name
        if refusal := await self._load_files():
            return refusal
        if self._context.cancelled:
            return Raised(f"The call to {name!r} was cancelled before it started.", "cancelled", "fatal")
        proceed: Proceed = partial(performer.tool.run, performer.arguments, self._context)
        for interceptor in self.interceptors:
            proceed = partial(interceptor, performer, proceed)
        self._inside_tool = True
        try:
            async with contained():
                with self.files.collecting():
                    outcome = self._done(await proceed())
            await retry_until_reachable(self.files.save_collected)
        except (Exception, asyncio.CancelledError) as error:
            return self._failed(error)
        return outcome

    async def _load_files(self) -> Raised | None:
        """Before the tool starts, so that a file which cannot be had leaves no write in doubt."""
        if not may_hold_files(self.performer.arguments):
            return None
        files = list(files_in(self.performer.typed))
        try:
            await self.files.load(files)
        except Unreachable as error:
            return Raised(str(error), "unreachable", "transient")
        except ServiceError as error:
            return Raised(str(error), error.code, "fatal")
        except InputError as error:
            return Raised(str(error), "invalid_arguments", "fatal")
        self._context._file_data = {file.id: file.data for file in files}
        return None

    def _failed(self, error: BaseException) -> Raised | Unknown:
        """Of a group's errors, one that says nothing of a write's effect outweighs those that say it had none."""
        causes = causes_of(error)
        outcomes = [outcome for cause in causes if (outcome := self._meaning_of(cause))]
        is_write = self.call.contract.effect == "write"
        if len(outcomes) == len(causes) or (not is_write and any(it.kind == "fatal" for it in outcomes)):
            return max(outcomes, key=lambda it: (is_write and isinstance(it, Unknown), _SEVERITY[it.kind]))
        performer = self.performer
        shown = users_traceback(error, jitney_tools.__file__, mask_environment)
        shown = shown or mask_environment(traceback.format_exc())
        if performer.caller.has_secrets or has_marks(performer.contract.input):
            shown = frames_only(shown)
        log.warning("A tool raised an exception.", tool=performer.contract.name, exception=shown)
        raised = ", ".join(f"{type(cause).__name__}({text_of(cause)!r})" for cause in causes[:5])
        return Unknown(shorten(mask_environment(f"It raised {raised}.")), "tool_exception")

    def _meaning_of(self, error: BaseException) -> Raised | Unknown | None:
        """None for an exception that was not raised on purpose."""
        text = shorten(mask_environment(text_of(error)))
        match error:
            case ToolError():
                details = {"retry_after_seconds": error.seconds} if isinstance(error, RetryLater) else {}
                return Raised(text, str(error.code), error.kind if error.kind in _KINDS else "fatal", details)
            case Unsure():
                return Unknown(text, error.code, error.kind, error.seconds)
            case asyncio.CancelledError():
                return Unknown("It was interrupted.", "interrupted")
            case Fail() | Rejected() if self.call.contract.effect != "write":  # Neither says what was done.
                return Raised(text, str(error.code), "fatal")
        return None

    def _done(self, result: object) -> Done | Raised:
        value = None
        parties = [self.call] if self.performer is self.call else [self.call, self.performer]
        try:
            value = self.performer.tool.to_json(result)
            for call in parties:
                if call.contract.output and (faults := schemas.faults(call.contract.output, value)):
                    raise InputError(f"It does not fit the output schema. {' '.join(faults)}")
        except (InputError, DefinitionError) as error:
            if self.call.contract.effect == "read":
                name = self.performer.contract.name
                return Raised(f"Tool {name!r} gave an unusable result. {error}", BAD_RESULT, "recoverable")
            # The effect has happened, so this must not look like a failure that is safe to try again.
            return Done(value, f"The call took effect, but its result is unusable. {error}")
        return Done(value, next(filter(None, (call.concern(result) for call in parties)), ""))
