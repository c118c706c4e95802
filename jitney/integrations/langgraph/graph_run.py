"""One run of a graph. LangGraph resumes an interrupted node from its top, so the node's calls are remembered here."""

import asyncio
import concurrent.futures
import dataclasses
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from langchain_core.runnables.config import ensure_config

from jitney import Context, DefinitionError
from jitney.integrations.recording import Recording, plain

T = TypeVar("T")


@dataclasses.dataclass
class GraphRun:
    recording: Recording
    loop: asyncio.AbstractEventLoop
    made: dict[tuple[str, int], asyncio.Future[Any]] = dataclasses.field(default_factory=dict)
    """Calls that are still under way are here too: a node may be interrupted, and resumed, before they end."""
    answers: dict[str, Any] = dataclasses.field(default_factory=dict)
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    """How many times each call has been made since the graph was last started or resumed."""

    async def once_per_node(self, identity: object, call: Callable[[], Awaitable[Any]], *, unique: bool = False) -> Any:
        """A `unique` identity means one call however often it comes, as when a node's own policy retries it."""
        node = ensure_config().get("configurable", {}).get("checkpoint_ns")
        key = json.dumps([node, plain(identity)], sort_keys=True)
        self.counts[key] += not unique
        if (place := (key, self.counts[key])) not in self.made:
            self.made[place] = asyncio.ensure_future(call())
        try:
            return await asyncio.shield(self.made[place])
        except Exception:
            if unique:
                self.made.pop(place, None)
            raise

    def block_on(self, call: Coroutine[Any, Any, T]) -> T:
        """For a plain `def` node, which LangGraph runs in a thread."""
        if asyncio._get_running_loop() is self.loop:
            call.close()
            raise DefinitionError("An async node has called invoke, which would block the worker. Await ainvoke.")
        try:
            return asyncio.run_coroutine_threadsafe(call, self.loop).result()
        except concurrent.futures.CancelledError:  # A node's `except Exception` must not catch it.
            raise asyncio.CancelledError from None


_current: ContextVar[GraphRun | None] = ContextVar("graph_run")


@contextmanager
def running(state: GraphRun | None) -> Iterator[None]:
    """With None, models and tools behave as their own classes do."""
    token = _current.set(state)
    try:
        yield
    finally:
        _current.reset(token)


def current_run() -> GraphRun | None:
    try:
        return _current.get()
    except LookupError:
        if Context.current():
            raise DefinitionError("In a step, start the graph with jitney.integrations.langgraph.run.") from None
        return None


def node_path() -> object:
    """Which node is running, and which of its copies. Unlike its task's id, this is the same on a replay."""
    return ensure_config().get("metadata", {}).get("langgraph_path")
