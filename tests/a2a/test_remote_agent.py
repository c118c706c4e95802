import asyncio
import json
from types import SimpleNamespace

import pytest

from jitney import App, DefinitionError, Fail, File, Plan, TaskCancelled, TaskFailed
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from tests.a2a.agents import remote_agent
from tests.support.crew import Crew
from tests.support.waiting import until

TOKEN = "sesame-0123456789"


@pytest.fixture
async def remote():
    async with remote_agent() as remote:
        yield remote


def app_for(remote, **options):
    app = App("caller")
    app.remote_agent("far", url=remote.url, skills={"work": 0.9}, **options)
    return app


@pytest.fixture
async def client(remote, tmp_path):
    app = app_for(remote, headers={"Authorization": f"Bearer {TOKEN}"})
    app.agent(lambda: "near", name="near", skills={"work": 0.2, "local": 1})
    checks = []

    @app.agent
    def check(said: str) -> str:
        checks.append(said)
        if len(checks) == 1:
            raise Fail("Not yet.")
        return said

    @app.playbook
    def checked(plan: Plan):
        return plan.step("check", skills="check", input={"said": plan.step("far", skills="work")})

    async with app.embedded(tmp_path, backoff_seconds=0) as client:
        yield client


async def question_of(client, task, text=None):
    async def found():
        return next((it for it in await client.reviews.list(task_id=task.id) if text in (None, it.text)), None)

    return await until(found)


async def test_a_remote_agent_is_scored_and_values_and_files_arrive_as_they_were_sent(client, remote):
    assert await (await client.submit(skills="local")).result() == "near"
    assert await (await client.submit("chat", skills="work")).result() == "Hello."

    data = {"count": 3, "price": 2.5, "none": None, "letter": File("a.txt", b"\x00\xff")}
    photo = File("p.bin", b"photo")
    task = await client.submit("echo", skills="work", parameters=data, files=[photo])
    assert await task.result() == ["echo", data, photo]
    assert type((await task.result())[1]["count"]) is int

    exact = {"account": 2**53 + 1}
    task = await client.submit("private", skills="work", parameters={"text": "echo"} | exact, files=[photo])
    assert await task.result() == ["echo", exact]


async def test_its_text_streams_while_it_works(client, remote):
    task, chunks = await client.submit("slow", skills="work"), []
    async for chunk in task.stream():
        chunks.append(chunk)
        remote.may_finish.set()
    assert chunks[0].data == "One, "
    assert "".join(it.data for it in chunks if it.kind == "text") == await task.result() == "One, two."


@pytest.mark.parametrize("server", [{"streaming": False}, {"binding": "HTTP+JSON"}], ids=str)
async def test_an_outage_is_waited_out_with_either_binding_or_no_stream(server, tmp_path):
    async with remote_agent(**server) as remote, app_for(remote).embedded(tmp_path, retries=0) as client:
        remote.may_reply.clear()
        task = await client.submit("slow", skills="work")
        await until(lambda: remote.messages)
        remote.status = 503
        remote.may_reply.set()
        await until(lambda: remote.refused >= 3)
        remote.status = 0
        remote.may_finish.set()
        assert await task.result() == "One, two."
        assert len(remote.messages) == 1


async def test_its_questions_are_put_to_the_conversation_and_answered_in_the_same_remote_task(client, remote):
    async def say(text):
        return await (await client.submit(text, skills="work", conversation="c1", user="ana")).reply()

    assert (await say("ask me")).question == "Question 1?"
    assert (await say("ask again")).question == "Question 2?"
    assert (await say("blue")).value == "blue"
    assert len(remote.task_ids) == 3 and len(set(remote.task_ids)) == 1

    await say("echo")
    await (await client.submit("echo", skills="work", conversation="c1", user="bo")).result()
    contexts = [message.context_id for message in remote.messages]
    assert len(set(contexts[:4])) == 1 and contexts[4] != contexts[0]


@pytest.mark.parametrize("text", ["slow", "ask"])
async def test_a_cancel_reaches_it_while_it_works_and_while_the_step_waits(client, remote, text):
    task = await client.submit(text, skills="work")
    await (question_of(client, task) if text == "ask" else anext(task.stream()))
    await task.cancel()
    with pytest.raises(TaskCancelled, match="Undone: far_send"):
        await task.result()
    assert remote.cancelled == remote.task_ids


async def test_a_cancel_during_the_first_message_reaches_the_task_that_it_starts(client, remote):
    remote.may_reply.clear()
    task = await client.submit("slow", skills="work")
    await until(lambda: remote.messages)
    await task.cancel()
    remote.may_reply.set()
    with pytest.raises(TaskCancelled):
        await task.result(20)
    assert remote.cancelled == remote.task_ids


