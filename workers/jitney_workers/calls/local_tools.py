"""`ctx.record_tool`: a function that runs here, in the worker, under the tool service's checks and ledger.

It is the exchange of `ctx.call`, with the function run between two requests. A worker that is cut short there sends
nothing: the run's lease lapses, and the service puts the write in doubt.
"""

import asyncio
import inspect
import itertools
import math
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, TypedDict, get_args

import structlog

from jitney_core import values
from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.errors import DefinitionError, Fail, InputError, Rejected, ToolError, nearest, shorten
from jitney_core.plans.manifest import Effect
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.exceptions import text_of, users_traceback
from jitney_core.services.tools import (
    BEGIN_LOCAL,
    END_LOCAL,
    RENEW_LOCAL,
    LocalBeat,
    LocalCall,
    LocalEnding,
    LocalRun,
    Lost,
    Raised,
    Returned,
    ToolCall,
    ToolReply,
)
from jitney_core.values import Json
from jitney_core.values.environment import mask_environment
from jitney_core.values.functions import in_thread
from jitney_core.values.redaction import frames_only
from jitney_workers.calls.recorder import PendingCall, Recorder, exception_for, inside
from jitney_workers.calls.tools import Exchange

_log = structlog.get_logger()

IN_DOUBT = "in_doubt"
"""The code of a `Rejected` about a write that may have taken effect."""


class LocalOptions(TypedDict, total=False):
    """Each means what it does in `@app.tool`."""

    effect: Effect
    needs_approval: str | bool
    queue: str
    timeout: clock.Duration


async def record_tool(
    calls: Recorder,
    name: str,
    function: Callable[..., Any],
    arguments: Mapping[str, object],
    key: str,
    options: LocalOptions,
) -> Json:
    if not (isinstance(name, str) and callable(function) and isinstance(arguments, Mapping)):
        raise DefinitionError(
            "ctx.record_tool takes a name, a function and a dict of its arguments, as in "
            "ctx.record_tool('refund', refund, {'order_id': 'A-1'})."
        )
    check_options(name, options)
    try:
        plain = values.to_json(dict(arguments))
    except InputError as error:
        raise InputError(f"Tool {name!r} cannot be given these arguments. {error}") from None
    turn, bound = calls.next_turn(name), partial(function, **arguments)
    checkpoint = await calls.settle(
        "tool", name, plain, lambda call: _LocalExchange(call, turn, bound, options).run(), key=key
    )
    if (failure := checkpoint.error) is None:
        return checkpoint.value
    if failure.type == "rejected" and checkpoint.wrote:
        raise Rejected(f"{failure.message} It may have taken effect.", code=IN_DOUBT)
    raise exception_for(failure)


def check_options(name: str, options: LocalOptions) -> None:
    """The service checks the rule and the queue, when they are first needed."""
    if unknown := min(options.keys() - (known := LocalOptions.__optional_keys__), default=None):
        raise DefinitionError(f"Tool {name!r} has no option {unknown!r}. {nearest(unknown, known)}")
    if (effect := options.get("effect", "write")) not in get_args(Effect):
        raise DefinitionError(f"Tool {name!r}: effect is {effect!r}. Give one of {', '.join(get_args(Effect))}.")
    timeout = options.get("timeout", 1)
    if not (isinstance(timeout, int | float | timedelta) and 0 < clock.seconds(timeout) < math.inf):
        raise DefinitionError(f"Tool {name!r}: timeout is {timeout!r}. Give a finite number of seconds above 0.")


async def result_of(function: Callable[[], Any], name: str) -> Any:
    """A plain function may block, so it gets a thread."""
    result = function() if inspect.iscoroutinefunction(function) else await in_thread(function, name)
    return await result if inspect.isawaitable(result) else result


class _LocalExchange(Exchange):
    def __init__(self, call: PendingCall, turn: int, function: Callable[[], Any], options: LocalOptions) -> None:
        super().__init__(call, call.name, turn)
        self._attempt = call.recorder.attempt
        self._function = function
        self._options = options
        self._effect = options.get("effect", "write")
        self._misuse: DefinitionError | None = None

    async def _answer(self, asked: ToolCall) -> ToolReply:
        call = LocalCall(asked, {name: value for name, value in self._options.items() if name != "timeout"})
        is_unguarded = self._effect == "read" and not self._options.get("needs_approval")
        run = LocalRun() if is_unguarded else await self._attempt.request(BEGIN_LOCAL, call, asked.id)
        if isinstance(run, Raised) and run.code == "invalid_definition":
            raise DefinitionError(run.message)
        if not isinstance(run, LocalRun):
            return run
        reply = await (self._under_lease(call, run) if run.id else self._outcome())
        if self._misuse:  # Nothing is recorded, so that the call is made once its code has been put right.
            raise self._misuse
        if isinstance(reply, Lost):
            return Raised(f"Tool {asked.tool!r} did not finish. {reply.reason}", reply.code, "transient")
        return reply

    async def _under_lease(self, call: LocalCall, run: LocalRun) -> ToolReply:
        """A write goes on after one cancellation. It may be in a thread, and to abandon it would leave a doubt."""
        running = asyncio.create_task(self._run_and_report(call, run))
        try:
            return await (asyncio.shield(running) if self._effect == "write" else running)
        except asyncio.CancelledError:
            return await running

    async def _run_and_report(self, call: LocalCall, run: LocalRun) -> ToolReply:
        renewing = asyncio.create_task(self._keep_renewing(run))
        try:
            outcome = await self._outcome()
            return await self._attempt.request(END_LOCAL, LocalEnding(call, run, outcome), call.call.id)
        finally:
            await stop_tasks(renewing)

    async def _keep_renewing(self, run: LocalRun) -> None:
        for count in itertools.count(1):
            await asyncio.sleep(run.lease_seconds / BEATS_PER_LEASE)
            await self._attempt.request(RENEW_LOCAL, LocalBeat(run, count))

    async def _outcome(self) -> Returned | Raised | Lost:
        attempt, name = self._attempt, self._call.name
        if attempt.ended:  # A cancel has come while the start was being recorded.
            return Raised(f"Tool {name!r} was not run, since its step was stopped.", "revoked", "fatal")
        seconds = clock.seconds(self._options.get("timeout", attempt.settings.tools.timeout_seconds))
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                with inside(f"ctx.record_tool({name!r})"):
                    result = await result_of(self._function, f"tool {name}")
        except Exception as error:
            return Lost(f"It timed out after {seconds:g} s.", "timeout") if limit.expired() else self._meaning_of(error)
        try:
            value = values.to_json(result)
        except InputError as error:
            return Lost(f"It returned, but its result is unusable. {error}", "bad_result")
        await attempt.files.save_collected()
        return Returned(value, self._effect)

    def _meaning_of(self, error: Exception) -> Raised | Lost:
        text = shorten(mask_environment(text_of(error)))
        match error:
            case ToolError():
                return Raised(text, str(error.code), error.kind)
            case Fail() | Rejected() if self._effect != "write":  # Neither says what was done.
                return Raised(text, str(error.code), "fatal")
            case DefinitionError():
                self._misuse = error
        shown = users_traceback(error, __file__, mask_environment)
        shown = frames_only(shown) if self._attempt.may_know_secrets else shown
        _log.warning("A tool raised an exception.", tool=self._call.name, exception=shown)
        return Lost(f"It raised {type(error).__name__}({text!r}).", "tool_exception")
