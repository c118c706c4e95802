"""An event loop on a virtual clock, whose callbacks belong to processes that can be frozen or killed.

A killed process is one that stays frozen: none of its code runs again, not even a `finally`, until the run is over.
"""

import asyncio
import contextvars
import heapq
import itertools
import random
from contextlib import contextmanager
from unittest.mock import patch

from jitney_core.crew.heartbeat import Heartbeat
from jitney_supervisor.shell.child_process import ChildProcess

_EPOCH = 1_800_000_000.0
_TURNS_WITHOUT_TIME = 200_000

_process = contextvars.ContextVar("process", default=None)


class Process:
    def __init__(self, name):
        self.name = name
        self.frozen = self.dead = False
        self.clock_error = 0.0
        """How far its wall clock is ahead."""
        self.held = []
        """Callbacks that came due while it was frozen."""

    def spawn(self, work):
        context = contextvars.Context()
        context.run(_process.set, self)
        return asyncio.get_running_loop().create_task(work, context=context)

    def freeze(self):
        self.frozen = True

    def kill(self):
        self.frozen = self.dead = True

    def thaw(self):
        if not self.dead:
            self.frozen = False
            asyncio.get_running_loop().resume(self)


def current_process():
    return _process.get()


class _Task(asyncio.Task):
    """Hashed by its number and not by its address, so that a set of tasks has the same order in every run."""

    def __init__(self, work, number, **options):
        self._number = number
        super().__init__(work, **options)

    def __hash__(self):
        return self._number


class _Handle:
    """A callback. A seed makes tens of thousands, and asyncio's own handles spend most of their time on debugging."""

    __slots__ = ("arguments", "callback", "context")

    def __init__(self, callback, arguments, context):
        self.callback = callback
        self.arguments = arguments
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.callback = self.arguments = None

    def cancelled(self):
        return self.callback is None


class VirtualLoop(asyncio.BaseEventLoop):
    get_debug = staticmethod(bool)  # Always False. Every new future asks, so it should not cost a Python call.

    def __init__(self):
        super().__init__()
        self.outside = contextvars.Context()
        """The context of callbacks that belong to no process, such as those of the network."""
        self._now = 0.0
        self._still_turns = 0
        self._numbers = itertools.count()
        self._timers = []
        self._unfinished = {}
        self._interrupted = {}
        self.set_task_factory(self._new_task)

    def time(self):
        return self._now

    def wall_time(self):
        process = _process.get()
        return _EPOCH + self._now + (process.clock_error if process else 0.0)

    def call_soon(self, callback, *args, context=None):
        handle = _Handle(callback, args, context)
        self._ready.append(handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        timer = _Handle(callback, args, context)
        heapq.heappush(self._timers, (self._now + delay, next(self._numbers), timer))
        return timer

    def call_at(self, when, callback, *args, context=None):
        timer = _Handle(callback, args, context)
        heapq.heappush(self._timers, (when, next(self._numbers), timer))
        return timer

    def run_in_executor(self, executor, function, *args):
        async def inline():
            return function(*args)

        return self.create_task(inline())

    def resume(self, process):
        self._ready.extend(process.held)
        process.held.clear()

    def unwind(self):
        """End every task, those of dead processes too, so that none is left to the garbage collector."""
        self.set_exception_handler(lambda *_: None)
        for _ in range(100):
            for process in self._interrupted:
                process.frozen = process.dead = False
                self.resume(process)
            if not self._unfinished:
                return
            for task in list(self._unfinished):
                if process := self._unfinished[task]:
                    process.frozen = False
                task.cancel()
            self.run_until_complete(asyncio.sleep(0.01))

    def _new_task(self, loop, work, context=None, **options):
        task = _Task(work, next(self._numbers), loop=loop, context=context, **options)
        self._unfinished[task] = context.get(_process) if context else _process.get()
        task.add_done_callback(self._forget, context=self.outside)
        return task

    def _forget(self, task):
        del self._unfinished[task]

    def _run_once(self):
        ready, timers = self._ready, self._timers
        self._still_turns += 1
        if self._still_turns > _TURNS_WITHOUT_TIME:
            self._still_turns = 0
            raise RuntimeError("Something spins, and never waits for time to pass.")
        while not ready and not self._stopping:
            if not timers:
                raise RuntimeError("Everything waits, and no timer is set.")
            when, _, timer = heapq.heappop(timers)
            if timer.callback is not None:
                if when > self._now:
                    self._now, self._still_turns = when, 0
                ready.append(timer)
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle.callback is None:
                continue
            if (process := handle.context.get(_process)) and process.frozen:
                process.held.append(handle)
                self._interrupted[process] = None
                continue
            try:
                handle.context.run(handle.callback, *handle.arguments)
            except (SystemExit, KeyboardInterrupt):
                raise
            except BaseException as error:
                self.call_exception_handler({"message": f"Exception in {handle.callback!r}", "exception": error})


def run(main, seed):
    """Run a coroutine on a fresh virtual loop, where every clock and every source of chance follows from the seed."""
    loop = VirtualLoop()
    with _sealed(loop, seed):
        try:
            return loop.run_until_complete(main)
        finally:
            loop.unwind()
            loop.close()


@contextmanager
def _sealed(loop, seed):
    async def no_thread(self):
        await loop.create_future()

    def no_fork(self):
        for number, trial in enumerate(self._trials, 1):
            trial()
            self._finished[:] = number.to_bytes(4)

    state = random.getstate()
    random.seed(f"product {seed}")
    try:
        with (
            patch("os.urandom", random.Random(f"ids {seed}").randbytes),
            patch("time.monotonic", loop.time),
            patch("time.process_time", float),  # Always 0, or a busy machine would degrade the crew.
            patch.object(Heartbeat, "guard_against_stalls", no_thread),
            patch.object(ChildProcess, "run", no_fork),
        ):
            yield
    finally:
        random.setstate(state)
