"""Real customers' messages, from the bus to an answer."""

import asyncio
import random

import pytest

import jitney
from benchmarks.routing import load
from tests.support.crew import ROLES, Crew
from tests.support.data import ROOT

BANK = f"""
import sys

sys.path.insert(0, {str(ROOT)!r})

from benchmarks.routing import load
from jitney import App, Context, Plan

app = App("bank")


@app.agent(skills={{"reply": 1}})
async def teller(ctx: Context, topic: str, amount: float | None) -> dict:
    return {{"topic": topic, "question": ctx.task.text, "amount": amount}}


def declare(topic, examples):
    @app.playbook(name=topic, examples=examples)
    def answer(plan: Plan):
        return plan.step("reply", skills="reply", input={{"topic": topic, "amount": None}})


for intent, examples in load("Banking77")[0].items():
    declare(intent.rstrip("?"), examples)


@app.playbook(examples=["Donate $5 to charity", "I want to give to a good cause", "Make a donation for me"])
def donate(plan: Plan, amount: float):
    return plan.step("reply", skills="reply", input={{"topic": "donate", "amount": amount}})
"""


@pytest.mark.slow
async def test_customers_messages_are_answered_and_nonsense_is_refused(backend, tmp_path):
    sample = random.Random(2).sample(load("Banking77")[1], 100)
    (tmp_path / "bank.py").write_text(BANK)
    with Crew(tmp_path, backend, app=tmp_path / "bank.py") as crew:
        await (crew.serve_each(*ROLES) if backend["bus"].startswith("kafka") else crew.serve(*ROLES))
        async with jitney.connect(**backend) as client:

            async def ask(text):
                return await (await client.submit(text)).result(timeout=120)

            answers = await asyncio.gather(*(ask(message.text) for message in sample), return_exceptions=True)
            right = 0
            for (text, intent), answer in zip(sample, answers, strict=True):
                if not isinstance(answer, jitney.TaskRefused):
                    assert answer["question"] == text
                    right += answer["topic"] == intent.rstrip("?")
            assert right >= 72  # Over three standard errors below the rate on all the messages.

            assert (await ask("Please donate $12.50 to the animal charity"))["amount"] == 12.5
            with pytest.raises(jitney.TaskRefused, match="needs 'amount'"):
                await ask("I would like to make a donation to charity")

            nonsense = "purple elephants dance at dawn"
            route = await client.route(nonsense)
            with pytest.raises(jitney.TaskRefused) as refusal:
                await ask(nonsense)
            assert route.playbook is None
            assert len(route.candidates) == 5
            assert all(name in str(refusal.value) for name in route.candidates[:3])


async def test_an_empty_new_version_retires_an_app(tmp_path):
    app = jitney.App("post", version="1")

    @app.agent
    def tracker() -> str:
        return "On its way."

    @app.playbook(examples=["Where is my parcel?"])
    def track(plan: jitney.Plan):
        return plan.step("look", skills="tracker")

    async def route_with(running):
        async with running.embedded(tmp_path) as client:
            return (await client.route("Where is my parcel?")).playbook

    assert await route_with(app) == "track"
    assert await route_with(jitney.App("other")) == "track"
    assert await route_with(jitney.App("post", version="2")) is None
    assert await route_with(jitney.App("other")) is None
