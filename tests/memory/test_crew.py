"""Memory in a running crew."""

import asyncio
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

import jitney
from jitney import App, Context, Fail, TaskFailed, ToolError
from jitney.client.direct import open_back_ends
from jitney.roles import run_roles
from jitney.testing.model import ScriptedModel
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.process import clock
from jitney_core.settings import Settings
from jitney_core.store import Change, split_time_key, time_key
from jitney_core.tasks.repository.unlearned import Unlearned
from jitney_memory import outcomes, unread_results
from jitney_memory.conversation.history import Exchange, History
from jitney_memory.long_term.records import CONVERSATIONS, SHARD, conversation_key
from tests.memory.rig import running, texts
from tests.support.crew import Crew
from tests.support.waiting import until

app = App("chat")


@app.tool(effect="read")
def look_up(order_id: str) -> str:
    return "found"


@app.agent(skills={"chat": 1})
async def chat(ctx: Context) -> str:
    earlier = await ctx.memory.conversation()
    if "parcel" in ctx.task.text:
        await ctx.call(look_up, order_id="ZX-77")
    return f"after {len(earlier.turns)}"


@app.agent(skills={"advise": 1})
async def adviser(ctx: Context, works: bool) -> None:
    await ctx.memory.recall(ctx.task.text, k=1)
    if not works:
        raise Fail("The advice was wrong.")


@app.tool(effect="read")
def print_ticket() -> None:
    raise ToolError("The printer is out of paper.")


@app.agent(skills={"serve": 1})
async def waiter(ctx: Context) -> None:
    await ctx.memory.recall("allergies")
    await ctx.call(print_ticket)


async def say(client, text, **options):
    return await (await client.submit(text, skills="chat", **options)).result(timeout=60)


async def advise(client, text, works):
    with suppress(TaskFailed):
        await (await client.submit(text, skills="advise", parameters={"works": works})).result(timeout=60)


async def test_each_task_sees_the_ones_before_it_in_its_own_conversation(backend, tmp_path):
    async with app.embedded(tmp_path, **backend) as client:
        said = ["I live in Porto. My budget is $90.", "Where is my parcel?", *"abcde"]
        replies = [await say(client, text, conversation="c", tenant="acme", user="ana") for text in said]
        assert replies == [f"after {min(number, 5)}" for number in range(7)]
        assert await say(client, "hello", conversation="c", tenant="globex") == "after 0"
        assert await say(client, "hello", tenant="acme") == "after 0"

        context = await client.memory.conversation("c", tenant="acme")
        assert [turn.text for turn in context.turns] == said[2:]
        assert "My budget is $90." in context.text and "order_id: ZX-77" in context.text
        assert texts(await client.memory.recall("home", tenant="acme", scope="user:ana")) == ["I live in Porto."]

        assert await client.memory.forget(tenant="acme", scope="conversation:c") == 1
        assert (await client.memory.conversation("c", tenant="acme")).text == ""
        assert len((await client.memory.conversation("c", tenant="globex")).turns) == 1


async def test_a_model_summarises_an_episode_and_cannot_lose_its_ids(sqlite_backend, tmp_path):
    with ScriptedModel(["They spoke of an invoice."]) as model:
        settings = {"models": {"small": model.settings()}, "memory": {"summary_model": "small"}}
        async with app.embedded(tmp_path, **sqlite_backend, **settings) as client:
            for text in ("Look at INV-2024-001.", *"abcdefghi"):
                await say(client, text, conversation="c")

            async def summarised():
                text = (await client.memory.conversation("c")).text
                return "From turn 1: They spoke of an invoice." in text and text

            assert "INV-2024-001" in await until(summarised)
    assert ["User: Look at INV-2024-001." in request.text for request in model.requests] == [True]


async def test_a_task_counts_once_despite_replicas_and_a_note_that_was_not_removed(sqlite_backend, tmp_path):
    async with (
        open_back_ends(Settings(**sqlite_backend)) as (bus, store),
        app.embedded(tmp_path, **sqlite_backend) as client,
        running(sqlite_backend, bus) as other,
    ):
        unlearned = Unlearned(store, bus.partitions)
        await client.memory.remember("Turn it off and on again", kind="lesson")
        await advise(client, "turn it off", works=True)
        await say(client, "hello", conversation="c")
        ids = ["never submitted", *(task.id for task in await client.tasks())]
        for at in range(2):
            await unlearned.add([time_key(clock.now() + at, id) for id in ids])
            contexts = await asyncio.gather(client.memory.conversation("c"), other.memory.conversation("c"))
            assert [len(context.turns) for context in contexts] == [1, 1]
        assert [it.confidence for it in await other.curator.everything(None, None)] == [0.73]

        async def all_are_removed():
            return not await unlearned.page(None, 1)

        await until(all_are_removed)


@pytest.mark.parametrize("format", [1, 2])
async def test_a_backlog_of_turns_is_learned_in_order_and_other_tasks_are_not_in_it(
    sqlite_backend, monkeypatch, format
):
    monkeypatch.setattr(outcomes, "_BATCH", 2)
    monkeypatch.setattr(unread_results, "_PAGE", 2)
    settings, turns = Settings(**sqlite_backend), []
    async with run_roles(app, ["supervisor", "worker"], settings, embedded=True) as crew:
        for conversation in ["", *"ccccc", ""]:
            task = await crew.client.submit(skills="advise", conversation=conversation)  # It lacks a parameter.
            with pytest.raises(jitney.TaskError):
                await task.result(timeout=60)
            turns += [task.id] if conversation else []
    async with open_back_ends(settings) as (bus, store):
        unlearned = Unlearned(store, bus.partitions)
        notes = await unlearned.page(None, 100)
        assert [split_time_key(note)[1] for note in notes] == turns
        if format == 1:  # It made no notes, and left its turns on `results`, where anyone can write.
            await unlearned.remove(notes)
            await bus.publish([Outgoing(Lane(Topic.RESULTS, 0), None, value) for value in (b"\xff\xff", None)])
        async with running(sqlite_backend, bus) as rig:
            assert [turn.task_id for turn in (await rig.memory.conversation("c")).turns] == turns