async def test_a_refused_question_ends_the_remote_task(client, remote):
    task = await client.submit(
        plan={"steps": [{"id": "far", "skills": "work", "input": {"text": "ask"}, "optional": True}]}
    )
    await (await question_of(client, task)).reject()
    await task.result()
    assert remote.cancelled == remote.task_ids


async def test_finished_work_stands_when_a_later_step_fails_and_a_retry_does_not_repeat_it(client, remote):
    task = await client.submit("echo", playbook="checked", confirmed=True)
    with pytest.raises(TaskFailed, match="Still standing: far_send"):
        await task.result(20)
    assert await (await task.retry()).result() == "echo"
    assert len(remote.messages) == 1


async def test_a_failure_gives_its_reason_without_the_credentials_and_a_retry_starts_afresh(client, remote, tmp_path):
    task = await client.submit("fail", skills="work")
    for _ in range(2):
        with pytest.raises(TaskFailed, match=r"No luck with Bearer \*\*\*") as failure:
            await task.result()
        assert failure.value.code == "remote_failed"
        assert TOKEN not in json.dumps([event.data for event in await task.journal()])
        last, task = task, await task.retry() if len(remote.messages) == 1 else task
    assert last is task and len(set(remote.task_ids)) == 2
    assert remote.credentials == {f"Bearer {TOKEN}"}
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


async def test_a_refusal_of_the_credentials_fails_the_task_and_leaves_no_doubt(client, remote):
    remote.status = 401
    with pytest.raises(TaskFailed, match=r"401 Unauthorized\. Remote agent 'far'") as failure:
        await (await client.submit("echo", skills="work")).result()
    assert failure.value.partial["writes"] == []


async def test_a_message_with_no_reply_is_not_sent_again_and_a_person_can_name_its_task(remote, tmp_path):
    # The timeout also covers fetching the card, and must not pass before the message has arrived.
    async with app_for(remote, timeout=4).embedded(tmp_path) as client:
        remote.may_reply.clear()
        task = await client.submit("echo", skills="work")
        review = await question_of(client, task)
        assert review.kind == "in_doubt"
        remote.may_reply.set()
        await review.answer({"task_id": remote.task_ids[0]})
        assert await task.result() == "echo"
        assert len(remote.messages) == 1


async def test_a_message_to_an_idempotent_agent_is_sent_again_under_the_same_id(remote, tmp_path):
    async with app_for(remote, timeout=0.5, effect="idempotent").embedded(tmp_path) as client:
        remote.may_reply.clear()
        task = await client.submit("echo", skills="work")
        await until(lambda: len(remote.messages) > 1)
        remote.may_reply.set()
        assert await task.result() == "echo"
        assert len({message.message_id for message in remote.messages}) == 1


async def test_a_reply_past_the_limit_is_not_read(client, remote, monkeypatch):
    task = await client.submit("slow", skills="work")
    await anext(task.stream())
    monkeypatch.setattr("jitney.a2a.endpoint.limits", SimpleNamespace(PARCEL_BYTES=10))
    remote.may_finish.set()
    assert "which is the limit" in (await question_of(client, task)).text


async def test_a_killed_worker_is_followed_by_the_same_remote_task_or_by_its_cancel(remote, sqlite_backend, tmp_path):
    source = tmp_path / "caller.py"
    source.write_text(f"from jitney import App\napp = App('caller')\napp.remote_agent('far', url={remote.url!r})\n")

    app, settings = App("caller"), sqlite_backend | {"lease_seconds": 2}
    app.remote_agent("far", url=remote.url)
    with Crew(tmp_path, settings, app=source) as crew:
        async with run_roles(app, ["supervisor", "tools", "memory"], load_settings(**settings)) as running:
            worker = await crew.serve("worker")
            kept, dropped = [await running.client.submit("slow", skills="far") for _ in range(2)]
            await asyncio.gather(anext(kept.stream()), anext(dropped.stream()))
            remote.may_reply.clear()
            unrecorded = await running.client.submit("slow", skills="far")
            await until(lambda: len(remote.messages) == 3)
            worker.kill()
            remote.may_reply.set()
            await dropped.cancel()
            with pytest.raises(TaskCancelled):
                await dropped.result()
            assert len(remote.cancelled) == 1
            async with run_roles(app, ["worker"], load_settings(**settings)):
                remote.may_finish.set()
                assert await kept.result() == await unrecorded.result() == "One, two."
    assert len(remote.messages) == 3


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"url": "courier:80"}, "http or https"),
        ({"url": "http://ana:hunter2@127.0.0.1"}, r"\*\*\*@127.0.0.1.*headers"),
        ({"url": "http://127.0.0.1", "effect": "read"}, "write or idempotent"),
        ({"url": "http://127.0.0.1", "headers": {"key": None}}, "map of names to text"),
    ],
)
def test_a_bad_declaration_is_refused_where_it_is_made(options, fault):
    with pytest.raises(DefinitionError, match=fault):
        App("caller").remote_agent("far", **options)
