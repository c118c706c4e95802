"""The real roles and the real client, each in a process of its own on the virtual loop, with the promises watched."""

import asyncio
import inspect
from contextlib import AsyncExitStack, contextmanager
from functools import partial, wraps
from random import Random
from socket import gethostname
from unittest.mock import patch

import structlog

from jitney.client import Client
from jitney.client.direct import DirectTransport
from jitney_core.bus import Lane, Outgoing
from jitney_core.crew import lifeline
from jitney_core.errors import ToolError, Unreachable
from jitney_core.models import chain
from jitney_core.plans.declarations import Declarations
from jitney_core.process.background import Background
from jitney_core.services.blobs import StoredChunks
from jitney_core.services.host import ServiceHost
from jitney_core.settings import Settings
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.wire import Lifeline
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.service import Supervisor
from jitney_tools.service import ToolService
from jitney_workers.agents import tool_runner
from jitney_workers.worker import Worker
from tests.simulation import guesses, loop, restores
from tests.simulation.bus import Broker, MemoryBus
from tests.simulation.models import ModelServer, check_call
from tests.simulation.network import Link, Weather
from tests.simulation.promises import Broken, Promises
from tests.simulation.store import Database, MemoryStore


class Node(loop.Process):
    def __init__(self, crew, name):
        super().__init__(name)
        self.traps = {}
        self.bus = MemoryBus(crew.broker, Link(crew.broker, self, self.traps))
        self.store = MemoryStore(crew.database, Link(crew.database, self, self.traps))
        self.role = None
        """The Supervisor, Worker or ToolService in it."""
        self.started = asyncio.Event()
        self.leaving = asyncio.Event()

    @property
    def staying(self):
        return not (self.dead or self.leaving.is_set())

    def leave(self):
        """As on SIGTERM."""
        self.leaving.set()

    def __await__(self):
        yield from self.started.wait().__await__()
        return self


