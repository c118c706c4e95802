"""What a model agent streams, and what it holds back."""

import threading
from contextlib import asynccontextmanager

import pytest
from pydantic import Field

from jitney import App, TaskFailed
from jitney.testing.model import Reply
from tests.models.conftest import model as model
from tests.models.conftest import short_backoff as short_backoff
from tests.streaming.reading import Screen, watching
from tests.support.waiting import until


class Pause:
    """Holds a reply before one of its pieces."""

    def __init__(self, piece):
        self.piece, self.reached, self.over = piece, threading.Event(), threading.Event()

    def __call__(self, number):
        if number == self.piece:
            self.reached.set()
            self.over.wait(30)


@pytest.fixture
def desk(model, tmp_path):
    @asynccontextmanager
    async def running(**options):
        app = App("desk")

        @app.tool(effect="read")
        def find_order(order_id: str, pin: str = Field("", json_schema_extra={"secret": True})) -> str:
            return "shipped"

        app.model_agent("helper", instructions="Help.", tools=[find_order], recall=0, **options)
        async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
            yield client

    return running


async def test_text_and_tool_activity_arrive_as_they_happen_with_secrets_masked(model, desk):
    pause = Pause(3)
    looking = Reply("Let me look.", [("find_order", {"order_id": "A-1", "pin": "zz-9911-qq"})])
    model.play([looking, Reply(pieces=["\nIt has", " shipped, pin", " zz-99", "11-qq.\n"], before_piece=pause)])
    async with desk() as client:
        task = await client.submit("Where is A-1?", skills="helper")
        async with watching(task) as screen:
            await screen.shows("It has shipped, pin ")
            assert [(it["name"], it["state"]) for it in screen.of("tool")] == [
                ("find_order", "started"),
                ("find_order", "done"),
            ]
            pause.over.set()
    async with desk() as client:
        after_restart = await Screen().read(client.task(task.id))

    assert screen.text == after_restart.text == "It has shipped, pin [secret]."


@pytest.mark.parametrize(
    "check",
    [
        {"verify": "!answer.contains('Wrong')"},
        {"guards": {"refuse_output": ["answer.contains('Wrong')"], "safe_reply": "Fine."}},
        {"guards": {"citations": True}},
    ],
)
async def test_an_answer_that_a_check_must_see_is_not_shown_before_it_passes(model, desk, check):
    model.play([Reply("Wrong from the start.", piece_seconds=0.02), "Fine."])
    async with desk(**check) as client, watching(await client.submit("Well?", skills="helper")) as screen:
        if "citations" in check.get("guards", {}):
            await until(lambda: screen.of("review"))
            await (await client.reviews.list())[0].answer("Fine.")

    assert screen.ever == ["Fine."]


async def test_only_the_answer_is_left_of_calls_in_text_and_of_replies_that_were_cut_off(model, desk):
    pause = Pause(2)
    model.play(
        [
            Reply('{"name": "find_order", "arguments": {"order_id": "A-1"}}', piece_seconds=0.01),
            Reply(pieces=["find", "_order(order_id=", '"A-2")'], piece_seconds=0.02),
            Reply("Half of an answer", finish="cut_off", before_piece=pause),
            "Both have shipped.",
        ]
    )
    async with desk() as client, watching(await client.submit("Where are they?", skills="helper")) as screen:
        await screen.shows("Half of")
        pause.over.set()

    assert screen.text == "Both have shipped."
    assert not any("find" in text or "{" in text for text in screen.ever)


async def test_an_agent_that_gives_up_shows_nothing(model, desk):
    model.play(Reply(pieces=["CAN", "NOT: no", " such order"], piece_seconds=0.02))
    async with desk() as client:
        task = await client.submit("Well?", skills="helper")
        assert (await Screen().read(task)).ever == []
        with pytest.raises(TaskFailed, match="no such order"):
            await task.result()
