"""The crew, driven by the official Python client."""

import asyncio
import uuid
from contextlib import AsyncExitStack

import httpx2
import pytest
from a2a import types
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, ClientFactory
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.types import TaskState
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import MessageToDict, ParseDict

from jitney import App, File, TaskCancelled
from jitney_core.process.background import stop_tasks
from tests.support.waiting import until
from tests.web.rig import TOKENS, secret, web_role


class Caller:
    def __init__(self, http, card):
        self.http, self.card = http, card
        self.client, self.streaming = (
            ClientFactory(ClientConfig(streaming=streaming, httpx_client=http)).create(card)
            for streaming in (False, True)
        )

    def request(self, *parts, id=None, wait=True, task=None, context="", **metadata):
        message = {
            "messageId": id or uuid.uuid4().hex,
            "role": "ROLE_USER",
            "parts": [{"text": part} if isinstance(part, str) else part for part in parts],
            "taskId": task.id if task else "",
            "contextId": context,
            "metadata": metadata,
        }
        return ParseDict(
            {"message": message, "configuration": {"returnImmediately": not wait}}, types.SendMessageRequest()
        )

    async def send(self, *parts, **options):
        [reply] = [it async for it in self.client.send_message(self.request(*parts, **options))]
        return reply.task

    async def get(self, task):
        return await self.client.get_task(types.GetTaskRequest(id=task.id))

    async def cancel(self, task):
        return await self.client.cancel_task(types.CancelTaskRequest(id=task.id))

    async def list(self, **wanted):
        return await self.client.list_tasks(types.ListTasksRequest(**wanted))


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(url, name="sender"):
            http = httpx2.AsyncClient(headers={"authorization": f"Bearer {secret(name)}"}, timeout=30, trust_env=False)
            await stack.enter_async_context(http)
            return Caller(http, await A2ACardResolver(http, url).get_agent_card())

        yield connect


@pytest.fixture
async def caller(url, connect):
    return await connect(url)


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def said(task):
    return state(task), task.status.message.parts[0].text


def result(task):
    [artifact] = task.artifacts
    return [MessageToDict(part) for part in artifact.parts]


async def test_the_card_lists_the_playbooks_to_those_who_have_a_token(caller, url):
    validate_proto_required_fields(caller.card)
    skills = {skill.id: skill for skill in caller.card.skills}
    assert list(skills) == ["cook", "refund", "repeat", "shout", "tailor"]
    assert skills["refund"].description.startswith("Pay money back.") and '"amount"' in skills["refund"].description
    assert skills["refund"].examples == ["Refund 40 dollars"]
    assert list(caller.card.security_requirements[0].schemes) == ["bearer"]
    assert await A2ACardResolver(caller.http, f"{url}/a2a").get_agent_card() == caller.card
    async with httpx2.AsyncClient(base_url=url, trust_env=False) as stranger:
        assert (await stranger.get("/.well-known/agent-card.json")).status_code == 401
        assert (await stranger.post("/a2a", json={})).status_code == 401


async def test_a_repeated_message_starts_and_answers_nothing_twice_at_any_process(
    shop, caller, connect, sqlite_backend
):
    async with web_role(sqlite_backend, tokens=TOKENS) as elsewhere:
        callers = [caller, await connect(elsewhere)]

        async def send_to_all(*parts, **options):
            first, *others = await asyncio.gather(*(it.send(*parts, **options) for it in callers * 2))
            assert others == [first] * 3
            return first

        tasks = [await send_to_all({"data": {"amount": 7}}, skill="refund", id="m1") for _ in range(2)]
        assert tasks[0] == tasks[1] and result(tasks[0]) == [{"text": "Paid 7."}] and shop.refunds == [7]
        with pytest.raises(errors.InvalidParamsError, match="other content"):
            await caller.send({"data": {"amount": 8}}, skill="refund", id="m1")

        task = await caller.send("A shirt", skill="tailor")
        assert said(task) == ("input_required", "Which size?")
        assert MessageToDict(task.status.message.metadata)["returns"]["enum"] == ["small", "large"]
        for _ in range(2):
            assert said(await send_to_all("The large one", task=task, id="m2")) == ("input_required", "How many?")
        with pytest.raises(errors.InvalidParamsError, match="does not fit"):
            await caller.send("not 3", task=task)
        done = await callers[1].send("3, please", task=task)
        assert done == await caller.get(task) and result(done)[0]["data"] == {"size": "large", "count": 3}
        history = [message.parts[0].text or message.parts[0].data.number_value for message in done.history]
        assert history == ["A shirt", "Which size?", "large", "How many?", 3] and done.history[2].message_id == "m2"
        last = await caller.client.get_task(types.GetTaskRequest(id=task.id, history_length=1))
        assert last.history == done.history[-1:]
        with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
            await caller.send("4", task=task)