class Crew:
    """Starting a role returns its node at once. Await the node to wait until it runs."""

    def __init__(self, seed):
        self.weather = Weather(Random(f"weather {seed}"))
        self.failure = asyncio.get_running_loop().create_future()
        self.nodes = []
        self.lifelines = False
        """Whether supervisors can see at once that a worker has died."""
        self._background = Background()
        self._background.crash.add_done_callback(lambda crash: self.fail(crash.result()))
        self.journey = []
        """What was done to the crew, and when."""

    async def open(self, partitions=2, **settings):
        """Returns a client."""
        self.settings = Settings(**settings)
        self.broker, self.database = Broker(self.weather, partitions), Database(self.weather)
        self.promises = Promises(partitions, self.settings)
        self.broker.watch = self._watching(self.promises.published)
        self.database.watch = self._watching(self.promises.committed)
        self.model = ModelServer(self.weather)
        self.model.watch = self._watching(partial(check_call, self.promises))
        self.upstream = Node(self, "client")
        self.client = Client(DirectTransport(self.upstream.bus, self.upstream.store, self.settings))
        return self.client

    def supervisor(self, accepted_loss=""):
        async def start(node, stack, shared):
            node.role = Supervisor(store=node.store, accepted_loss=accepted_loss, verify=True, **shared)
            await stack.enter_async_context(node.role.running())

        return self._start("supervisor", start)

    def worker(self, app):
        async def start(node, stack, shared):
            agents, playbooks = list(app.agents.values()), list(app.playbooks.values())
            node.role = Worker(app.declared, app.version, agents, playbooks, stall_guard=False, **shared)
            heartbeat = await stack.enter_async_context(node.role.running())
            if self.lifelines:
                heartbeat.offer(Lifeline(host="127.0.0.1", port=self.nodes.index(node) + 1, machine=gethostname()))

        return self._start("worker", start)

    def tool_runner(self):
        async def start(node, stack, shared):
            node.role = Worker(Declarations(BUILT_IN_APP), "1", [tool_runner()], [], stall_guard=False, **shared)
            await stack.enter_async_context(node.role.running())

        return self._start("runner", start)

    def tools(self, app):
        async def start(node, stack, shared):
            node.role = service = ToolService(
                app.name, app.version, list(app.tools.values()), bus=node.bus, store=node.store, settings=self.settings
            )
            service.interceptors.append(self._before_tool)
            await stack.enter_async_context(service)
            host = ServiceHost("tools", service.handlers, store=node.store, manifest=lambda: service.manifest, **shared)
            await stack.enter_async_context(host.running())

        return self._start("tools", start)

    def memory(self):
        """Only the part that keeps large values."""

        async def start(node, stack, shared):
            host = ServiceHost("memory", StoredChunks(node.store).handlers(), store=node.store, **shared)
            await stack.enter_async_context(host.running())

        return self._start("memory", start)

    async def connect_to_model(self, _):
        return self.model

    async def wait_for_death(self, line):
        while not self.nodes[line.port - 1].dead:
            await asyncio.sleep(0.25)

    def staying(self, role):
        return [node for node in self.nodes if node.name.startswith(role) and node.staying]

    async def publish(self, topic, message, partition=None):
        """As an upstream producer would, which may have a partitioner of its own."""
        home = partition_of(message.task_id, self.broker.partitions)
        lane = Lane(topic, home if partition is None else partition)
        await self.upstream.bus.publish([Outgoing(lane, message.task_id.encode(), message.SerializeToString())])

    def beside(self, work):
        """Run this until the story ends."""
        self._background.spawn(work)

    def note(self, what):
        self.journey.append(f"{asyncio.get_running_loop().time():8.3f}  {what}")

    def fail(self, error):
        if self._expects_halts and restores.is_expected(error):
            self.note(str(error)[:150])
        elif not self.failure.done():
            self.note(f"FAILED: {error!r}")
            self.failure.set_result(error)

    @property
    def _expects_halts(self):
        return hasattr(self, "promises") and self.promises.history_lost

    def _start(self, role, start):
        node = Node(self, f"{role} {len(self.nodes)}")
        self.nodes.append(node)
        node.spawn(self._live(node, start))
        return node

    async def _live(self, node, start):
        background = Background()
        background.crash.add_done_callback(lambda crash: (self.fail(crash.result()), node.leave()))
        try:
            async with AsyncExitStack() as stack:
                await start(node, stack, {"bus": node.bus, "settings": self.settings, "background": background})
                node.started.set()
                await node.leaving.wait()
        except Exception as error:
            if node.started.is_set() or not isinstance(error, Unreachable):  # A role may refuse to start in an outage.
                self.fail(error)
        node.kill()

    async def _before_tool(self, call, proceed):
        self._watching(self.promises.tool_runs)(call)
        self._watching(guesses.check_write)(self.promises, call)
        try:
            return await proceed()
        except ToolError:
            self.promises.tool_did_nothing(call)
            raise

    def _watching(self, check):
        def watch(*arguments):
            try:
                if not self.failure.done():
                    check(*arguments)
            except Exception as error:
                self.fail(error)

        return watch


def simulate(story, seed=0):
    """Run `await story(crew)`. The first broken promise, crashed role or logged error ends it, and is raised."""

    async def main():
        crew = Crew(seed)
        asyncio.get_running_loop().set_exception_handler(lambda _, context: crew.fail(Broken(context)))
        deaths = patch.object(lifeline, "wait_for_death", crew.wait_for_death)
        with _errors_to(crew), patch.object(chain, "_connected", crew.connect_to_model), deaths:
            telling = asyncio.create_task(story(crew))
            await asyncio.wait([telling, crew.failure], return_when=asyncio.FIRST_COMPLETED)
            error = crew.failure.result() if crew.failure.done() else telling.exception()
            crew.failure.cancel()
        if error:
            error.journey = crew.journey
            raise error
        return telling.result()

    with _errors_to(None):
        return loop.run(main(), seed)


def simulated(test):
    """Make a test of a story whose first parameter is the crew. It fails after twenty virtual minutes."""
    signature = inspect.signature(test)

    @wraps(test)
    def run(**fixtures):
        async def story(crew):
            async with asyncio.timeout(1_200):
                await test(crew, **fixtures)

        simulate(story)

    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run


@contextmanager
def _errors_to(crew):
    def fail(_logger, _method, entry):
        if crew:
            crew.fail(Broken(f"An error was logged: {entry.pop('event')}\n{entry.pop('exception', '')}\n{entry}"))
        raise structlog.DropEvent

    before = structlog.get_config() if structlog.is_configured() else None
    structlog.configure(
        processors=[structlog.processors.format_exc_info, fail],
        wrapper_class=structlog.make_filtering_bound_logger("error"),
    )
    try:
        yield
    finally:
        structlog.configure(**before) if before else structlog.reset_defaults()
