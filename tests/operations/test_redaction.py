import json
from typing import Annotated
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field, SecretStr

from jitney import App, Context, Plan, TaskFailed, TaskRefused, connect
from jitney_core.bus import Topic
from jitney_core.errors import shorten
from jitney_core.tasks import events
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.repository import TaskRepository
from jitney_core.values.redaction import MASK, redact
from jitney_core.values.secrets import marked_in
from tests.operations.rig import jitney, running
from tests.support.crew import messages_on
from tests.support.waiting import until

PHRASE = "open'sesame\"7"
TOKEN = "tok-13-f00dfeed"


async def public_forms(client, task):
    seen = [await task.status(), await task.journal(), [event async for event in task.events()], await client.tasks()]
    on_the_bus = [str(message) for message in await messages_on(client.bus, Topic.EVENTS)]
    return "\n".join([msgspec.json.encode(seen).decode(), *on_the_bus])


def assert_clean(text):
    assert "sesame" not in text and "f00dfeed" not in text


async def test_a_secret_is_in_no_public_form_wherever_it_flowed(backend, tmp_path, capfd):
    async with running(backend) as client:
        task = await client.submit(playbook="payment", parameters={"user": "ana", "phrase": PHRASE, "then": "crash"})
        [review] = await until(client.reviews.list)
        assert review.arguments == {"token": MASK, "amount": 5}
        assert_clean(review.text)
        await review.approve()
        with pytest.raises(TaskFailed) as failure:
            await task.result()
        assert f"lost the receipt 'paid 5 with {MASK}'" in str(failure.value)
        assert failure.value.partial["steps"] == {"say": MASK, "log_in": {"user": "ana", "token": MASK}}
        assert_clean(repr(failure.value.partial) + await public_forms(client, task))
        assert_clean(str(await until(lambda: messages_on(client.bus, Topic.RESULTS))))

        stored = await TaskRepository(client.store, client.bus.partitions).journal(task.id)
        assert any(TOKEN.encode() in event.payload for event in stored)

        retried = await task.retry()
        with pytest.raises(TaskFailed):
            await retried.result()
        assert_clean(await public_forms(client, retried))
    logged = capfd.readouterr()
    assert "an agent raised" in logged.out + logged.err
    assert_clean(logged.out + logged.err)

    assert (await jitney(backend, "audit", "export", tmp_path / "export")).exit_code == 0
    assert_clean((tmp_path / "export" / "journal-00000001.jsonl").read_text())
    assert (await jitney(backend, "audit", "verify", tmp_path / "export")).exit_code == 0
    assert_clean((await jitney(backend, "report")).output)


async def test_a_secret_outlives_a_restart_and_still_reaches_its_tool(sqlite_backend):
    async with running(sqlite_backend) as client:
        task = await client.submit(playbook="payment", parameters={"user": "ana", "phrase": SecretStr(PHRASE)})
        await until(client.reviews.list)
    async with running(sqlite_backend) as client:
        await (await client.reviews.list())[0].approve()
        assert await client.task(task.id).result() == f"paid 5 with {TOKEN}"
        assert await client.task(task.id).result() == f"paid 5 with {TOKEN}"  # Now from the store.
        assert_clean(await public_forms(client, client.task(task.id)))


async def test_names_in_settings_errors_of_tools_and_unknown_contracts(sqlite_backend, capfd):
    async with running(sqlite_backend, audit={"secret_fields": ["Card"]}) as client:
        named = await client.submit(skills="echo", parameters={"value": [{"CARD": {"pin": 4711, "word": PHRASE}}]})
        assert (await named.result())[0]["CARD"]["pin"] == 4711
        assert (await named.journal())[-1].data["value"] == [{"CARD": {"pin": MASK, "word": MASK}}]

        careless = await client.submit(playbook="payment", parameters={"user": "careless", "phrase": PHRASE})
        with pytest.raises(TaskFailed, match=r"refused .*\[secret\]"):
            await careless.result()

        mistyped = await client.submit(playbook="paymnet", parameters={"phrase": PHRASE})
        with pytest.raises(TaskRefused):
            await mistyped.result()
        for task in (named, careless, mistyped):
            assert_clean(await public_forms(client, task))
    assert_clean("".join(capfd.readouterr()))


