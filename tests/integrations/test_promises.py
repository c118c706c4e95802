"""The promises hold for an agent of each framework, whose model never words a reply the same way twice."""

import asyncio
import threading
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from jitney import TaskCancelled, TaskFailed
from jitney.roles import run_roles
from jitney.testing import Crew, Reply, ScriptedModel
from jitney_core.settings import load_settings
from tests.integrations import desks
from tests.support import crew as processes
from tests.support.waiting import until

each_framework = pytest.mark.parametrize("framework", desks.FRAMEWORKS)


def find(order_id="A-1"):
    return "find_order", {"order_id": order_id}


def refund(amount, order_id="A-1"):
    return "refund", {"order_id": order_id, "amount": amount, "reason": f"Because {uuid.uuid4()}"}


def answer():
    return Reply(f"It is all done, {uuid.uuid4()}.")


class Desk:
    """One task's model and books. Each turn is a function, so a request that is repeated gets another wording."""

    def __init__(self, folder, stack):
        self.folder, self.turns, self.replies = folder, [], []
        self.model = stack.enter_context(ScriptedModel(self._reply))
        self.parameters = {"url": self.model.url, "folder": str(folder)}
        folder.mkdir(exist_ok=True)
        (folder / "books").touch()

    def submit(self, client, framework, *turns, structured=False, **options):
        self.turns = turns
        parameters = self.parameters | {"structured": structured}
        return client.submit("Help me.", skills=framework, parameters=parameters, **options)

    @property
    def books(self):
        return sorted((self.folder / "books").read_text().splitlines())

    def _reply(self, request):
        reply = self.turns[min(len(self.model.requests), len(self.turns)) - 1]()
        self.replies.append(reply if isinstance(reply, Reply) else Reply(calls=reply))
        return replace(self.replies[-1], tokens=(30, 10))


@pytest.fixture(scope="module")
def crew(tmp_path_factory):
    with Crew(desks.app, tmp_path_factory.mktemp("desks")) as crew:
        yield crew


@pytest.fixture
def desk(tmp_path):
    with ExitStack() as stack:
        yield Desk(tmp_path, stack)


@each_framework
def test_an_approval_repeats_no_call_and_the_write_is_made_once(crew, desk, framework):
    task = desk.submit(crew.client, framework, lambda: [find()], lambda: [refund(250)], answer)
    review = crew.review(task)
    assert (review.kind, review.arguments) == ("approval", desk.replies[1].calls[0][1])
    assert desk.books == ["find A-1"]
    review.approve()
    assert crew.result(task) == desk.replies[2].text
    assert (len(desk.replies), desk.books) == (3, ["find A-1", "refund A-1"])
    assert "Refunded 250." in desk.model.requests[2].text
    assert task.status().usage.tokens == 120


@each_framework
def test_a_rule_and_a_person_see_what_the_tool_will_get_but_for_ids_that_a_replay_would_change(crew, desk, framework):
    call = "collect", {"parcel": {"marks": ["wet", "open"], "label": {}}, "express": "yes"}
    task = desk.submit(crew.client, framework, lambda: [call], answer)
    review = crew.review(task)
    assert review.arguments == {"parcel": {"marks": ["open", "wet"], "label": {}}, "express": True, "depot": "North"}
    review.approve()
    assert (crew.result(task), desk.books) == (desk.replies[1].text, ["collect True"])


@each_framework
def test_parallel_calls_are_each_approved_or_refused_and_the_model_is_told(crew, desk, framework):
    calls = lambda: [refund(200, "A-1"), find("A-2"), refund(300, "A-3"), *[refund(5, "A-4")] * 2]  # noqa: E731
    task = desk.submit(crew.client, framework, calls, answer)
    for _ in range(2):
        review = crew.review(task)
        review.approve() if review.arguments["amount"] == 200 else review.reject(comment="Too much.")
    assert crew.result(task) == desk.replies[1].text
    assert (len(desk.replies), desk.books) == (2, ["find A-2", "refund A-1", "refund A-4", "refund A-4"])
    assert "Too much." in desk.model.requests[1].text


@each_framework
def test_a_sub_agent_is_recorded_and_structured_output_keeps_its_type(crew, desk, framework):
    consult = lambda: [("consult", {"question": f"Refund it? {uuid.uuid4()}"})]  # noqa: E731
    verdict = lambda: Reply('{"refunded": true, "note": "Paid."}')  # noqa: E731
    task = desk.submit(crew.client, framework, consult, lambda: [refund(250)], answer, verdict, structured=True)
    crew.review(task).approve()
    assert crew.result(task) == {"refunded": True, "note": "Paid."}
    assert (len(desk.replies), desk.books) == (4, ["refund A-1"])
    assert desk.replies[2].text in desk.model.requests[3].text


