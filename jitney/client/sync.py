"""The client for code that has no event loop. Each method takes its signature from the one that it blocks on."""

import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from jitney.client.blocking import CLOSED, ClientThread, Opener
from jitney.client.client import Client, connect
from jitney.client.dead_letters import DeadLetters
from jitney.client.files import Files
from jitney.client.reviews import Review, Reviews
from jitney.client.schedules import Schedules
from jitney.client.task import Task
from jitney.client.tools import Tools
from jitney.client.transport import Chunk, Event
from jitney.signals import BlockingTaskSignals, SignalOutcome, TaskSignals
from jitney_core.errors import JitneyError
from jitney_core.services.memory_facade import Memory

if TYPE_CHECKING:
    from jitney.app import App

P = ParamSpec("P")
T = TypeVar("T")
Method = Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]


class _Proxy:
    """The blocking side of an object that lives on a client's thread."""

    def __init__(self, thread: ClientThread, target: Any) -> None:
        self._thread = thread
        self._target = target

    def __repr__(self) -> str:
        return repr(self._target)

    def _reach(self) -> tuple[ClientThread, Any]:
        return self._thread, self._target


def _blocking_as(
    wrap: Callable[[ClientThread, Any], T], method: Method[P, Any]
) -> Callable[Concatenate["_Proxy | SyncClient", P], T]:
    @wraps(method)
    def call(self: "_Proxy | SyncClient", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        thread, target = self._reach()
        return wrap(thread, thread.run(method(target, *arguments, **keywords)))

    return call


def _blocking(method: Method[P, T]) -> Callable[Concatenate["_Proxy | SyncClient", P], T]:
    return _blocking_as(lambda _, value: value, method)


class SyncTask(_Proxy, BlockingTaskSignals):
    result = _blocking(Task.result)
    reply = _blocking(Task.reply)
    status = _blocking(Task.status)
    journal = _blocking(Task.journal)

    @property
    def id(self) -> str:
        return str(self._target.id)

    def retry(self, *, replan: bool = False) -> "SyncTask":
        return SyncTask(self._thread, self._thread.run(self._target.retry(replan=replan)))

    def events(self, after: int = 0) -> Iterator[Event]:
        return self._each(self._target.events(after))

    def stream(self, *, until_reply: bool = False) -> Iterator[Chunk]:
        return self._each(self._target.stream(until_reply=until_reply))

    def _each(self, source: AsyncGenerator[T, None]) -> Iterator[T]:
        async def next_one() -> T | None:
            return await anext(source, None)

        async def close() -> None:
            await source.aclose()

        try:
            while (one := self._thread.run(next_one())) is not None:
                yield one
        finally:
            # The client may be closed by now, or Ctrl-C may still be unwinding the generator.
            with suppress(JitneyError, RuntimeError):
                self._thread.run(close())

    def _wait_for(self, send: Callable[[TaskSignals], Coroutine[Any, Any, SignalOutcome]]) -> SignalOutcome:
        return self._thread.run(send(self._target))


def _sync_tasks(thread: ClientThread, tasks: list[Task]) -> list[SyncTask]:
    return [SyncTask(thread, task) for task in tasks]


class SyncReview(_Proxy):
    approve = _blocking(Review.approve)
    reject = _blocking(Review.reject)
    answer = _blocking(Review.answer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` looks for such names on an object that has no target yet.
            raise AttributeError(name)
        return getattr(self._target, name)


class SyncReviews(_Proxy):
    list = _blocking_as(lambda thread, found: [SyncReview(thread, it) for it in found], Reviews.list)


class SyncDeadLetters(_Proxy):
    list = _blocking(DeadLetters.list)
    get = _blocking(DeadLetters.get)
    resend = _blocking(DeadLetters.resend)


class SyncSchedules(_Proxy):
    list = _blocking(Schedules.list)
    pause = _blocking(Schedules.pause)
    resume = _blocking(Schedules.resume)
    trigger = _blocking_as(SyncTask, Schedules.trigger)


class SyncFiles(_Proxy):
    upload = _blocking(Files.upload)
    download = _blocking(Files.download)


class SyncTools(_Proxy):
    call = _blocking(Tools.call)
    find = _blocking(Tools.find)
    health = _blocking(Tools.health)
    switch = _blocking(Tools.switch)


class SyncMemory(_Proxy):
    remember = _blocking(Memory.remember)
    recall = _blocking(Memory.recall)
    forget = _blocking(Memory.forget)
    reinforce = _blocking(Memory.reinforce)
    conversation = _blocking(Memory.conversation)
    invented_sources = _blocking(Memory.invented_sources)
    forbid_source = _blocking(Memory.forbid_source)
    allow_source = _blocking(Memory.allow_source)


class SyncClient:
    """A `Client` whose calls block. It takes the arguments of `jitney.connect`, and any number of threads may share it.

    It connects at its first call, and again after a failure to connect or a fork, so it can be made at import.
    """

    def __init__(
        self,
        *,
        bus: str | None = None,
        store: str | None = None,
        url: str | None = None,
        token: str | None = None,
        **settings: Any,
    ) -> None:
        self._opener: Opener = partial(connect, bus=bus, store=store, url=url, token=token, **settings)
        self._thread: ClientThread | None = None
        self._lock = threading.Lock()
        self._closed = False

    @classmethod
    def embedded(cls, app: "App", directory: str | os.PathLike[str] = ".jitney", **settings: Any) -> Self:
        """Run every role on a thread of this process, as `app.embedded` does."""
        return cls._opened_by(partial(app.embedded, directory, **settings))

    submit = _blocking_as(SyncTask, Client.submit)
    tasks = _blocking(Client.tasks)
    workers = _blocking(Client.workers)
    cancel_all = _blocking(Client.cancel_all)
    set_priority_all = _blocking(Client.set_priority_all)
    retryable = _blocking_as(_sync_tasks, Client.retryable)
    retry_all = _blocking_as(_sync_tasks, Client.retry_all)
    erase = _blocking(Client.erase)
    erasure = _blocking(Client.erasure)
    degradation = _blocking(Client.degradation)
    set_degradation = _blocking(Client.set_degradation)
    route = _blocking(Client.route)

    def task(self, task_id: str) -> SyncTask:
        thread, client = self._reach()
        return SyncTask(thread, client.task(task_id))

    @property
    def reviews(self) -> SyncReviews:
        thread, client = self._reach()
        return SyncReviews(thread, client.reviews)

    @property
    def dead_letters(self) -> SyncDeadLetters:
        thread, client = self._reach()
        return SyncDeadLetters(thread, client.dead_letters)

    @property
    def schedules(self) -> SyncSchedules:
        thread, client = self._reach()
        return SyncSchedules(thread, client.schedules)

    @property
    def files(self) -> SyncFiles:
        thread, client = self._reach()
        return SyncFiles(thread, client.files)

    @property
    def tools(self) -> SyncTools:
        thread, client = self._reach()
        return SyncTools(thread, client.tools)

    @property
    def memory(self) -> SyncMemory:
        thread, client = self._reach()
        return SyncMemory(thread, client.memory)

    def close(self) -> None:
        """Calls that are still waiting raise JitneyError."""
        with self._lock:
            self._closed = True
        if self._thread:
            self._thread.close()

    def __enter__(self) -> Self:
        self._reach()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def _opened_by(cls, opener: Opener) -> Self:
        client = cls()
        client._opener = opener
        return client

    def _reach(self) -> tuple[ClientThread, Client]:
        with self._lock:
            if self._closed:
                raise JitneyError(CLOSED)
            if self._thread is None or self._thread.pid != os.getpid():  # Threads do not survive a fork.
                self._thread = ClientThread(self._opener)
            return self._thread, self._thread.client
