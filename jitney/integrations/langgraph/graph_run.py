"""One run of a graph. LangGraph resumes an interrupted node from its top, so the node's calls are remembered here."""

import asyncio
import concurrent.futures
import dataclasses
import json
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakSet

from langchain_core.runnables.config import ensure_config
from langgraph._internal._constants import NS_SEP

from jitney import Context, DefinitionError
from jitney.integrations.recording import Recording, plain

T = TypeVar("T")

_unbounded_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


@dataclasses.dataclass
class GraphRun:
    recording: Recording
    loop: asyncio.AbstractEventLoop
    made: dict[tuple[str, int], asyncio.Future[Any]] = dataclasses.field(default_factory=dict)
    """Calls that are still under way are here too: a node may be interrupted, and resumed, before they end."""
    answers: dict[str, Any] = dataclasses.field(default_factory=dict)
    counts: Counter[str] = dataclasses.field(default_factory=Counter)
    """How many times each call has been made since the graph was last started or resumed."""
    writes: list[tuple[str, asyncio.Future[Any]]] = dataclasses.field(default_factory=list)
    """Each with the checkpoint namespace of its node."""
    paths: dict[str, object] = dataclasses.field(default_factory=dict)
    """Where each node that has started is in its own graph, by its checkpoint namespace."""

    def node_path(self) -> list[object]:
        """Which copy of which node is running, in each graph from the outermost. Its task's id differs on a replay."""
        parts = _namespace().split(NS_SEP)
        return [self.paths.get(NS_SEP.join(parts[: depth + 1])) for depth in range(len(parts))]

    async def once_per_node(self, identity: object, call: Callable[[], Awaitable[Any]], *, writes: bool = False) -> Any:
        node = _namespace()
        key = json.dumps([node, plain(identity)], sort_keys=True)
        self.counts[key] += 1
        if (place := (key, self.counts[key])) not in self.made:
            self.made[place] = asyncio.ensure_future(call())
            if writes:
                self.writes.append((node, self.made[place]))
        return await asyncio.shield(self.made[place])

    def has_written(self, node: str) -> bool:
        """Whether this node, or one inside it, has begun a write that has not failed."""
        begun = (write for writer, write in self.writes if writer.startswith(node))
        return any(not write.done() or write.cancelled() or not write.exception() for write in begun)

    def block_on(self, call: Coroutine[Any, Any, T]) -> T:
        """For a plain `def` node, which LangGraph runs in a thread."""
        if asyncio._get_running_loop() is self.loop:
            call.close()
            raise DefinitionError("An async node has called invoke, which would block the worker. Await ainvoke.")
        try:
            return asyncio.run_coroutine_threadsafe(call, self.loop).result()
        except concurrent.futures.CancelledError:  # A node's `except Exception` must not catch it.
            raise asyncio.CancelledError from None


def allow_any_number_of_threads(loop: asyncio.AbstractEventLoop) -> None:
    """LangGraph runs each plain `def` node and tool in the loop's default pool, where it waits in `block_on`.

    The call that it waits for needs that pool too, so a few such nodes side by side would hang the whole process.
    """
    if loop not in _unbounded_loops:
        _unbounded_loops.add(loop)
        loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(sys.maxsize, "asyncio"))


def _namespace() -> str:
    return str(ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns", ""))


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
