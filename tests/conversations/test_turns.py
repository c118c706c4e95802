"""A conversation's messages take their turns in order, and each reads all that came before it."""

import pytest

from jitney import InputError, TaskCancelled, TaskRefused
from jitney_core.tasks import events
from jitney_core.tasks.fold import fold
from jitney_core.tasks.requests import Request
from jitney_core.tasks.state import Task
from jitney_memory.conversation.history import Exchange, decode_history
from tests.conversations.desk import Chat, Desk, verdict_on
from tests.support.waiting import until


async def test_quick_messages_run_in_order_and_each_reads_those_before_it(tmp_path):
    desk, texts = Desk(), ["slow one", "two", "three", "four", "five"]
    async with desk.app.embedded(tmp_path, partitions=4) as client:
        chat = Chat(client, skills="echo")
        tasks = [await chat.send(text, priority=number) for number, text in enumerate(texts)]
        await verdict_on(tasks[-1])
        assert "its turn in the conversation 'c1', behind task" in (await tasks[1].status()).reason
        for stranger in ({"user": "ben"}, {"tenant": "other"}, {"conversation": "c2"}):
            assert (await chat.say("hello", **stranger)).value == []
        with pytest.raises(TaskRefused, match="c1"):
            await chat.say("impatient", on_busy="refuse")
        desk.release.set()
        assert [await task.result(30) for task in tasks] == [texts[:count] for count in range(5)]

        with pytest.raises(InputError, match="not both"):
            await chat.send("hello", key="k")


async def test_a_message_can_interrupt_and_still_reads_the_words_that_it_replaced(tmp_path):
    desk = Desk()
    async with desk.app.embedded(tmp_path) as client:
        chat = Chat(client, skills="echo")
        first, second = await chat.send("slow one"), await chat.send("two")
        await until(lambda: desk.started)
        assert (await chat.say("three", on_busy="replace")).value == ["slow one", "two"]
        for task in (first, second):
            with pytest.raises(TaskCancelled, match="replaced"):
                await task.reply(30)


def test_history_follows_the_line_and_not_the_clock_and_starts_with_what_the_first_release_stored():
    history = decode_history(b'{"turns":1,"recent":[["old",500.0,"stored","then"]]}')
    history.add(Exchange("b", 100.0, "second", place=8))
    history.add(Exchange("a", 200.0, "first", place=3))
    assert [turn.text for turn in history.recent] == ["stored", "first", "second"]


def test_a_task_that_the_first_release_admitted_goes_on_without_a_turn():
    task = Task("old")
    fold(task, events.Admitted(Request("hello", conversation="c1"), "", 0, 60, (0, 0)), 1.0)
    assert task.key is None
