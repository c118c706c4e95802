"""Running an agent's code for one attempt, and turning its result or exception into the final report."""

import asyncio
import inspect
from functools import partial

import msgspec
import structlog

from jitney_core import limits, values
from jitney_core.crew.degradation import SHARE_UNDER_LOAD, Level
from jitney_core.errors import DefinitionError, Fail, InputError, Rejected, ServiceError, ToolError, shorten
from jitney_core.plans.builder import Plan
from jitney_core.process import logs
from jitney_core.process.exceptions import causes_of, contained, describe_error, text_of, users_traceback
from jitney_core.tasks.calls import Failure, Handoff
from jitney_core.values import Json
from jitney_core.values.functions import in_thread
from jitney_core.values.redaction import frames_only
from jitney_workers.agents import Agent
from jitney_workers.attempt import Final
from jitney_workers.calls.files import loaded
from jitney_workers.calls.recorder import BudgetSpent, Recorder
from jitney_workers.calls.waits import SignalTimeout
from jitney_workers.context import Context, current_context

_log = structlog.get_logger()


class Stopped(Fail):
    """A model agent stopped without an answer."""

    def __init__(self, message: str, code: str, details: dict[str, Json]) -> None:
        super().__init__(message, code=code)
        self.details = details


async def execute(agent: Agent, calls: Recorder) -> None:
    """Returns when the agent's code does, even if that is long after an interruption."""
    attempt = calls.attempt
    if attempt.interrupted:
        return
    trace = logs.trace_id(attempt.assignment.task.traceparent)
    structlog.contextvars.bind_contextvars(task=attempt.task_id, step=attempt.step, trace=trace)
    attempt.code = asyncio.current_task()
    attempt.models.reply_share = SHARE_UNDER_LOAD if Level.LOAD in attempt.assignment.task.degraded else 1.0
    try:
        async with contained(calls.unwinding.note_task):
            with attempt.declared.active(), attempt.files.collecting():
                final = _report_of(await _run_code(agent, calls), agent, calls)
            await attempt.files.save_collected()
    except (Exception, asyncio.CancelledError) as error:
        if attempt.interrupted:
            return
        if attempt.is_aborting():
            attempt.end(None)
            raise  # Not the agent's fault, so it is not reported as a failure.
        failure = _failure_of(error)
        if failure.code == "agent_error":
            shown = frames_only(failure.traceback) if attempt.assignment.task.discreet else failure.traceback
            _log.warning("an agent raised", agent=agent.name, attempt=attempt.number, exception=shown)
        final = {"failed": msgspec.json.encode(failure)}
    finally:
        attempt.code = None
    if not attempt.interrupted:
        attempt.end(final)


async def _run_code(agent: Agent, calls: Recorder) -> object:
    attempt = calls.attempt
    calls.load(attempt.assignment.checkpoints)
    input = attempt.assignment.input or b"{}"
    current_context.set(context := Context(calls))
    code = partial(agent.code.function, **await loaded(attempt, agent.code.arguments(input, context), input))
    if agent.code.is_async:
        return await code()
    thread = in_thread(code, f"agent {agent.name}")
    try:
        result = await asyncio.shield(thread)
    except asyncio.CancelledError:
        if not attempt.interrupted:
            raise
        await thread  # A thread cannot be stopped, so it keeps its slot.
        raise
    # A plain decorator hides that the function under it is async.
    return await result if inspect.isawaitable(result) else result


def _report_of(result: object, agent: Agent, calls: Recorder) -> Final:
    try:
        if isinstance(result, Handoff):
            return {"handed_off": msgspec.json.encode(result), "missed_writes": calls.missed_writes()}
        if isinstance(result, Plan):
            plan = calls.attempt.declared.adopt(result.build())
            return {"expanded": values.encode(plan), "missed_writes": calls.missed_writes()}
        return {"succeeded": values.encode(agent.code.result(result))}
    except InputError as error:
        raise Fail(f"The result of agent {agent.name!r} cannot be used. {error}", code="invalid_result") from None


def _failure_of(error: BaseException) -> Failure:
    # A TaskGroup raises several errors. Prefer a final one, which makes a retry useless, and then one with a code.
    failure = max(map(_classify, causes_of(error)), key=lambda it: (it.final, it.code != "agent_error"))
    failure.code = shorten(str(failure.code), limits.NAME_CHARACTERS)
    failure.traceback = users_traceback(error, __file__)
    return failure


def _classify(error: BaseException) -> Failure:
    text = shorten(text_of(error))
    match error:
        case BudgetSpent():
            return Failure(error.code, text, final=True, details={"limit": error.limit})
        case Stopped():
            return Failure(error.code, text, final=True, details=error.details)
        case Fail() | Rejected():
            return Failure(error.code, text, final=True)
        case SignalTimeout():
            return Failure("timeout", text, final=True)
        case ToolError():
            return Failure(error.code, text, final=error.kind == "fatal")
        case ServiceError():
            return Failure(error.code, text)
        case InputError():
            return Failure("invalid_input", text, final=True)
        case DefinitionError():
            return Failure("invalid_definition", text, final=True)
    return Failure("agent_error", describe_error(error))
