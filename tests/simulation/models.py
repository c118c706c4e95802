"""A model server in memory that can be slow or down, and what is promised of the calls that reach it."""

import asyncio
from contextvars import ContextVar
from types import SimpleNamespace

from jitney_core.models.exchange import Completion, RequestFailed
from jitney_core.tasks import events
from jitney_core.tasks.calls import Usage
from tests.simulation.promises import require

SETTINGS = {"default": {"name": "simulated", "url": "http://127.0.0.1:1/v1", "retries": 1}}
"""Nothing connects to that address, since `ModelServer` stands in for the client."""

_attempt = ContextVar("attempt", default=None)


async def think(ctx, turn):
    assignment = ctx._attempt.assignment
    _attempt.set((ctx.task.id, assignment.step, assignment.attempt))
    question = f"What is turn {turn}?"
    require(await ctx.model(question) == question, f"10: {ctx.task.id} was given the reply to another question")


class ModelServer:
    prices = SimpleNamespace(missing=())

    def __init__(self, weather):
        self.down_until = 0.0
        self.watch = lambda attempt, question: None
        self._weather = weather

    async def complete(self, prompt, reply_tokens, workarounds, draft=None):
        question = prompt.messages[0].text
        if attempt := _attempt.get():  # Otherwise it is a supervisor that looks whether the model is back.
            self.watch(attempt, question)
        await asyncio.sleep(0.3 + self._weather.delay())
        if asyncio.get_running_loop().time() < self.down_until or self._weather.strikes("lost_answer"):
            raise RequestFailed("status 503")
        self._weather.tally["model replied"] += 1
        return Completion(question, usage=Usage(input_tokens=10, output_tokens=10), model="default")

    async def close(self):
        pass


def check_call(promises, attempt, question):
    """A call is made only with the gate's leave, and never by an attempt that was given its reply."""
    task_id, step, number = attempt
    current, recorded, allowed = 0, False, False
    for event in promises.history[task_id] if not promises.history_lost else ():
        match event:
            case events.StepAssigned() if event.step == step:
                current = event.attempt
            case events.AttemptFailed() if event.step == step and current < number:
                recorded = False
            case events.CallRecorded() if event.step == step and current < number:
                recorded |= event.call.arguments == {"prompt": question}
            case events.CallAllowed() if event.step == step and current == number:
                allowed |= event.call_kind == "model"
    require(allowed or promises.history_lost, f"4: {attempt} called the model without leave")
    require(not recorded, f"2: {attempt} asked the model again: {question}")
