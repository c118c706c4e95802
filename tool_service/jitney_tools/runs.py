"""One try at a call: the tool's own code, under its timeout, and what is known when it ends."""

import asyncio
from typing import get_args

import structlog
from msgspec import Struct

from jitney_core import values
from jitney_core.errors import ErrorKind, InputError, ToolError, shorten
from jitney_core.services.tools import Raised
from jitney_core.values import Json
from jitney_tools.calls import Call
from jitney_tools.context import ToolContext

log = structlog.get_logger()

_KINDS = get_args(ErrorKind)


class Done(Struct, omit_defaults=True):
    value: Json
    concern: str = ""
    """Why a person must see the value first."""


class Unknown(Struct):
    """The tool started, and did not say how it ended."""

    reason: str
    code: str

    def as_failure(self, call: Call) -> Raised:
        """For a tool that is safe to run again."""
        return Raised(f"Tool {call.contract.name!r} did not finish. {self.reason}", self.code, "transient")


Outcome = Done | Raised | Unknown


class Run:
    def __init__(self, call: Call, default_timeout_seconds: float) -> None:
        self.call = call
        self._timeout_seconds = call.contract.timeout_seconds or default_timeout_seconds
        self._context = ToolContext(call.global_id, call.caller.tenant, call.caller.user)
        self._task: asyncio.Task[Outcome] | None = None
        self._inside_tool = False

    async def outcome(self) -> Outcome:
        """Run the tool until it ends or its time is up. After a timeout it may still be running."""
        self._task = asyncio.create_task(self._execute(), name=f"tool {self.call.contract.name}")
        await asyncio.wait([self._task], timeout=self._timeout_seconds)
        if self._task.done():
            return self._task.result()
        self.interrupt()
        return Unknown(f"It timed out after {self._timeout_seconds:g} s.", "timeout")

    async def ending(self) -> Outcome:
        """How the tool really ended, however long that takes."""
        assert self._task
        return await asyncio.shield(self._task)

    def interrupt(self) -> None:
        """Ask the tool to stop. If it has not started, it never will."""
        if not self._context.cancelled:
            self._cancel()

    def abandon(self) -> None:
        """Stop waiting for a tool that was interrupted and goes on."""
        self._cancel()

    def _cancel(self) -> None:
        self._context.cancelled = True
        if self._task and self._inside_tool:
            self._task.cancel()

    async def _execute(self) -> Outcome:
        name = self.call.contract.name
        if self._context.cancelled:
            return Raised(f"The call to {name!r} was cancelled before it started.", "cancelled", "fatal")
        self._inside_tool = True
        try:
            return self._done(await self.call.tool.run(self.call.arguments, self._context))
        except ToolError as error:
            return Raised(shorten(str(error)), str(error.code), error.kind if error.kind in _KINDS else "fatal")
        except asyncio.CancelledError:
            return Unknown("It was interrupted.", "interrupted")
        except (Exception, SystemExit) as error:
            caller = self.call.caller
            log.warning(
                "A tool raised an exception.", tool=name, task_id=caller.task_id, step=caller.step, exc_info=True
            )
            return Unknown(shorten(f"It raised {error!r}."), "tool_exception")

    def _done(self, result: object) -> Done | Raised:
        try:
            value = values.to_json(result)
        except InputError as error:
            if self.call.contract.effect == "read":
                return Raised(
                    f"Tool {self.call.contract.name!r} gave an unusable result. {error}", "bad_result", "fatal"
                )
            # The effect has happened, so this must not look like a failure that is safe to try again.
            return Done(None, f"The call took effect, but its result was lost. {error}")
        return Done(value, self.call.concern(result))
