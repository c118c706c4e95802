"""What the asyncio tasks of an agent are doing, at the moment when its step could be unwound for a wait.

Unwinding cancels them all. That would put off a branch that is still at work, and would silently drop a timeout or a
race that the agent has put round the wait. asyncio has no interface for either question, so the suspended coroutines
are read.
"""

import asyncio
import gc
from collections.abc import Iterator
from types import CoroutineType, FrameType, MethodType
from typing import Any

_WAITS_ON_OTHER_TASKS = ("asyncio.taskgroups", "asyncio.locks", "asyncio.queues")


def is_at_work(task: asyncio.Task[Any]) -> bool:
    """False if only another task can make it go on."""
    awaited = getattr(task, "_fut_waiter", None)
    if awaited is None or awaited.done():
        return True
    if isinstance(awaited, asyncio.Task) or hasattr(awaited, "_children"):  # The future of a `gather` has children.
        return False
    return not any(
        frame.f_globals.get("__name__") in _WAITS_ON_OTHER_TASKS or _asyncio_function(frame) in ("wait", "wait_for")
        for _, frame in _suspended(task)
    )


def race_in(task: asyncio.Task[Any]) -> str | None:
    """The name of the construct with which the task would stop waiting early, if it is inside one."""
    found = None
    for coroutine, frame in _suspended(task):
        function = _asyncio_function(frame)
        if function in ("wait", "wait_for") and frame.f_locals.get("timeout") is not None:
            return f"asyncio.{function} with a timeout"
        if function == "wait" and frame.f_locals.get("return_when") == asyncio.FIRST_COMPLETED:
            return "asyncio.wait with FIRST_COMPLETED"
        if function == "_wait_for_one":
            return "asyncio.as_completed"
        # An `async with` keeps its manager's bound `__aexit__` on the coroutine's stack.
        managers = (held.__self__ for held in gc.get_referents(coroutine) if isinstance(held, MethodType))
        if any(isinstance(manager, asyncio.Timeout) and manager.when() is not None for manager in managers):
            found = "asyncio.timeout"
    return found


def _suspended(task: asyncio.Task[Any]) -> Iterator[tuple[object, FrameType]]:
    coroutine: object = task.get_coro()
    while isinstance(coroutine, CoroutineType) and coroutine.cr_frame:
        yield coroutine, coroutine.cr_frame
        coroutine = coroutine.cr_await


def _asyncio_function(frame: FrameType) -> str:
    return frame.f_code.co_name if frame.f_globals.get("__name__") == "asyncio.tasks" else ""
