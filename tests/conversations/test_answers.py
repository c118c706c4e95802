"""The user's next message answers the turn's question, and nothing else does."""

import pytest

import jitney
from jitney import Context, File, TaskCancelled, TaskFailed
from jitney.client.direct import open_back_ends
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.settings import load_settings
from jitney_core.wire import AgentMessage, TaskRequest
from tests.conversations.desk import REFUND, Chat, Desk, recorded, verdict_on
from tests.support.waiting import until
from tests.web.rig import TOKENS, http, secret, web_role


async def test_one_loop_carries_a_chat_through_questions_to_the_value(tmp_path):
    async with Desk().app.embedded(tmp_path, partitions=4) as client:
        chat = Chat(client, skills="tailor", on_busy="replace")
        first = await chat.send("A shirt")
        assert (await first.reply(30)).question == "Which size?"
        assert (await chat.say("large", user="ben")).value == "own turn: large"
        assert "Please give one of small, large" in (await chat.say("not large")).question
        answer = await chat.send("The large one, please.")
        assert (await answer.reply(30)).question == "Where shall it go?"
        assert await answer.result() == {"continues": first.id}
        reply = await chat.say("5 Mill Lane")
        assert (reply.task_id, reply.value, reply.question) == (first.id, "large to 5 Mill Lane", "")
        assert [it["outcome"] for it in await recorded(first, "message_heard")] == ["unclear", "answer", "answer"]
        turns = (await client.memory.conversation("c1", user="ana")).turns
        assert [(it.text, it.reply) for it in turns] == [
            ("A shirt", "Which size?"),
            ("large", "Where shall it go?"),
            ("5 Mill Lane", "large to 5 Mill Lane"),
        ]


async def test_a_message_from_before_the_question_waits_for_a_turn_of_its_own(tmp_path):
    desk = Desk()
    async with desk.app.embedded(tmp_path) as client:
        chat = Chat(client, skills="tailor")
        first, early = await chat.send("slow shirt"), await chat.send("small")
        assert (await verdict_on(early))[0] == "in_line"
        desk.release.set()
        await first.reply(30)
        await chat.say("large")
        other = await chat.send("What else do you sell?")
        assert (await other.reply(30)).value == "own turn: What else do you sell?"
        assert await early.result(30) == "own turn: small"
        with pytest.raises(TaskCancelled, match="its question lapsed"):
            await first.result()


async def test_only_a_clear_yes_confirms_and_anything_of_substance_lets_the_confirmation_lapse(tmp_path):
    desk = Desk()
    async with desk.app.embedded(tmp_path) as client:
        chat = Chat(client)
        for *hedges, last in (["yes, but make it 50"], ["Tell me your opening hours"], ["不要"], ["hm", "eh", "yes?"]):
            asking = await chat.send(REFUND)
            assert (await asking.reply(30)).confirmation
            for hedge in hedges:
                assert (await chat.say(hedge)).question.endswith("Please answer yes or no.")
            await chat.send(last, on_busy="refuse")
            with pytest.raises(TaskFailed, match=r"lapsed|did not confirm") as caught:
                await asking.result(30)
            assert caught.value.code == "not_confirmed"
        await until(lambda: "Tell me your opening hours" in desk.started)
        assert desk.paid == []
        await chat.say(REFUND)
        assert (await chat.say("not yes")).confirmation
        assert (await chat.say("好的，谢谢！")).value == "paid"
        assert desk.paid == [(7, 20)]


async def test_a_question_for_one_file_is_asked_again_if_several_come(tmp_path):
    desk = Desk()

    @desk.app.agent
    async def scan(ctx: Context) -> str:
        return (await ctx.ask("Your receipt?", returns=File, to="user")).name

    async with desk.app.embedded(tmp_path) as client:
        chat, files = Chat(client, skills="scan"), [File("a.txt", b"a"), File("b.txt", b"b")]
        await chat.say("I paid")
        assert (await chat.say("", files=files)).question == "Your receipt? Please attach one file to your message."
        assert (await chat.say("", files=files[1:])).value == "b.txt"


async def test_a_missing_parameter_is_asked_of_the_user(tmp_path):
    desk = Desk()
    async with desk.app.embedded(tmp_path) as client:
        chat = Chat(client, confirmed=True)
        assert (await chat.say("I want my money back")).question == "What is the order?"
        assert (await chat.say("It's order 1042")).question == "What is the amount?"
        assert "Please give a number" in (await chat.say("€30")).question
        assert (await chat.say("$30")).value == "paid"
        assert desk.paid == [(1042, 30)]


async def test_a_user_never_answers_an_operators_review(tmp_path):
    desk = Desk()
    async with desk.app.embedded(tmp_path) as client:
        big = {"playbook": "pay_back", "parameters": {"order": 7, "amount": 500}}
        for number, work in enumerate([big, {"skills": "manager"}]):
            chat = Chat(client, conversation=f"c{number}", **work)
            task = await chat.send("Ask them")
            [review] = await until(lambda: client.reviews.list(task_id=task.id))  # noqa: B023
            assert await verdict_on(await chat.send("yes")) == (
                "in_line",
                "The present turn had no question for its user.",
            )
            assert [it.id for it in await client.reviews.list(task_id=task.id)] == [review.id]
        assert desk.paid == []


async def test_a_yes_that_lay_on_the_bus_from_before_the_question_confirms_nothing(backend):
    """The upstream producer knows only the base envelope, and puts its records in a partition of its own choice."""
    desk, client_settings = Desk(), load_settings(**backend)
    chat = {"jitney.conversation": "c1", "jitney.user": "ana", "jitney.playbook": "pay_back"}
    async with desk.app.embedded(**backend) as client, open_back_ends(client_settings) as (bus, _):

        async def produce(**texts):
            messages = [
                AgentMessage(task_id=id, task_request=TaskRequest(task_description=text, parameters=chat))
                for id, text in texts.items()
            ]
            await bus.publish([Outgoing(Lane(Topic.TASKS, 3), b"", it.SerializeToString()) for it in messages])

        await produce(ask=REFUND, early="yes")
        assert (await client.task("ask").reply(60)).confirmation
        assert (await verdict_on(client.task("early")))[0] == "in_line"
        assert desk.paid == []
        await produce(late="yes")
        assert (await client.task("late").reply(30)).value == "paid"


async def test_a_tenants_token_holds_a_conversation_over_http(sqlite_backend):
    async with (
        Desk().app.embedded(**sqlite_backend),
        web_role(sqlite_backend, tokens=TOKENS) as url,
        jitney.connect(url=url, token=secret("acme")) as client,
        http(url, "globex") as stranger,
    ):
        chat = Chat(client, skills="tailor")
        assert (await chat.say("A shirt", task_id="m1")).returns["enum"] == ["small", "large"]
        assert (await stranger.get("/tasks/m1/reply")).status_code == 404
        answer = await chat.send("small")
        chunks = [chunk async for chunk in answer.stream(until_reply=True)]
        assert [chunk.data for chunk in chunks if chunk.kind == "text"] == ["small it is"]
        reply = await answer.reply(30)
        assert (reply.task_id, str(reply)) == ("m1", "Where shall it go?")
        with pytest.raises(TaskFailed, match="ana rejected"):
            await chat.say("Never mind.")