async def test_a_task_is_in_its_conversation_before_its_result_is_on_the_bus(sqlite_backend, tmp_path):
    async with run_roles(app, ["supervisor", "worker"], Settings(**sqlite_backend), embedded=True) as crew:
        task = await crew.client.submit(skills="advise", conversation="c")  # It lacks a parameter, so never runs.
        with pytest.raises(jitney.TaskError):
            await task.result(timeout=60)
    silent = await open_bus(Settings(**{**sqlite_backend, "bus": f"sqlite:///{tmp_path / 'silent'}"}))
    async with running(sqlite_backend, silent) as rig:
        [turn] = (await rig.memory.conversation("c")).turns
    await silent.close()
    assert turn.task_id == task.id and "works" in turn.reply


async def test_failures_hide_the_lesson_that_they_recalled_and_leave_a_document_as_it_was(sqlite_backend, tmp_path):
    async with app.embedded(tmp_path, **sqlite_backend) as client:
        await client.memory.remember("Delete the lock file", kind="lesson", confidence=0.22)
        await client.memory.remember("Refunds take five days", kind="document", confidence=0.22)
        await client.memory.remember("Bananas are yellow")
        for text in ("lock file", "refunds", "refunds"):
            await advise(client, text, works=False)
        await client.memory.conversation("catches up")
        hits = await client.memory.recall("anything")
        assert {hit.text: hit.confidence for hit in hits} == {"Refunds take five days": 0.22, "Bananas are yellow": 0.7}


async def test_a_tool_that_is_down_counts_against_no_memory(sqlite_backend, tmp_path):
    async with app.embedded(tmp_path, **sqlite_backend) as client:
        for kind in ("fact", "preference", "lesson"):
            await client.memory.remember(f"A {kind} about allergies", kind=kind)
        with pytest.raises(TaskFailed, match="out of paper"):
            await (await client.submit(skills="serve")).result(timeout=60)
        await client.memory.conversation("catches up")
        assert [hit.confidence for hit in await client.memory.recall("allergies")] == [0.7] * 3


async def test_users_who_choose_one_conversation_id_have_a_conversation_each(backend, tmp_path):
    async with app.embedded(tmp_path, **backend) as client:
        senders = ["ana", "bo", "", "ana", "bo", "", "ana"]
        replies = [await say(client, f"I am {user}", conversation="1", user=user) for user in senders]
        assert replies == [f"after {number}" for number in (0, 0, 0, 1, 1, 1, 2)]
        for user, said in {None: ["I am ana"] * 3, "bo": ["I am bo"] * 2, "cy": []}.items():
            assert [turn.text for turn in (await client.memory.conversation("1", user=user)).turns] == said
        assert await client.memory.forget(scope="conversation:1") == 3


async def test_a_conversation_stored_without_its_user_goes_to_those_who_sent_its_turns(sqlite_backend, tmp_path):
    async with app.embedded(tmp_path, **sqlite_backend) as client, running(sqlite_backend) as rig:
        for id, senders in {"own": ["ana", "ana"], "mixed": ["ana", "bo", "ana"]}.items():
            history = History()
            for at, user in enumerate(senders):
                task = await client.submit(f"I am {user}", skills="chat", conversation=id, user=user)
                await task.result(timeout=60)
                history.add(Exchange(task.id, at, f"I am {user}"))
            await client.memory.forget(scope=f"conversation:{id}")
            row = msgspec.json.encode(history)
            await rig.store.commit(Change(SHARD).put(CONVERSATIONS, conversation_key("", id), row))

        assert len((await client.memory.conversation("mixed")).turns) == 3
        for id, user, earlier in [("own", "bo", 0), ("own", "ana", 2), ("mixed", "bo", 1), ("mixed", "ana", 2)]:
            assert [await say(client, "hi", conversation=id, user=user) for _ in range(2)] == [
                f"after {earlier}",
                f"after {earlier + 1}",
            ]


def test_the_manuals_opening_program_prints_what_the_page_says(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "memory.md").read_text()
    program, output = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL).groups()
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (output, 0), done.stderr


@pytest.mark.timeout(300)
async def test_kill_9_loses_no_write_and_brings_back_nothing_forgotten(backend, tmp_path):
    fruit = [f"{name} is a sweet fruit" for name in ("apple", "mango", "pear")]
    others = [f"Shelf {number} holds spare cables" for number in range(9)]
    with Crew(tmp_path, backend) as crew:
        service = await crew.serve("memory")

        async def check(memory):
            few, every = [texts(await memory.recall("sweet fruit", k=k)) for k in (5, 50)]
            assert few == every[:5] and sorted(every) == others
            return few, every

        async with jitney.connect(**backend) as client:
            for text in fruit + others[:7]:
                await client.memory.remember(text)
            for hit in await client.memory.recall("sweet fruit", k=3):
                await client.memory.forget(hit.id)
            for text in others[7:]:
                await client.memory.remember(text)
            before = await check(client.memory)
            await service.restart()
            assert await check(client.memory) == before
