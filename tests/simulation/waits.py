"""Tasks that sleep and take named signals, and the promise that no signal is lost or used twice."""

import asyncio
from collections import Counter
from contextlib import suppress

from jitney import Context
from jitney_core.bus import Topic
from jitney_core.errors import Unreachable
from jitney_core.tasks import events
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage, ControlSignal
from tests.simulation.workload import Order

_TURNS = 4


async def listener(ctx: Context):
    """It races a signal against the clock several times, while another branch makes a write."""

    async def listen():
        turns = [await ctx.first(scan=ctx.wait_for("scan", returns=int), late=ctx.sleep(0.8)) for _ in range(_TURNS)]
        return [value for label, value in turns if label == "scan"]

    async def work():
        await ctx.sleep(0.3)
        await ctx.call("upsert", turn=0)

    return (await asyncio.gather(listen(), work(), return_exceptions=True))[0]


class Listening(Order):
    def accepts(self, result):
        return True  # It depends on when the signals came, so `Couriers.wrongs` checks it against the journal.


class Couriers:
    def __init__(self, crew, app, users, chance):
        app.agent(listener, capacity=1)
        self._crew = crew
        self._users = users
        self._chance = chance
        self._sent = {}
        """The task and the value of each signal, by its message's id."""
        self._ids = []

    async def act(self):
        self._users.busy += 1
        self._ids.append(id := f"w{len(self._ids)}")
        with suppress(Unreachable):
            await asyncio.gather(self._submit(id), self._send_all(id))
        self._users.busy -= 1

    def wrongs(self):
        promises = self._crew.promises
        for message_id, (task_id, value) in self._sent.items():
            taken = any(it.outcome in ("applied", "unknown_so_far") for it in promises.answers[message_id])
            received = Counter(it.value for it in promises.events(task_id, events.SignalReceived))
            if not promises.answers[message_id] or (taken and received[value] != 1):
                yield f"11: {message_id} has no answer, or was taken and journaled {received[value]} times"
        for task_id in filter(promises.tasks.__contains__, self._ids):
            yield from self._wrong_uses(task_id)

    def _wrong_uses(self, task_id):
        kept, used, began = [], {"agent": [], "step": []}, {}
        for event in self._crew.promises.history[task_id]:
            match event:
                case events.SignalReceived():
                    kept.append(event.value)
                case events.WaitBegan() if began.setdefault((event.step, event.wait), event) is not event:
                    yield f"11: a wait of {task_id} began twice"
                case events.WaitEnded(winner=winner) if winner.signal:
                    if not kept or kept.pop(0) != winner.value:
                        yield f"11: {task_id} used a signal twice, or out of order"
                    used[event.step].append(winner.value)
                case events.WaitEnded(winner=winner) if kept and (winner.label == "late" or winner.timed_out):
                    yield f"11: a wait of {task_id} timed out while it had a signal"
        ended = self._crew.promises.tasks[task_id].ended
        if ended and ended.value is not None and ended.value != [used["agent"], *(used["step"] or [None])]:
            yield f"11: {task_id} gave {ended.value}, and its signals were {used}"

    async def _submit(self, id):
        await asyncio.sleep(self._chance.uniform(0, 1))
        steps = [
            {"id": "nap", "sleep": self._chance.uniform(0, 2)},
            {"id": "agent", "skills": "listener"},
            {"id": "step", "wait_for": "scan", "after": "nap", "timeout": 2, "optional": True},
        ]
        request = Request(plan={"steps": steps, "result": [{"$step": "agent"}, {"$step": "step"}]}, tenant="acme")
        await self._crew.publish(Topic.TASKS, AgentMessage(task_id=id, task_request=request.to_wire()))
        self._users.orders[id] = Listening(steps)

    async def _send_all(self, id):
        chance = self._chance
        for value in range(chance.randint(0, 5)):
            for copy in range(chance.choice([1, 1, 2])):
                await asyncio.sleep(chance.expovariate(2))
                signal = ControlSignal(type="SEND", name="scan", value=b"%d" % value, id=str(value))
                message = AgentMessage(task_id=id, message_id=f"scan {id} {value} {copy}", control=signal)
                await self._crew.publish(Topic.CONTROL, message)
                self._sent[message.message_id] = id, value