async def test_a_caller_confirms_its_own_request_and_cannot_give_an_operators_approval(shop, url, connect):
    operator = await connect(url, "ana")
    task = await operator.send("Refund 400 dollars", skill="refund")
    assert state(task) == "input_required" and task.status.message.metadata["confirmation"]
    with pytest.raises(errors.InvalidParamsError, match="clear yes"):
        await operator.send("yes, but make it 50", task=task)
    await operator.send("yes please", task=task, wait=False)

    [review] = await until(lambda: shop.client.reviews.list(queue="user"))
    assert said(await operator.get(task)) == ("working", "It waits for an operator's review.")
    for answer in ("yes", {"data": True}):
        with pytest.raises(errors.UnsupportedOperationError, match="no question for its user"):
            await operator.send(answer, task=task)
    assert shop.refunds == []

    events = operator.streaming.subscribe(types.SubscribeToTaskRequest(id=task.id))
    await anext(events)
    await review.approve()
    assert state([event async for event in events][-1].status_update) == "completed" and shop.refunds == [400]


async def test_a_message_with_only_a_context_is_the_next_of_that_conversation(caller):
    first = await caller.send("A shirt", skill="tailor", context="c1")
    await caller.send("small", task=first)
    assert said(await caller.send("hm", context="c1")) == ("input_required", "How many?")
    last = await caller.send("2", context="c1")
    assert result(last) == result(await caller.get(first)) and last.context_id == "c1"
    with pytest.raises(errors.InvalidParamsError, match="names another"):
        await caller.send("2", task=first, context="c2")

    await caller.send("A shirt", skill="tailor")
    page = await caller.list(context_id="c1", page_size=2)
    rest = await caller.list(context_id="c1", page_size=2, page_token=page.next_page_token)
    assert (page.tasks[0].id, rest.tasks[0].id, len(rest.tasks), rest.next_page_token) == (last.id, first.id, 1, "")
    assert len((await caller.list(status=TaskState.TASK_STATE_INPUT_REQUIRED)).tasks) == 1


async def test_a_stream_shows_text_as_it_comes_and_adds_up_to_the_result(shop, caller):
    events = caller.streaming.send_message(caller.request({"data": {"dish": "Soup"}}, skill="cook"))
    task, texts, statuses = (await anext(events)).task, [], []
    async for event in events:
        if event.HasField("artifact_update"):
            append_artifact_to_task(task, event.artifact_update)
            texts.append("".join(part.text for part in task.artifacts[0].parts))
            shop.may_finish.set()
        else:
            statuses.append(event.status_update)
    assert (texts[0], texts[-1]) == ("Stone", "Soup is ready.")
    assert [state(it) for it in statuses] == ["working", "completed"]
    assert MessageToDict(statuses[0].status.message.parts[0].data) == {"progress": 0.5}
    assert result(await caller.get(task)) == [{"text": "Soup is ready."}]

    failed = await caller.send({"data": {"dish": "stone"}}, skill="cook")
    assert said(failed) == ("failed", "Too hard.") and failed.status.message.metadata["code"] == "inedible"
    assert state(await caller.send("Hello", skill="juggle")) == "rejected"


async def test_roles_and_tenants_hold(url, connect, caller):
    acme, globex, viewer, other = [await connect(url, name) for name in ("acme", "globex", "viewer", "other")]
    theirs = await acme.send("A shirt", skill="tailor", id="same", context="c1")
    for attempt in (globex.get(theirs), globex.cancel(theirs), globex.send("large", task=theirs)):
        with pytest.raises(errors.TaskNotFoundError):
            await attempt
    own = await globex.send("A shirt", skill="tailor", id="same", context="c1")
    assert [task.id for task in (await globex.list()).tasks] == [own.id]
    with pytest.raises(A2AClientError, match="403"):
        await globex.list(tenant="acme")
    assert await acme.get(theirs) == theirs

    task = await caller.send("A shirt", skill="tailor")
    assert await viewer.get(task) == task
    for attempt in (viewer.send("Hi"), viewer.send("large", task=task), viewer.cancel(task), other.cancel(task)):
        with pytest.raises(A2AClientError, match="403"):
            await attempt
    assert [state(await caller.cancel(task)) for _ in range(2)] == ["canceled"] * 2
    with pytest.raises(errors.TaskNotCancelableError):
        await caller.cancel(await caller.send({"data": {"amount": 1}}, skill="refund"))


async def test_a_file_fills_a_parameter_answers_a_question_and_is_a_result(caller):
    task = await caller.send({"raw": "", "filename": "empty.txt"}, skill="shout")
    assert said(task) == ("input_required", "Have you another?")
    done = await caller.send("Here it is.", {"raw": "aGk=", "filename": "../hi.txt"}, task=task)
    [loud] = done.artifacts[0].parts
    assert (loud.raw, loud.filename, loud.media_type) == (b"HI", "loud hi.txt", "text/plain")


