"""An event loop in a thread of its own, which keeps one client open for callers that block."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from jitney.client.client import Client
from jitney_core.errors import JitneyError

T = TypeVar("T")
Opener = Callable[[], AbstractAsyncContextManager[Client]]

CLOSED = "The client is closed."


class ClientThread:
    def __init__(self, opener: Opener) -> None:
        """Returns once the client is open, or raises what kept it from opening."""
        self.pid = os.getpid()
        self._opened: Future[Client] = Future()
        self._ended: Future[None] = Future()
        self._leave: Future[None] = Future()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._main, args=(opener,), name="jitney-client", daemon=True)
        self._thread.start()
        try:
            self.client = self._opened.result()
        except BaseException:
            self._leave.set_result(None)  # After Ctrl-C the client may still open, and must then close.
            raise

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        with self._lock:  # So that no call is handed to a loop that has begun to close.
            if fault := self._fault():
                call.close()
                raise JitneyError(fault)
            future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        except CancelledError:
            raise JitneyError(CLOSED) from None
        finally:
            future.cancel()  # After Ctrl-C, the call would otherwise go on with nobody waiting for it.

    def close(self) -> None:
        with self._lock:
            if self.pid != os.getpid() or self._leave.done():
                return
            self._leave.set_result(None)
        self._ended.result()

    def _fault(self) -> str | None:
        if self.pid != os.getpid():
            return "This handle was made before the process forked. Get another from the client."
        if threading.current_thread() is self._thread:
            return "A blocking call from the client's own event loop would never return. Make it from a plain def."
        return CLOSED if self._leave.done() else None

    def _main(self, opener: Opener) -> None:
        try:
            asyncio.run(self._hold(opener))
        except BaseException as error:
            (self._ended if self._opened.done() else self._opened).set_exception(error)
        else:
            self._ended.set_result(None)

    async def _hold(self, opener: Opener) -> None:
        self._loop = asyncio.get_running_loop()
        async with opener() as client:
            self._opened.set_result(client)
            await asyncio.wrap_future(self._leave)