@each_framework
def test_a_whole_run_is_replayed_with_its_text_and_its_type(jitney_crew, desk, framework):
    crew = jitney_crew(desks.app, crash_at=framework, lease_seconds=1)
    task = desk.submit(crew.client, framework, lambda: Reply("Let me see.", [refund(5)]), answer)
    text = ""
    for chunk in task.stream():
        text = "" if chunk.kind == "reset" else text + (chunk.data if chunk.kind == "text" else "")
    assert crew.result(task) == text == desk.replies[1].text
    assert (len(desk.replies), desk.books) == (2, ["refund A-1"])


@each_framework
def test_text_is_streamed_while_the_model_writes_it(crew, desk, framework):
    heard = threading.Event()
    reply = Reply(pieces=["Good ", "morning", "."], before_piece=lambda number: number == 2 and heard.wait(30))
    task = desk.submit(crew.client, framework, lambda: reply)
    pieces = []
    for chunk in task.stream():
        pieces += [chunk.data] if chunk.kind == "text" else []
        heard.set() if pieces else None
    assert "." not in pieces[0] and "".join(pieces) == "Good morning."


@each_framework
def test_a_write_that_raises_is_in_doubt_and_the_model_cannot_try_it_again(crew, desk, framework):
    task = desk.submit(crew.client, framework, lambda: [refund(5, "broken")])
    review = crew.review(task)
    assert review.kind == "in_doubt"
    review.reject()
    with pytest.raises(TaskFailed) as failure:
        crew.result(task)
    assert (failure.value.code, len(desk.replies), desk.books) == ("in_doubt", 1, ["refund broken"])


@each_framework
def test_bad_arguments_go_back_to_the_model_and_nobody_is_asked(crew, desk, framework):
    task = desk.submit(crew.client, framework, lambda: [refund("lots")], lambda: [refund(5)], answer)
    assert crew.result(task) == desk.replies[2].text
    assert desk.books == ["refund A-1"]


@each_framework
async def test_after_a_cancel_no_model_is_asked_and_no_write_starts(crew, desk, framework):
    asked, cancelled = threading.Event(), threading.Event()

    def late_refund():
        asked.set()
        cancelled.wait(30)
        return [refund(5)]

    task = await asyncio.to_thread(desk.submit, crew.client, framework, lambda: [find()], late_refund, answer)
    await until(asked.is_set)
    await asyncio.to_thread(task.cancel)
    cancelled.set()
    with pytest.raises(TaskCancelled):
        await asyncio.to_thread(crew.result, task)
    await until(lambda: len(desk.replies) == 2)
    assert (len(desk.model.requests), desk.books) == (2, ["find A-1"])


@each_framework
@pytest.mark.parametrize("call", [find(), ("consult", {"question": "Again?"})], ids=["itself", "in a sub-agent"])
def test_a_model_that_never_stops_is_stopped_by_the_budget(crew, desk, framework, call):
    task = desk.submit(crew.client, framework, lambda: [call], lambda: [find()], budget={"tokens": 100})
    with pytest.raises(TaskFailed) as failure:
        crew.result(task)
    assert (failure.value.code, len(desk.replies)) == ("over_budget", 3)


async def test_a_killed_worker_repeats_no_recorded_call_and_leaves_a_started_write_in_doubt(tmp_path, sqlite_backend):
    """One worker is killed with six tasks under way: in each framework, one after its write and one inside it."""
    killed, given = threading.Event(), sqlite_backend | {"lease_seconds": 2}
    settings = load_settings(**given)

    def cut_short():
        killed.wait(120)
        return answer()

    with ExitStack() as stack:
        crew = stack.enter_context(processes.Crew(tmp_path / "logs", given, app=Path(desks.__file__)))
        async with run_roles(desks.app, ["supervisor", "tools"], settings) as running:
            client, worker = running.client, await crew.serve("worker")
            after, inside = {}, {}
            for name in desks.FRAMEWORKS:
                desk = Desk(tmp_path / f"after {name}", stack)
                after[desk] = await desk.submit(client, name, lambda: [find()], lambda: [refund(5)], cut_short, answer)
                desk = Desk(tmp_path / f"inside {name}", stack)
                inside[desk] = await desk.submit(client, name, lambda: [("ship", {"order_id": "A-1"})], answer)
            await until(lambda: all(len(it.model.requests) == 3 for it in after) and all(it.books for it in inside), 90)
            worker.kill()
            killed.set()

            for task in inside.values():  # A person is asked even while no worker is running.
                [review] = await until(lambda task=task: client.reviews.list(task_id=task.id))
                assert (review.kind, review.tool) == ("in_doubt", "ship")
                await review.answer("It left on Monday.")
            async with run_roles(desks.app, ["worker"], settings):
                for desk, task in after.items():
                    assert await task.result(timeout=60) == desk.replies[3].text
                    assert (len(desk.replies), desk.books) == (4, ["find A-1", "refund A-1"])
                for desk, task in inside.items():
                    assert await task.result(timeout=60) == desk.replies[1].text
                    assert (len(desk.replies), desk.books) == (2, ["ship A-1"])
                    assert "It left on Monday." in desk.model.requests[1].text
