"""`Context`, through which an agent calls tools, models, memory and people."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack, cast, overload
from weakref import WeakKeyDictionary

from jitney_core.crew.watching import EmittedKind
from jitney_core.errors import DefinitionError, shorten
from jitney_core.models import DEFAULT
from jitney_core.process.clock import Duration
from jitney_core.services.memory_facade import AgentMemory, WorkingMemory
from jitney_core.services.tools import ToolContext
from jitney_core.values.file_type import File
from jitney_workers.calls import waits
from jitney_workers.calls.emit import emit
from jitney_workers.calls.files import open_files
from jitney_workers.calls.local_models import ModelReply, record_model
from jitney_workers.calls.local_tools import LocalOptions, record_tool
from jitney_workers.calls.memory import use_memory
from jitney_workers.calls.models import ask_model
from jitney_workers.calls.once import once
from jitney_workers.calls.questions import ask
from jitney_workers.calls.recorder import Recorder
from jitney_workers.calls.tools import call_tool

P = ParamSpec("P")
T = TypeVar("T")
Pending = Coroutine[Any, Any, T]

_naming_options: ContextVar[bool] = ContextVar("naming_options", default=False)
"""Set while `first` calls its lambdas, so that a plain `def` agent does not block in them."""

current_context: ContextVar["Context | None"] = ContextVar("current_context", default=None)


@dataclass(frozen=True, slots=True)
class Task:
    """The task that a step belongs to."""

    id: str
    text: str
    tenant: str
    user: str
    conversation: str
    labels: Mapping[str, str]


class Context:
    """Every call made through it is recorded. A step that runs again gets the recorded outcomes, errors included.

    An `async def` agent awaits the calls. In a plain `def` agent they block, and return their values.
    """

    def __init__(self, calls: Recorder) -> None:
        self._attempt = calls.attempt
        self._calls = calls
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()

    @staticmethod
    def current() -> "Context | None":
        """That of the step whose code is running, for code that a framework calls. None outside a step."""
        return current_context.get()

    @cached_property
    def _awaited(self) -> WeakKeyDictionary[Pending[Any], Callable[[], waits.Awaited]]:
        """What each call that may be given to `first` would wait for."""
        return WeakKeyDictionary()

    @property
    def task(self) -> Task:
        task = self._attempt.assignment.task
        return Task(self._attempt.task_id, task.text, task.tenant, task.user, task.conversation, dict(task.labels))

    @property
    def cancelled(self) -> bool:
        """Whether this run's result is no longer wanted. Blocking code should poll it, and return."""
        return self._attempt.ended

    @property
    def memory(self) -> AgentMemory:
        memory = AgentMemory(partial(use_memory, self._calls))
        return memory if self._on_loop() else cast(AgentMemory, _Blocking(memory, self._run))

    # The service supplies a tool's `ToolContext`, so the first two forms take it off the front of the parameters.
    @overload
    def call(
        self, tool: Callable[Concatenate[ToolContext, P], Awaitable[T]], /, *args: P.args, **arguments: P.kwargs
    ) -> Pending[T]: ...
    @overload
    def call(
        self, tool: Callable[Concatenate[ToolContext, P], T], /, *args: P.args, **arguments: P.kwargs
    ) -> Pending[T]: ...
    @overload
    def call(self, tool: Callable[P, Awaitable[T]], /, *args: P.args, **arguments: P.kwargs) -> Pending[T]: ...
    @overload
    def call(self, tool: Callable[P, T], /, *args: P.args, **arguments: P.kwargs) -> Pending[T]: ...
    @overload
    def call(self, tool: str, /, **arguments: object) -> Pending[Any]: ...
    def call(self, tool: Callable[..., Any] | str, /, *args: object, **arguments: object) -> Any:
        """Have the tool service run a tool. Raises `ToolError` if it fails, and `Rejected` if a person says no.

        Given the tool's function, a type checker checks the arguments, and the result has the type of its return hint.
        Given a name, it is plain JSON.
        """
        return self._run(call_tool(self._calls, tool, args, arguments))

    @overload
    def model(
        self, prompt: str, *, output: None = None, model: str = DEFAULT, files: Sequence[File] = ()
    ) -> Pending[str]: ...
    @overload
    def model(
        self, prompt: str, *, output: type[T], model: str = DEFAULT, files: Sequence[File] = ()
    ) -> Pending[T]: ...
    @overload
    def model(
        self, prompt: str, *, output: object, model: str = DEFAULT, files: Sequence[File] = ()
    ) -> Pending[Any]: ...
    def model(self, prompt: str, *, output: object = None, model: str = DEFAULT, files: Sequence[File] = ()) -> Any:
        """Ask a model for text, or for a value that fits `output`: a type, or a JSON Schema. It is shown `files`.

        A reply that cannot be used is asked for again, twice at most. Every try counts against the task's budget.
        """
        return self._run(ask_model(self._calls, prompt, output, model, files))

    def record_tool(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Mapping[str, object] | None = None,
        *,
        key: str = "",
        **options: Unpack[LocalOptions],
    ) -> Pending[Any]:
        """Call `function(**arguments)` in this process, as a tool, and return its result as plain JSON.

        It is a write unless `effect` says otherwise, and fails as `call` does. `key` tells equal calls apart.
        """
        return cast(Pending[Any], self._run(record_tool(self._calls, name, function, arguments or {}, key, options)))

    def record_model(
        self,
        model: str,
        function: Callable[[], ModelReply | Awaitable[ModelReply]],
        *,
        prompt: object,
        instructions: object = None,
    ) -> Pending[Any]:
        """Let `function` call a model with a client of its own, and return the `value` of its reply as plain JSON.

        The call is gated, and counts against the budget. A replay knows it by `prompt`, and lets `instructions` differ.
        """
        return cast(Pending[Any], self._run(record_model(self._calls, model, function, prompt, instructions)))

    def files(self, value: object = ...) -> Pending[list[File]]:
        """The files that are attached to the task's message, or else those that a plain JSON `value` refers to."""
        return cast(Pending[list[File]], self._run(open_files(self._attempt, value)))

    @overload
    def ask(
        self, question: str, *, returns: type[T], to: str = "default", expires: Duration | None = None
    ) -> Pending[T]: ...
    @overload
    def ask(
        self, question: str, *, returns: object = None, to: str = "default", expires: Duration | None = None
    ) -> Pending[Any]: ...
    def ask(
        self, question: str, *, returns: object = None, to: str = "default", expires: Duration | None = None
    ) -> Any:
        """Put a question to the people on the queue `to`, and return their answer, or True if they approve.

        Raises `Rejected` if they refuse or it expires. The step gives up its slot while it waits, and then runs again
        from the top.
        """
        call = ask(self._calls, question, returns, to, expires)
        return self._wait(call, lambda: waits.review(question, returns, to, expires))

    def sleep(self, duration: Duration | None = None, *, until: datetime | None = None) -> Pending[None]:
        """Wait for a duration, or until a time that has a zone. The time to wake is fixed at first sight.

        The step gives up its slot while it waits, and then runs again from the top.
        """
        in_order = not self._on_loop() or asyncio.current_task() is self._attempt.code
        awaited = waits.sleep(duration, until, in_order=in_order)
        return self._wait(waits.only(self._calls, "sleep", awaited), lambda: awaited)

    @overload
    def wait_for(self, name: str, *, returns: type[T], timeout: Duration | None = None) -> Pending[T]: ...
    @overload
    def wait_for(self, name: str, *, returns: object = None, timeout: Duration | None = None) -> Pending[Any]: ...
    def wait_for(self, name: str, *, returns: object = None, timeout: Duration | None = None) -> Any:
        """Return the value of the task's next signal of this name, which may have come already. See `Task.send`.

        Raises `TimeoutError` if none comes within `timeout`. The step waits as it does in `sleep`.
        """
        awaited = waits.signal(name, returns, timeout)
        return self._wait(waits.only(self._calls, "wait_for", awaited), lambda: awaited)

    def run(self, playbook: Callable[..., Any] | str, /, **parameters: object) -> Pending[Any]:
        """Run a playbook as steps of this same task, and return its value as plain JSON.

        If it fails, this raises `Fail` with its code and message. The step waits as it does in `sleep`.
        """
        awaited = waits.run(self._attempt.declared, playbook, parameters)
        return self._wait(waits.only(self._calls, "run", awaited), lambda: awaited)

    def first(self, /, **options: Pending[Any] | Callable[[], Pending[Any]]) -> Pending[tuple[str, Any]]:
        """Wait for the first of these calls of `sleep`, `wait_for`, `ask` and `run`. Returns its keyword and value.

        The winner is recorded, and the others are withdrawn: a review closes, a playbook stops, and no signal is used
        up. A plain `def` agent gives each call as a lambda, since it would otherwise block there.
        """
        token = _naming_options.set(True)
        try:
            calls = {label: option() if callable(option) else option for label, option in options.items()}
        finally:
            _naming_options.reset(token)
        for unstarted in filter(inspect.iscoroutine, calls.values()):
            unstarted.close()
        if not calls:
            raise DefinitionError("ctx.first needs something to wait for, as in ctx.first(late=ctx.sleep(60)).")
        for label, call in calls.items():
            if not inspect.iscoroutine(call) or call not in self._awaited:
                raise DefinitionError(
                    f"ctx.first takes calls of ctx.sleep, ctx.wait_for, ctx.ask and ctx.run that have not been "
                    f"awaited, but {label} is {shorten(repr(call), 80)}. In a plain def agent, give each "
                    "as a lambda."
                )
        among = {label: self._awaited[call]() for label, call in calls.items()}
        return self._wait(waits.first(self._calls, "first", among))

    @overload
    def once(self, name: str, function: Callable[[], Awaitable[T]]) -> Pending[T]: ...
    @overload
    def once(self, name: str, function: Callable[[], T]) -> Pending[T]: ...
    def once(self, name: str, function: Callable[[], Any]) -> Any:
        """Read a clock or draw an id, and get the same value when the step is resumed. It is no place for a write."""
        return self._run(once(self._calls, name, function, may_block=not self._on_loop()))

    def emit(self, data: object = None, *, kind: EmittedKind | None = None) -> Pending[None]:
        """Send a chunk to whoever streams the task. A string adds to the step's text, and anything else is a value.

        `kind="reset"` takes the step's text back. Nothing is recorded, and no reader is waited for.
        """
        return cast(Pending[None], self._run(emit(self._attempt, data, kind)))

    def _wait(self, call: Pending[T], awaited: Callable[[], waits.Awaited] | None = None) -> Pending[T]:
        if awaited:
            self._awaited[call] = awaited
        if self._on_loop():
            self._calls.unwinding.waits_on_loop = True
        return call if _naming_options.get() else cast(Pending[T], self._run(call))

    def _on_loop(self) -> bool:
        return threading.get_ident() == self._loop_thread

    def _run(self, call: Pending[Any]) -> Any:
        if self._on_loop():
            return call
        if self.cancelled:  # The loop may be gone by now.
            call.close()
            raise asyncio.CancelledError
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        except Exception:
            if future.cancelled():  # A thread's own CancelledError is one that `except Exception` would swallow.
                raise asyncio.CancelledError from None
            raise


class _Blocking:
    """Wraps the memory API for a plain `def` agent, so that each method blocks and returns its value."""

    def __init__(self, memory: AgentMemory | WorkingMemory, run: Callable[[Pending[Any]], Any]) -> None:
        self._memory = memory
        self._run = run

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._memory, name)
        if inspect.iscoroutinefunction(member):
            return lambda *arguments, **keywords: self._run(member(*arguments, **keywords))
        return _Blocking(member, self._run)
