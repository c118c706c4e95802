"""A real worker and real services on a real bus, with the test in the supervisor's place."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack

import msgspec

from jitney_core import values
from jitney_core.bus import Lane, Topic, open_bus
from jitney_core.crew.mailbox import addressed, parse
from jitney_core.plans.declarations import Declarations
from jitney_core.process.background import Background
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.services.host import ServiceHost
from jitney_core.settings import Settings
from jitney_core.store import open_store
from jitney_core.tasks.calls import Answered, Checkpoint, Failure, GateRequest, Go, Park, attempt_digest
from jitney_core.tasks.reviews import Answer
from jitney_core.wire import AgentMessage, Assignment, GateAnswer, Recall, Stop, TaskInfo
from jitney_core.wire.partitioning import partition_of
from jitney_memory.service import MemoryService
from jitney_tools.service import ToolService
from jitney_tools.sources.python import PythonTool
from jitney_workers.agents import Agent
from jitney_workers.worker import Worker
from tests.support.waiting import until

FINAL = ("succeeded", "expanded", "failed", "handed_back")


def agent(function, **options):
    return Agent(function, skills="work", **{"name": function.__name__} | options)


def tool(function, **options):
    return PythonTool(function, **options)


class Run:
    """One attempt, as the supervisor sees it."""

    def __init__(self, rig, task_id, step, attempt):
        self.rig, self.task_id, self.step, self.attempt = rig, task_id, step, attempt
        self.reports = rig.reports[task_id, step, attempt]

    @property
    def kinds(self):
        return [report.WhichOneof("what") for report in self.reports]

    @property
    def checkpoints(self):
        return self._decoded("checkpoint", Checkpoint)

    @property
    def gates(self):
        return self._decoded("gate_request", GateRequest)

    @property
    def questions(self):
        return [question for request in self.gates for question in request.questions]

    async def end(self, kind):
        await until(lambda: set(self.kinds) & set(FINAL))
        assert self.kinds[-1] == kind, self.reports[-1]
        return getattr(self.reports[-1], kind)

    async def value(self):
        return values.decode(await self.end("succeeded"))

    async def failure(self):
        return msgspec.json.decode(await self.end("failed"), type=Failure)

    async def stop(self, **options):
        await self.rig.send(self.task_id, stop=Stop(step=self.step, attempt=self.attempt, **options))

    async def recall(self):
        await self.rig.send(self.task_id, recall=Recall(step=self.step, attempt=self.attempt))

    async def is_held(self):
        return attempt_digest(self.task_id, self.step, self.attempt) in (await self.rig.presence()).held

    async def let_go(self):
        async def is_gone():
            return not await self.is_held()

        await until(is_gone)

    async def again(self, **options):
        """The next attempt, with all that this one recorded."""
        sent = self.rig.sent[self.task_id, self.step, self.attempt]
        earlier = msgspec.json.decode(sent.checkpoints or b"[]", type=list[Checkpoint])
        checkpoints = msgspec.json.encode(earlier + self.checkpoints)
        options = {"checkpoints": checkpoints, "writes": self.rig.writes[self.task_id]} | options
        input = values.decode(sent.input)
        return await self.rig.assign(sent.agent, input, task_id=self.task_id, attempt=self.attempt + 1, **options)

    def _decoded(self, field, kind):
        found = [getattr(report, field) for report in self.reports if report.HasField(field)]
        return [msgspec.json.decode(data, type=kind) for data in found]


class Rig:
    def __init__(self, backend):
        self.settings = Settings(**backend, backoff_seconds=0)
        self.reports = defaultdict(list)
        self.sent = {}
        self.presences = []
        self.answers = {}
        self.writes = defaultdict(list)
        self.stack = AsyncExitStack()
        self.working = AsyncExitStack()
        self._tasks = 0

    async def __aenter__(self):
        self.bus = await open_bus(self.settings)
        self.stack.push_async_callback(self.bus.close)
        self.store = await open_store(self.settings)
        self.stack.push_async_callback(self.store.close)
        self.blobs = Blobs(StoredChunks(self.store))
        reader = await self.bus.reader()
        self.stack.push_async_callback(reader.close)
        self.background = Background()
        self.stack.push_async_callback(self.background.close)
        self.background.spawn(self._supervise(reader))
        return self

    async def __aexit__(self, *_):
        await self.working.aclose()
        await self.stack.aclose()
        assert not self.background.crash.done(), self.background.crash.result()

    async def start(self, *agents, tools=(), memory=False, drain_seconds=0):
        shared = {"bus": self.bus, "store": self.store, "settings": self.settings}
        enter = self.stack.enter_async_context
        if tools:
            service = await enter(ToolService("app", "1", tools, **shared))
            host = ServiceHost(
                "tools", service.handlers, background=self.background, manifest=lambda: service.manifest, **shared
            )
            await enter(host.running())
        if memory:
            remembering = await enter(MemoryService(self.store, self.settings, self.bus.partitions))
            handlers = remembering.handlers | StoredChunks(self.store).handlers()
            await enter(ServiceHost("memory", handlers, background=self.background, **shared).running())
        agents = [each if isinstance(each, Agent) else agent(each) for each in agents]
        settings = self.settings.model_copy(update={"drain_seconds": drain_seconds})
        declared = Declarations("app")
        for each in tools:
            declared.add_tool(each.name, each.signature)
        self.worker = Worker(declared, "1", agents, [], bus=self.bus, settings=settings, background=self.background)
        self.first_agent = agents[0].name
        self.heartbeat = await self.working.enter_async_context(self.worker.running())

    async def send(self, task_id, **content):
        value = await self.blobs.wrap(AgentMessage(task_id=task_id, **content), 60)
        await self.bus.publish([addressed(self.worker.address, value)])

    async def assign(self, agent=None, input=None, *, task_id=None, attempt=1, priority=0, task=None, **options):
        self._tasks += 1
        task_id = task_id or f"task-{self._tasks}"
        self.sent[task_id, "step", attempt] = assignment = Assignment(
            step="step",
            attempt=attempt,
            agent=agent or self.first_agent,
            input=values.encode(input or {}),
            task=TaskInfo(**task or {}),
            **options,
        )
        await self.send(task_id, assignment=assignment, priority=priority)
        return Run(self, task_id, "step", attempt)

    async def presence(self):
        """A heartbeat made after the worker has read all that was sent, and read after all that it has reported."""
        seen = len(self.presences)
        await self.send("", manifest_wanted={})
        await until(lambda: any(presence.manifest for presence in self.presences[max(seen, 1) :]))
        return self.presences[-1]

    def answer(self, question, verdict, value=None, **details):
        self.answers[question.id] = Answer(verdict, value, **details)

    def rule(self, task_id, request):
        """The gate. None leaves the request unanswered."""
        for question in request.questions:
            if (answer := self.answers.get(question.id)) is None:
                return Park("review")
            if answer.verdict != "approved" or request.kind == "ask":
                return Answered(answer)
        if request.write and request.call_id not in self.writes[task_id]:
            self.writes[task_id].append(request.call_id)
        return Go()

    async def _supervise(self, reader):
        lanes = [Lane(Topic.REPORTS, partition) for partition in range(self.bus.partitions)]
        reader.follow(dict.fromkeys([*lanes, Lane(Topic.PRESENCE, 0)], 0))
        while True:
            records = await reader.read(500, 30)
            for record in sorted(records, key=lambda record: record.lane.topic is Topic.PRESENCE):
                message = await self.blobs.unwrap(parse(record))
                if message.HasField("presence"):
                    self.presences.append(message.presence)
                elif not message.report.HasField("doubt"):
                    assert record.key == message.task_id.encode()
                    assert record.lane.partition == partition_of(message.task_id, self.bus.partitions)
                    assert message.sender_id == self.worker.address.id
                    await self._take(message.task_id, message.report)
            await asyncio.sleep(0)

    async def _take(self, task_id, report):
        self.reports[task_id, report.step, report.attempt].append(report)
        if report.HasField("gate_request"):
            request = msgspec.json.decode(report.gate_request, type=GateRequest)
            if ruling := self.rule(task_id, request):
                answer = GateAnswer(
                    step=report.step, attempt=report.attempt, request_id=request.id, ruling=msgspec.json.encode(ruling)
                )
                await self.send(task_id, gate_answer=answer)
