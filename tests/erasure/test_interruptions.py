"""An erasure finishes whatever stops, and nothing that was under way brings the data back."""

import asyncio
import os
import threading
from functools import partial

import pytest

import jitney
from jitney import App, ServiceError, ToolError
from jitney.erasure import procedure
from jitney.roles import ROLES, run_roles
from jitney.testing.model import ScriptedModel
from jitney_core.crew.erasures import Erasures
from jitney_core.settings import Settings
from jitney_memory.long_term.edit import Edit
from tests.erasure.practice import app, calls, files_holding, plant, tables_holding
from tests.support.crew import JITNEY, Crew
from tests.support.stores import opened_store
from tests.support.waiting import until

ANA = "zqanaqzx"
WHO = {"tenant": "acme", "user": f"user-{ANA}"}


async def test_it_goes_on_from_wherever_it_was_cut_off(sqlite_backend, tmp_path, monkeypatch):
    """The caller leaves at once, and each supervisor is stopped at a later step. No other role comes back."""
    settings = Settings(**sqlite_backend)
    monkeypatch.setattr(procedure, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr("jitney.erasure._LOOK_SECONDS", 0.05)
    monkeypatch.setattr("jitney.erasure.ending.UNDO_SECONDS", 0)
    async with run_roles(app, ROLES, settings, embedded=True) as crew:
        tasks = await plant(crew, ANA, **WHO)
    calls.clear()
    async with jitney.connect(**sqlite_backend) as client:
        parameters = {"do": "visit", "name": ANA}
        unread = await client.submit(playbook="consult", parameters=parameters, conversation=ANA, **WHO)
        order = await client.erase(**WHO, wait=False)

    for owner, step in [
        (procedure.TaskEnder, "erase"),
        (procedure.StoredFiles, "erase"),
        (procedure.SqliteBus, "rewrite"),
        (Erasures, "finish"),
    ]:
        reached = asyncio.Event()

        async def hang(*_, reached=reached):
            reached.set()
            await asyncio.Event().wait()

        with monkeypatch.context() as patch:
            patch.setattr(owner, step, hang)
            async with run_roles(None, ["supervisor"], settings, embedded=True):
                await until(reached.is_set)

    async with run_roles(None, ["supervisor"], settings, embedded=True) as crew:
        receipt = await crew.client.erasure(order.id)
        assert await tables_holding(crew.store, ANA) == set() and files_holding(tmp_path / "state", ANA) == []
        assert [it.data["outcome"] for it in await crew.client.task(unread.id).journal()] == ["refused"]
    assert receipt.removed["tasks"] > len(tasks) and not calls
    assert receipt.unsettled == sorted(tasks[it].id for it in ("asleep", "doubt", "firm"))


async def test_a_turn_that_memory_was_about_to_record_is_not_written_back(sqlite_backend, monkeypatch):
    reached, erased, remember = asyncio.Event(), asyncio.Event(), Edit.remember

    async def held_up(edit, *arguments, **options):
        reached.set()
        await erased.wait()
        return await remember(edit, *arguments, **options)

    monkeypatch.setattr(Edit, "remember", held_up)
    async with run_roles(app, ROLES, Settings(**sqlite_backend), embedded=True) as crew:
        turn = {"playbook": "consult", "parameters": {"do": "echo", "name": ANA}, "conversation": "c1"}
        await (await crew.client.submit(f"My name is {ANA}.", **turn, **WHO)).result()
        await until(reached.is_set)
        await crew.client.erase(**WHO)
        erased.set()
        assert not (await crew.client.memory.conversation("c1", tenant="acme")).turns
        assert await tables_holding(crew.store, ANA) == set()


async def test_a_payment_that_returns_after_the_erasure_leaves_only_that_it_was_made(sqlite_backend):
    slow, answered = App("slow"), threading.Event()

    @slow.tool(once="invoice", timeout=0.05)
    def pay(invoice: str, iban: str) -> str:
        answered.wait(60)
        return f"paid to {iban}"

    async with run_roles(slow, ROLES, Settings(**sqlite_backend), embedded=True) as crew:
        with pytest.raises(ServiceError, match="may or may not"):
            await crew.client.tools.call(pay, {"invoice": "1", "iban": ANA}, **WHO)
        await crew.client.erase(**WHO)
        answered.set()

        async def is_known_as_made():
            with pytest.raises(ToolError) as refusal:
                await crew.client.tools.call(pay, {"invoice": "1", "iban": "other"}, tenant="acme")
            return refusal.value.code == "once_erased"

        await until(is_known_as_made)
        assert await tables_holding(crew.store, ANA) == set()


async def test_lessons_go_and_a_reflection_that_is_under_way_leaves_none(sqlite_backend):
    may_answer = threading.Event()

    def review(request):
        if len(model.requests) > 1:
            may_answer.wait(60)
        return {
            "cause": "arguments",
            "confidence": 0.9,
            "lesson": f"Call {ANA} first ({len(model.requests)}).",
        }

    with ScriptedModel(review) as model:
        more = {"models": {"default": model.settings(retries=0)}, "planner": {"reflect_on": "failures"}}
        async with run_roles(app, ROLES, Settings(**sqlite_backend, **more), embedded=True) as crew:
            failing = {"playbook": "consult", "parameters": {"do": "fail", "name": ANA}}

            async def has_a_lesson():
                return "records" in await tables_holding(crew.store, f"Call {ANA}")

            await crew.client.submit(f"See {ANA}", **failing, **WHO)
            await until(has_a_lesson)
            await crew.client.submit(f"See {ANA} again", **failing, **WHO)
            await until(lambda: len(model.requests) == 2)
            receipt = await crew.client.erase(**WHO)
            may_answer.set()
        async with opened_store(Settings(**sqlite_backend)) as store:
            assert await tables_holding(store, ANA) == set()
    assert (receipt.removed["tasks"], receipt.removed["memories"]) == (4, 1)


@pytest.mark.skipif(not os.environ.get("JITNEY_TEST_FULL_SIZE"), reason="It starts many processes.")
async def test_it_finishes_although_its_caller_and_its_supervisors_are_killed(sqlite_backend, tmp_path):
    settings = Settings(**sqlite_backend)
    async with run_roles(app, ROLES, settings, embedded=True) as embedded:
        await plant(embedded, ANA, **WHO)
    with Crew(tmp_path / "crew", sqlite_backend | {"lease_seconds": 2}) as crew:
        async with opened_store(settings) as store:
            erasures = Erasures(store)
            caller = crew.start("caller", JITNEY, "erase", "--tenant", WHO["tenant"], "--user", WHO["user"], "--yes")
            [id] = await until(erasures.unfinished)
            caller.kill()

            async def has_reached(kind):
                return kind in (await erasures.receipt(id)).removed

            for kind in ("ledger_entries", "memories"):
                supervisor = await crew.serve("supervisor")
                await until(partial(has_reached, kind), 120)
                supervisor.kill()
            assert await erasures.unfinished()
            await crew.serve("supervisor")
            async with jitney.connect(**sqlite_backend) as client:
                await client.erasure(id)
            assert await tables_holding(store, ANA) == set() and files_holding(tmp_path / "state", ANA) == []
