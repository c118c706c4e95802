"""A message that names the reply that it follows depends on no clock, and can be masked from its first event."""

import time

import pytest
from pydantic import SecretStr

from jitney import App, Plan, TaskRefused, connect
from jitney.client.direct import open_back_ends
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.settings import load_settings
from jitney_core.wire import AgentMessage, TaskRequest
from tests.chat import studio
from tests.conversations.desk import REFUND, Chat, Desk, verdict_on
from tests.streaming.reading import Screen
from tests.support.waiting import until
from tests.upstream.rig import arrived


async def test_only_a_yes_in_reply_to_the_question_confirms_whatever_the_senders_clock_says(sqlite_backend, tmp_path):
    desk, settings = Desk(), load_settings(**sqlite_backend)
    async with desk.app.embedded(tmp_path, **sqlite_backend) as client, open_back_ends(settings) as (bus, _):

        async def say_yes(id, in_reply_to, skew):
            fields = {"jitney.conversation": "c1", "jitney.user": "ana", "jitney.in_reply_to": in_reply_to}
            request = TaskRequest(task_description="yes", parameters=fields)
            message = AgentMessage(task_id=id, task_request=request, sent_at=time.time() + skew)
            await bus.publish([Outgoing(Lane(Topic.TASKS, 0), b"c1", message.SerializeToString())])
            await arrived(client, id)
            return (await verdict_on(client.task(id)))[0]

        chat = Chat(client)
        first, asked = await chat.say("When do you open?"), await chat.say(REFUND)
        assert await say_yes("ahead", first.id, 3_600) == "unclear"
        assert (await client.task("ahead").reply(30)).id == asked.id and not desk.paid
        assert await say_yes("behind", asked.id, -3_600) == "answer"
        assert (await client.task("behind").reply(30)).value == "paid"


async def test_a_secret_that_no_supervisor_has_read_is_not_in_its_status(sqlite_backend):
    async with connect(**sqlite_backend) as client:
        answer = await Chat(client).send(studio.PASSWORD)
        assert (await answer.status()).text == "[secret]"


async def test_a_missing_parameter_is_asked_for_as_a_secret_if_its_use_or_its_name_makes_it_one(tmp_path):
    app = App("bank")

    @app.tool(effect="read")
    def sign_in(word: SecretStr, other: str) -> int:
        return len(word.get_secret_value() + other)

    @app.playbook
    def enter(plan: Plan, word: str, code: str):
        return plan.step("enter", tool=sign_in, input={"word": word, "other": code})

    settings = {"audit": {"secret_fields": ["code"]}, "planner": {"missing_parameter": "ask"}}
    async with app.embedded(tmp_path, **settings) as client:
        chat = Chat(client, playbook="enter")
        tasks = [await chat.send("")]
        for answer in ("horse-1", "horse-22"):
            assert (await tasks[-1].reply(30)).secret
            tasks.append(await chat.send(answer))
        assert (await tasks[-1].reply(30)).value == 15

        tasks.append(await client.submit(playbook="enter", parameters={"code": "c"}))
        [review] = await until(client.reviews.list)
        await review.answer("horse-333")
        assert await tasks[-1].result(30) == 10
        assert "horse" not in str([await task.journal() for task in tasks])


async def test_a_secret_answer_is_in_no_event_stream_listing_or_history(sqlite_backend, tmp_path):
    async with studio.app.embedded(tmp_path, **sqlite_backend) as client:
        chat = Chat(client, skills="talk")
        asked = await chat.say("log in")
        assert asked.secret
        answer = await chat.send(studio.PASSWORD, in_reply_to=asked.id)
        assert (await Screen().read(answer)).text == "Trying [secret]"
        assert (await answer.reply(30)).value == "It has 17 characters"

        late = await chat.send(studio.PASSWORD, in_reply_to=asked.id)
        with pytest.raises(TaskRefused) as refused:
            await late.reply(30)
        assert refused.value.code == "question_closed"

        shown = [await client.tasks()]
        for task in (answer, late, client.task(asked.task_id)):
            shown += [await task.status(), await task.journal()]

        # A source cannot name the question, and a passphrase may read as a request.
        asked = await chat.say("log in")
        unmarked = await chat.send("a b horse?")
        assert (await Screen().read(unmarked)).text == "Trying [secret]"

        async def history():
            turns = (await client.memory.conversation("c1", user="ana")).turns
            return "It has 10" in str(turns) and turns

        shown += [await until(history), await client.task(asked.task_id).journal(), await client.tasks()]
        shown += [await unmarked.status(), await unmarked.journal()]
        assert "horse" not in str(shown)
