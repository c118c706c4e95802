"""`ctx.emit` and `task.stream()`, on a real crew."""

import asyncio
from collections import defaultdict

import pytest
from pydantic import BaseModel, SecretStr

from jitney import App, Context, Event, Fail, SyncClient, TaskFailed, connect
from jitney.client.direct import open_back_ends, watches
from jitney.client.direct.stream_view import StreamView
from jitney_core import limits
from jitney_core.bus import Topic
from jitney_core.settings import load_settings
from tests.streaming.reading import Screen, watching
from tests.support.crew import messages_on
from tests.support.waiting import until

TOKEN = "tok-4f9a-77c1-e0b2"


class Session(BaseModel):
    token: SecretStr


class Studio:
    def __init__(self, *, secrets=False):
        self.app = app = App("studio")
        self.gates = gates = defaultdict(asyncio.Event)
        self.runs = 0

        @app.agent(skills="speak")
        async def speak(ctx: Context, lines: list):
            """A line that starts with # waits for that gate, and one that is ! fails the first run."""
            self.runs += 1
            for line in lines:
                if line == "!" and self.runs == 1:
                    raise ConnectionError
                if line == "?":
                    await ctx.ask("Which size?", returns=str)
                elif isinstance(line, str) and line.startswith("#"):
                    await gates[line].wait()
                elif line != "!":
                    await ctx.emit(line)
            return "spoken"

        @app.agent(skills="flood")
        async def flood(ctx: Context, count: int, size: int = 1):
            await gates["#flood"].wait()
            for number in range(count):
                await ctx.emit(f"{number},")
                await ctx.emit({"number": number, "padding": "x" * size})

        @app.agent(skills="block")
        def block(ctx: Context):
            ctx.emit("draft")
            ctx.emit(kind="reset")
            ctx.emit("final")
            raise Fail("It went wrong.")

        @app.agent(skills="relay")
        async def relay(ctx: Context):
            session = await ctx.wait_for("session", returns=Session)
            await ctx.emit(f"Got {session.token.get_secret_value()}.")

        if secrets:

            @app.tool(effect="read")
            def log_in() -> Session:
                return Session(token=TOKEN)

            @app.agent(skills="leak")
            async def leak(ctx: Context):
                token = (await ctx.call(log_in)).token.get_secret_value()
                await ctx.emit(f"It is {token[:9]}")
                await gates["#rest"].wait()
                await ctx.emit(f"{token[9:]}, so")
                await ctx.emit({"used": token, "other": Session(token="never-journaled")})
                await ctx.emit(f" {token[:12]}")
                raise Fail("It stopped in the middle.")


@pytest.fixture
def studio():
    return Studio()


@pytest.fixture
async def client(studio, sqlite_backend, tmp_path):
    async with studio.app.embedded(tmp_path, **sqlite_backend, backoff_seconds=0) as client:
        yield client


def speak(client, *lines):
    return client.submit(skills="speak", parameters={"lines": list(lines)})


async def test_readers_elsewhere_get_the_text_so_far_whenever_they_connect(studio, backend, tmp_path):
    async with studio.app.embedded(tmp_path, **backend) as client, connect(**backend) as other:
        task = await speak(client, "Good ", {"progress": 0.4}, "morning", "#more", ", Ana.")
        async with watching(task) as early:
            await early.shows("Good morning")
            async with watching(other.task(task.id)) as late:
                await late.shows("Good morning")
                studio.gates["#more"].set()
        after = await Screen().read(other.task(task.id))

    for screen in (early, late, after):
        assert (screen.text, screen.of("value"), screen.of("reset")) == ("Good morning, Ana.", [{"progress": 0.4}], [])


async def test_a_step_that_runs_again_takes_its_text_back_first(studio, client):
    async with watching(await speak(client, "One ", "#fail", "!", "two")) as screen:
        await screen.shows("One ")
        studio.gates["#fail"].set()

    assert screen.of("reset") == [{"all": True}]
    assert screen.text == "One two"
    assert all("One two".startswith(text) for text in screen.ever)


