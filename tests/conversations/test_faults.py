"""Each message is used once and in order, though records repeat and supervisors die."""

import asyncio
from random import Random
from typing import Annotated

import pytest
from pydantic import Field

from jitney import App, Context, Rejected
from jitney_core.bus import Topic
from jitney_core.tasks import events
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from tests.simulation import keys
from tests.simulation.crew import simulate

app = App("form")
Pin = Annotated[str, Field(pattern=r"^pin\d{4}$", json_schema_extra={"secret": True})]


@app.agent
async def form(ctx: Context) -> list[str]:
    if ctx.task.text == "pay":
        try:
            await ctx.ask("Your PIN?", returns=Pin, to="user")
        except Rejected:
            return ["gave up"]
        return [await ctx.ask("To whom?", to="user")]
    if ctx.task.text != "start":
        return [ctx.task.text]
    return [await ctx.ask(f"Field {number}?", to="user") for number in range(3)]


async def open_form(crew, partitions):
    await crew.open(partitions=partitions)
    await crew.supervisor()
    await crew.supervisor()
    await crew.worker(app)
    return lambda text: crew.client.submit(text, task_id=text, skills="form", conversation="c1", user="ana")


@pytest.mark.parametrize("seed", range(6))
def test_of_two_quick_messages_the_first_answers_and_the_second_gets_its_own_turn(seed):
    async def chat(crew):
        chance = Random(seed)
        send = await open_form(crew, chance.randint(1, 4))
        crew.weather.repeat = 0.2
        last, spares = await send("start"), []
        for number in range(3):
            assert (await last.reply()).question == f"Field {number}?"
            await asyncio.sleep(1)
            last = await send(f"answer{number}")
            spares.append(await send(f"spare{number}"))
            await asyncio.sleep(chance.uniform(0, 0.05))
            crew.staying("supervisor")[0].kill()
            await crew.supervisor()
        assert (await last.reply()).value == ["answer0", "answer1", "answer2"]
        assert [await it.result() for it in spares] == [["spare0"], ["spare1"], ["spare2"]]
        await asyncio.sleep(1)
        assert not [*keys.leftovers(crew)]

    simulate(chat, seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_secret_is_masked_in_its_own_task_though_it_names_no_question(seed):
    async def chat(crew):
        chance, shown = Random(seed), []
        await open_form(crew, chance.randint(1, 4))
        crew.weather.repeat = 0.2

        async def say(text):
            await asyncio.sleep(0.01)
            message = await crew.client.submit(text, skills="form", conversation="c1", user="ana")
            await asyncio.sleep(chance.uniform(0, 0.05))
            crew.staying("supervisor")[0].kill()
            await crew.supervisor()
            reply = await message.reply()
            shown.extend([await message.status(), await message.journal()])
            return reply.question or reply.value

        assert await say("pay") == "Your PIN?"
        assert await say("pin1234") == "To whom?"
        assert await say("Ben") == ["Ben"] and shown[-2].text == "Ben"
        assert [await say(text) for text in ("pay", "pin1", "pin12", "pin123")][-1] == ["gave up"]
        assert "pin1" not in str([shown, await crew.client.tasks()])

    simulate(chat, seed)


def test_a_message_that_is_read_after_the_question_but_was_sent_before_it_is_no_answer():
    async def chat(crew):
        send = await open_form(crew, 2)
        first = await send("start")
        await first.reply()
        wire = Request("late", skills="form", conversation="c1", user="ana").to_wire()
        sent_at = (await first.status()).admitted_at
        await crew.publish(Topic.TASKS, AgentMessage(task_id="late", task_request=wire, sent_at=sent_at))
        await asyncio.sleep(1)
        [heard] = crew.promises.events("late", events.MessageHeard)
        assert (heard.outcome, "sent before the question" in heard.reason) == ("in_line", True)

    simulate(chat, 0)
