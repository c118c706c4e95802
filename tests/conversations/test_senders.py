"""Conversations by other ways in than the async client."""

import asyncio
import json

import pytest

from jitney import SyncClient, TaskFailed
from tests.conversations.desk import REFUND, Desk, verdict_on
from tests.upstream.rig import arrived, make_topic, outsider


async def test_a_blocking_client_holds_a_conversation(sqlite_backend, tmp_path):
    def converse():
        with SyncClient(**sqlite_backend) as client:

            def say(text, **work):
                message = client.submit(text, conversation="c1", user="ana", **work)
                streamed = [chunk.data for chunk in message.stream(until_reply=True) if chunk.kind == "text"]
                return "".join(streamed), str(message.reply(30))

            assert say("A shirt", skills="tailor") == ("", "Which size?")
            assert say("large") == ("large it is", "Where shall it go?")
            assert say("5 Mill Lane")[1] == "large to 5 Mill Lane"
            assert say(REFUND)[1].startswith("Go ahead with pay_back")
            with pytest.raises(TaskFailed, match="did not confirm"):
                say("no")

    async with Desk().app.embedded(tmp_path, **sqlite_backend):
        await asyncio.to_thread(converse)


async def test_a_sources_events_take_turns_and_only_a_later_one_confirms(kafka_backend, tmp_path):
    desk, topic = Desk(), f"{kafka_backend['namespace']}-chat"
    source = {"topic": topic, "playbook": "pay_back", "start": "earliest", "conversation": "key"}
    source |= {name: f"event.{name}" for name in ("id", "text", "user")}
    await make_topic(kafka_backend, topic, 1)
    async with outsider(kafka_backend) as producer:

        async def publish(id, text, user="ana"):
            await producer.send_and_wait(topic, json.dumps({"id": id, "text": text, "user": user}).encode(), b"c1")

        await publish("ask", REFUND)
        await publish("early", "yes")
        async with desk.app.embedded(tmp_path, **kafka_backend, sources={"chat": source}) as client:
            await arrived(client, "chat.early")
            assert (await client.task("chat.ask").reply(30)).confirmation
            assert (await verdict_on(client.task("chat.early")))[0] == "in_line" and not desk.paid
            await publish("yes", "yes")
            await arrived(client, "chat.yes")
            reply = await client.task("chat.yes").reply(30)
            assert (reply.task_id, reply.value, desk.paid) == ("chat.ask", "paid", [(7, 20)])