async def test_a_viewer_is_shown_no_secret(caller, url, connect):
    task = await caller.send({"data": {"password": "open-sesame-77"}}, skill="repeat")
    assert result(task) == [{"text": "It is open-sesame-77"}]
    seen = await (await connect(url, "viewer")).get(task)
    assert result(seen) == [{"text": "It is [secret]"}] and "sesame" not in str(seen)


async def test_only_an_operator_steers_a_task_that_is_in_no_conversation(shop, caller, url, connect):
    task = await shop.client.submit(playbook="tailor")
    await until(shop.client.reviews.list)
    for attempt in (caller.send("large", task=task), caller.cancel(task)):
        with pytest.raises(A2AClientError, match="403"):
            await attempt
    assert said(await (await connect(url, "ana")).send("large", task=task)) == ("input_required", "How many?")


async def test_a_caller_that_leaves_gives_up_its_request_and_not_its_task(shop, caller, monkeypatch):
    monkeypatch.setattr("jitney.web.access._OPEN_REQUESTS", 1)
    waiting = asyncio.create_task(caller.send({"data": {"dish": "Soup"}}, skill="cook", id="m1"))
    await until(shop.client.tasks)
    await stop_tasks(waiting)

    async def is_admitted():
        return (
            await caller.http.get(f"{caller.card.supported_interfaces[0].url}/.well-known/agent-card.json")
        ).is_success

    await until(is_admitted)
    monkeypatch.setattr("jitney.web.access._OPEN_REQUESTS", 10)
    shop.may_finish.set()
    assert state(await caller.send({"data": {"dish": "Soup"}}, skill="cook", id="m1")) == "completed"
    assert len(await shop.client.tasks()) == 1


async def test_a_task_that_no_supervisor_has_read_is_submitted_and_is_its_tenants_alone(connect, sqlite_backend):
    async with web_role(sqlite_backend, tokens=TOKENS) as url:
        acme, globex = await connect(url, "acme"), await connect(url, "globex")
        task = await acme.send("A shirt", context="c1", wait=False)
        assert state(task) == "submitted" and await acme.get(task) == task
        with pytest.raises(errors.TaskNotFoundError):
            await globex.get(task)


async def test_a_message_that_cannot_be_used_is_refused_with_the_cause(shop, caller, url):
    for parts, options, fault in [
        ([{"url": f"{url}/a.txt"}], {"skill": "shout"}, "fetches no URL"),
        ([{"data": {"amount": 2**53 + 1}}], {"skill": "refund"}, "may have been rounded"),
        ([{"data": {"amount": 1, "dry_run": True}}], {"skill": "refund"}, "no parameter 'dry_run'"),
        (["x" * 5_000_000], {}, "max_body_bytes"),
        ([{"data": [1]}], {"skill": "refund"}, "must be an object"),
        ([{"data": {"amount": 1}}, {"data": {"amount": 2}}], {"skill": "refund"}, "given twice"),
        ([{"data": {"amount": 1}}], {}, "no text"),
        ([{"text": "{", "mediaType": "application/json"}], {"skill": "refund"}, "JSON"),
        ([{}], {"skill": "refund"}, "empty"),
        (["Hi"], {"skill": 7}, "must be text"),
        (["Hi"], {"id": "m" * 201}, "limit is 200"),
    ]:
        with pytest.raises((errors.InvalidParamsError, errors.ContentTypeNotSupportedError), match=fault):
            await caller.send(*parts, **options)
    assert await shop.client.tasks() == []


async def test_one_crew_calls_another(shop, url, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret("sender"))
    app = App("customer")
    for skill in ("tailor", "shout"):
        headers = {"Authorization": "Bearer ${SHOP_TOKEN}"}
        app.remote_agent(f"far_{skill}", url=url, headers=headers, metadata={"skill": skill}, effect="idempotent")
    async with app.embedded(tmp_path / "customer") as client:
        task = await client.submit(skills="far_shout", parameters={"letter": File("note.txt", b"hello")})
        assert await task.result() == File("loud note.txt", b"HELLO")

        async def say(text, conversation="c1"):
            return await (await client.submit(text, skills="far_tailor", conversation=conversation)).reply()

        assert (await say("A shirt")).question == "Which size?"
        assert "does not fit" in (await say("huge")).question
        assert (await say("large")).question == "How many?"
        assert (await say("2")).value == {"size": "large", "count": 2}

        await client.task((await say("A shirt", "c2")).task_id).cancel()
        [theirs] = await until(lambda: shop.client.tasks(state="cancelled"))
        with pytest.raises(TaskCancelled, match="A2A caller"):
            await shop.client.task(theirs.id).result()
