"""People and upstream systems: they submit, signal, answer and retry at random, and remember what they are owed."""

import asyncio
from contextlib import suppress

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.errors import TaskRefused, Unreachable
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.tasks.requests import Request
from jitney_core.tasks.status import TaskState
from jitney_core.wire import AgentMessage, ControlSignal, ReviewAnswer, Selector
from tests.simulation.dormancy import maybe_start_later
from tests.simulation.guesses import guessed
from tests.simulation.keys import maybe_add_key
from tests.simulation.workload import random_order

_TENANTS = ("acme", "bolt", "")
_PRIORITIES = (0, 0, 0, 20, -20)
_SIGNALS = ["CANCEL"] * 2 + ["PRIORITY_CHANGE"] * 3 + ["PAUSE", "PAUSE", "RESUME", "STATUS_QUERY"]


class Users:
    def __init__(self, crew, chance):
        self.orders = {}
        """By the id of each task that reached the bus, retries included."""
        self.signals = {}
        self.published = {}
        """For each task that is known to be on the bus, how many signals had been sent by then."""
        self.poison = self.busy = 0
        self._crew = crew
        self._chance = chance
        self._tasks = crew.promises.tasks
        self._submitted = 0

    async def act(self):
        deeds = {self.submit: 8, self.signal: 5, self.signal_all: 0.8, self.retry: 3, self.garble: 0.3}
        self.busy += 1
        with suppress(Unreachable):
            await self._chance.choices(list(deeds), list(deeds.values()))[0]()
        self.busy -= 1

    async def submit(self):
        chance, crew = self._chance, self._crew
        id, order = f"t{self._submitted}", random_order(chance)
        self._submitted += 1
        request = Request(plan=order.plan, tenant=chance.choice(_TENANTS), labels={"first": id})
        if chance.random() < 0.1:
            request = guessed(order, request)
        if chance.random() < 0.1:
            request.deadline_seconds = chance.uniform(1, 10)
            order.codes.add("deadline_exceeded")
        maybe_start_later(request)
        maybe_add_key(request, chance)
        message = AgentMessage(task_id=id, priority=chance.choice(_PRIORITIES), task_request=request.to_wire())
        message = AgentMessage.FromString(await Blobs(StoredChunks(crew.upstream.store)).wrap(message, 3_600))
        crew.note(f"submit {id}: {str(order.steps)[:1_000]}")
        self.orders[id] = order
        for _ in range(chance.choice([1, 1, 1, 2])):
            await self._publish(Topic.TASKS, message)
        self.published[id] = len(self.signals)

    async def signal(self, task_id=None, kind=None):
        chance = self._chance
        task_id = task_id or f"t{max(0, self._submitted - chance.randint(0, 4))}"  # It may be yet to come.
        await self._send(task_id, self._signal(kind or chance.choice(_SIGNALS)))

    async def signal_all(self):
        signal = self._signal(self._chance.choice(["CANCEL", "PRIORITY_CHANGE"]))
        signal.selector.CopyFrom(Selector(tenant=self._chance.choice(_TENANTS)))
        await self._send("", signal)

    async def retry(self):
        over = [id for id, task in self._tasks.items() if task.state in (TaskState.FAILED, TaskState.CANCELLED)]
        if over := [id for id in over if id in self.orders]:  # A schedule's runs are nobody's order.
            id = self._chance.choice(over)
            self._crew.note(f"retry {id}")
            with suppress(TaskRefused):
                self.orders[(await self._crew.client.task(id).retry()).id] = self.orders[id]

    async def garble(self):
        self.poison += 1
        lane = Lane(self._chance.choice([Topic.TASKS, Topic.CONTROL]), self._any_partition())
        await self._crew.upstream.bus.publish([Outgoing(lane, b"%d" % self.poison, b"\xff\xff\xff")])

    async def keep_answering(self):
        chance = self._chance
        while True:
            await asyncio.sleep(chance.uniform(0.5, 2))
            for review in [review for task in self._tasks.values() for review in task.reviews.values()]:
                if chance.random() < 0.7:
                    verdict = chance.choice(["approved", "approved", "rejected"])
                    answer = ReviewAnswer(review_id=review.id, verdict=verdict)
                    if review.question.kind == "in_doubt" and chance.random() < 0.4:
                        answer.verdict = verdict = "answered"
                        answer.value = b"%d" % review.question.arguments["turn"]
                    self._crew.note(f"{verdict}: {review.task_id} {review.step} {review.question.kind}")
                    await self._publish(Topic.REVIEWS, AgentMessage(task_id=review.task_id, review_answer=answer))

    def _signal(self, kind):
        priority = self._chance.choice(_PRIORITIES) if kind == "PRIORITY_CHANGE" else None
        return ControlSignal(type=kind, new_priority=priority)

    async def _send(self, task_id, signal):
        id = f"signal {len(self.signals)}"
        self.signals[id] = message = AgentMessage(task_id=task_id, message_id=id, control=signal)
        self._crew.note(f"{id}: {ControlSignal.SignalType.Name(signal.type)} {task_id or repr(signal.selector.tenant)}")
        await self._publish(Topic.CONTROL, message)

    async def _publish(self, topic, message):
        await self._crew.publish(topic, message, self._any_partition() if self._chance.random() < 0.3 else None)

    def _any_partition(self):
        return self._chance.randrange(self._crew.broker.partitions)