async def test_a_question_follows_the_text_before_it_and_its_answer_is_told(client):
    task = await speak(client, "Let me see.", "?", " Done.")
    async with watching(task) as screen:
        [asked] = await until(lambda: screen.of("review"))
        assert (screen.text, asked["text"], asked["kind"]) == ("Let me see.", "Which size?", "question")
        [review] = await client.reviews.list(task_id=task.id)
        await review.answer("M")

    assert screen.of("resumed") == [{"id": review.id}]
    assert screen.text == "Let me see. Done."
    assert {chunk.kind for chunk in (await Screen().read(task)).chunks} == {"text"}


def test_plain_functions_emit_and_read_and_a_failure_ends_the_stream(studio, tmp_path):
    screen = Screen()
    with SyncClient.embedded(studio.app, tmp_path) as client:
        task = client.submit(skills="block")
        for chunk in task.stream():
            screen.show(chunk)
        with pytest.raises(TaskFailed, match="went wrong"):
            task.result()

    assert screen.text == "final"


async def test_a_secret_is_masked_across_chunks_and_where_the_step_broke_off(tmp_path):
    studio = Studio(secrets=True)
    async with studio.app.embedded(tmp_path) as client, watching(await client.submit(skills="leak")) as screen:
        await screen.shows("It is ")
        studio.gates["#rest"].set()

    assert screen.text == "It is [secret], so [secret]"
    assert screen.of("value") == [{"used": "[secret]", "other": {"token": "[secret]"}}]


async def test_a_secret_that_only_a_signal_marks_is_masked(client):
    task = await client.submit(skills="relay")
    async with watching(task) as screen:
        await task.send("session", {"token": TOKEN})

    assert screen.text == "Got [secret]."


def test_the_stream_of_an_erased_task_ends():
    view = StreamView(0, ())
    view.hear(Event(9, 0.0, "erased", {"outcome": "succeeded"}))
    assert view.ended and view.take() == []


async def test_a_task_that_nobody_streams_publishes_no_chunks_and_none_are_journaled(client, sqlite_backend):
    quiet, talkative = await speak(client), await speak(client, *["word "] * 200)
    await asyncio.gather(quiet.result(), talkative.result())

    assert len(await quiet.journal()) == len(await talkative.journal())
    async with open_back_ends(load_settings(**sqlite_backend)) as (bus, _):
        assert not any(it.HasField("service_reply") for it in await messages_on(bus, Topic.CHUNKS))


async def test_a_stalled_reader_holds_up_nobody_and_still_gets_the_whole_text(studio, client, monkeypatch):
    monkeypatch.setattr(watches, "_UNREAD_BYTES", 2_000_000)
    plan = {
        "steps": [
            {"id": "hello", "skills": "speak", "input": {"lines": ["Hello"]}},
            {"id": "flood", "skills": "flood", "input": {"count": 150, "size": 20_000}},
        ]
    }
    task, stalled = await client.submit(plan=plan), Screen()
    chunks = task.stream()
    stalled.show(await anext(chunks))
    studio.gates["#flood"].set()
    await task.result()
    async for chunk in chunks:
        stalled.show(chunk)

    assert stalled.texts == {"hello": "Hello", "flood": "".join(f"{number}," for number in range(150))}
    assert stalled.of("value")[-1]["number"] == 149


async def test_a_value_past_the_limit_is_refused_with_the_limit(client):
    task = await speak(client, {"big": "x" * limits.CHUNK_BYTES})
    with pytest.raises(TaskFailed, match="the limit is 65,536"):
        await task.result()


async def test_a_stream_ends_though_its_worker_is_gone(studio, tmp_path):
    async with studio.app.embedded(tmp_path) as client:
        task = await speak(client, "Hello")
        await task.result()
    async with studio.app.embedded(tmp_path) as client:
        assert (await Screen().read(client.task(task.id))).chunks == []