async def test_a_request_that_is_refused_before_it_has_a_plan_keeps_its_secrets(sqlite_backend, capfd):
    step = {"id": "a", "tool": "log_in", "input": {"user": "ana", "password": PHRASE}}
    async with running(sqlite_backend) as client:
        for request in (
            {"skills": "door", "parameters": {"password": ["sesame"]}},
            {"skills": {"door": 1}, "text": "It is sesame-7.", "parameters": {"password": "sesame-7", "rom": "1"}},
            {"playbook": "payment", "parameters": {"user": "ana", "frase": PHRASE}},
            {"plan": {"steps": [step | {"aftr": []}]}},
            {"plan": {"steps": [step | {"tool": "login"}]}},
        ):
            task = await client.submit(**request)
            with pytest.raises(TaskRefused) as refusal:
                await task.result()
            assert_clean(str(refusal.value) + await public_forms(client, task))
    assert_clean("".join(capfd.readouterr()))


async def test_a_task_that_is_still_on_the_bus_shows_no_secret(sqlite_backend):
    async def shown():
        async with connect(**sqlite_backend) as client:
            parameters = {"password": PHRASE, "room": "attic"}
            task = await client.submit(f"attic: {PHRASE}", skills="door", parameters=parameters, labels={"a": PHRASE})
            status = await task.status()
            return status.admitted_at, status.text, status.labels

    assert await shown() == (None, f"{MASK}: {MASK}", {"a": MASK})  # No worker has yet said which is the secret.
    async with running(sqlite_backend) as client:
        await (await client.submit(skills="echo")).result()
    assert await shown() == (None, f"attic: {MASK}", {"a": MASK})


async def test_a_conversation_does_not_carry_a_secret_into_later_tasks(sqlite_backend):
    async with running(sqlite_backend) as client:
        task = await client.submit(f"Try {PHRASE}", skills="door", parameters={"password": PHRASE}, conversation="c")
        assert await task.result() == f"let in by {PHRASE}"
        conversation = await client.memory.conversation("c")
        assert f"let in by {MASK}" in conversation.text
        assert_clean(repr(conversation))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="….")), st.integers(8, 30))
def test_a_secret_is_found_however_it_is_quoted_or_cut(middle, limit):
    secret = f"Zq9x{middle}Wk"
    forms = [secret, repr(secret), json.dumps(secret), repr(json.dumps(secret)), quote(secret, safe="")]
    for text in [*forms, shorten(f"got {secret}", limit), repr(ValueError(f"no {secret!r}"))]:
        assert "Zq9x" not in redact(text, frozenset([secret]))


def test_a_short_secret_spares_longer_words_and_the_journals_own_fields():
    call = Checkpoint("1", "tool", "1", arguments={"cvv": 1, "order": "A1001", "note": "cvv=1", "ok": True})
    public = redact(events.CallRecorded("1", 1, call), frozenset(["1"]))
    assert (public.step, public.attempt, public.call.id) == ("1", 1, "1")
    assert public.call.arguments == {"cvv": MASK, "order": "A1001", "note": f"cvv={MASK}", "ok": True}


def test_marks_are_followed_through_references_unions_and_lists():
    node = {"properties": {"key": {"anyOf": [{"writeOnly": True}, {"type": "null"}]}, "more": {"items": {"$ref": "#"}}}}
    schema = {"$ref": "#/$defs/node", "$defs": {"node": node | {"allOf": [{"$ref": "#"}]}}}
    value = {"key": "a", "name": "b", "more": [{"key": None}, {"key": ["c", 7], "name": "d"}]}
    assert sorted(marked_in(value, schema)) == ["7", "a", "c"]


async def test_a_reflection_is_told_no_secret(sqlite_backend):
    async with running(sqlite_backend, planner={"reflect_on": "everything"}) as client:
        task = await client.submit(
            f"Log in with {PHRASE}", playbook="payment", parameters={"user": "careless", "phrase": PHRASE}
        )

        async def is_reflected_on():
            return any(event.kind == "reflected" for event in await task.journal())

        await until(is_reflected_on)
        assert_clean(await public_forms(client, task) + repr(await client.memory.recall("Log in")))


async def test_a_secret_in_routed_text_or_in_an_answer_is_in_no_event(tmp_path):
    app = App("cards")

    @app.agent
    async def unlocker(ctx: Context, card: Annotated[str, Field(json_schema_extra={"secret": True})]) -> int:
        return len((await ctx.ask("What is the phrase?", returns=SecretStr)).get_secret_value())

    @app.playbook(examples=["Please unlock card CF-1000"])
    def unlock(plan: Plan, card: Annotated[str, Field(pattern=r"^CF-\d+$")]):
        return plan.step("unlock", skills="unlocker", input={"card": card})

    async with app.embedded(tmp_path) as client:
        task = await client.submit("Please unlock card CF-7654321")
        [review] = await until(client.reviews.list)
        await review.answer(PHRASE)
        assert await task.result(60) == len(PHRASE)
        shown = msgspec.json.encode([await task.journal(), await client.tasks()]).decode()
    assert f"Please unlock card {MASK}" in shown
    assert "7654321" not in shown and "sesame" not in shown
