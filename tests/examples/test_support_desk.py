import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from jitney import File, TaskFailed
from jitney.loading import load_app
from tests.conversations.desk import Chat
from tests.support.crew import JITNEY
from tests.support.data import ROOT
from tests.support.waiting import until

DESK = ROOT / "examples" / "support_desk"


def rows(database, query):
    with closing(sqlite3.connect(database)) as shop:
        return shop.execute(query).fetchall()


async def test_the_desk_answers_acts_and_pays_once(backend, tmp_path, monkeypatch):
    shop = tmp_path / "shop.db"
    monkeypatch.setenv("SHOP_DB", str(shop))
    async with load_app(str(DESK / "desk.py")).embedded(tmp_path, **backend) as client:

        async def reply(text):
            return await (await client.submit(text)).result(timeout=60)

        assert "Ana. Your kettle (order A-1042) is on its way. Delivery takes" in await reply("has A-1042 shipped yet?")
        assert "two-year warranty" in await reply("Is there a warranty?")
        assert "within 30 days" in await reply("Can I return things?")
        assert "will now go to" in await reply("Send A-1044 to my new address, 3 Elm Road, Boise")
        assert "cannot redirect" in await reply("Send A-1042 to my new address, 3 Elm Road, Boise")
        assert await reply("Refund A-1043") == await reply("I want my money back for A-1043")
        with pytest.raises(TaskFailed, match="no order A-9999"):
            await reply("Where is order A-9999?")

        for text in ("I do not want a refund for A-1042", "Please don’t refund A-1042", "No refund for A-1042, thanks"):
            unwanted = await client.submit(text)
            [review] = await until(client.reviews.list)
            await review.reject()
            with pytest.raises(TaskFailed, match="did not confirm"):
                await unwanted.result(timeout=60)

        large = await client.submit("Refund order A-1045, please")
        [review] = await until(client.reviews.list)
        assert rows(shop, "SELECT * FROM refunds") == [("A-1043", 24.5)]
        await review.approve()
        assert "refunded $420.00" in await large.result(timeout=60)

    assert rows(shop, "SELECT * FROM refunds") == [("A-1043", 24.5), ("A-1045", 420)]
    assert rows(shop, "SELECT id FROM orders WHERE address = '3 Elm Road, Boise'") == [("A-1044",)]


def test_the_demo_ends_with_no_terminal_and_goes_on_after_an_approval(tmp_path):
    desk = shutil.copytree(DESK, tmp_path / "desk", ignore=shutil.ignore_patterns(".jitney", "shop.db*"))

    def jitney(*words):
        done = subprocess.run([JITNEY, *words], cwd=desk, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "4 succeeded, 1 awaiting review" in jitney("run", "--file", "tickets.csv")
    [review] = json.loads(jitney("reviews", "--json"))
    assert review["arguments"] == {"order_id": "A-1045", "amount": 420}
    jitney("reviews", "approve", "--task", "ticket-5", "--tool", "refund")
    assert "refunded $420.00" in jitney("run")


async def test_in_a_chat_the_desk_asks_streams_takes_a_photo_and_gives_a_label(sqlite_backend, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    async with load_app(str(DESK / "desk.py")).embedded(tmp_path, **sqlite_backend) as client:
        chat, photos = Chat(client), [File("lamp.jpg", b"a lamp")]
        assert (await chat.say("I need a return label")).question == "What is the order id?"
        assert (await chat.say("A-1043")).question == "Is your desk lamp damaged, or unwanted?"
        assert "send us a photo?" in (await chat.say("damaged")).question
        assert "Please attach" in (await chat.say("ok")).question
        answer = await chat.send("Here it is", files=photos)
        streamed = "".join([chunk.data async for chunk in answer.stream(until_reply=True) if chunk.kind == "text"])
        value = (await answer.reply(30)).value
        assert streamed.strip() == value["text"] and "Thank you for lamp.jpg" in streamed
        assert b"A-1043: desk lamp, damaged" in (await client.files.download(value["label"], user="ana")).data

        for text in (
            "I need a return label for A-1042",
            "I need a return label",
        ):  # The second takes the first's order.
            assert "kettle. Thank you for lamp.jpg" in (await chat.say(text, files=photos)).value["text"]
        assert (await chat.say("Did I get my money back?")).confirmation
