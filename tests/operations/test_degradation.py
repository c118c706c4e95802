import asyncio
import json
import time

import pytest

from jitney.testing.model import Refusal, ScriptedModel
from jitney_core.bus import Topic
from jitney_core.crew.degradation import Level
from jitney_core.errors import InputError
from jitney_core.services.memory import RECALL, Recalled
from jitney_core.settings.operations import DegradationSettings
from jitney_core.tasks.calls import Checkpoint, shortfall_of
from jitney_core.tasks.events import CallRecorded
from jitney_core.tasks.fold_steps import WAITED
from jitney_core.tasks.waits import ForModel
from jitney_core.values import to_json
from jitney_supervisor.decisions.degradation_causes import CauseDetector
from tests.operations import vault
from tests.operations.rig import jitney, running
from tests.support.crew import messages_on
from tests.support.waiting import until

QUICK = {"lease_seconds": 1}


async def reaches(client, level):
    async def is_there():
        return (await client.degradation()).level == level

    await until(is_there)


async def keeps(task):
    async def is_kept():
        return str(ForModel()) in (await task.status()).reason

    await until(is_kept)


async def is_turned_away(client):
    """A level that was set by hand holds from the supervisor's next look at the store."""
    task = await client.submit(skills="thinker")
    async for event in task.events():
        if event.kind == "step_handed_back":
            return True
    return False


async def call(client, tool, **arguments):
    task = await client.submit(skills="caller", parameters={"tool": tool, "arguments": arguments})
    return await task.result(), (await task.status()).degraded


async def comes_to(answer, client, tool, **arguments):
    """Call until the tool gives this answer, and return what the task says of it."""

    async def attempt():
        value, degraded = await call(client, tool, **arguments)
        return value == answer and [degraded]

    return (await until(attempt))[0]


def plan_of(**step):
    return {"steps": [{"id": "a", "expects": "a value", "done_when": "result != null", **step}]}


def levels(samples):
    """Whether level 1 holds after each second of (cpu, waiting)."""
    symptoms, held = CauseDetector(DegradationSettings(), "s"), []
    for second, (cpu, waiting) in enumerate(samples):
        symptoms.review(second, cpu=cpu, waiting=waiting)
        held.append(Level.LOAD in symptoms.causes)
    return held


def test_load_must_last_five_minutes_and_be_well_gone_for_one():
    held = levels([(0.9, 0)] * 301 + [(0.7, 0), (0.3, 0)] * 200 + [(0.3, 0)] * 100)
    assert (held.index(True), sum(held)) == (300, 459) and not held[-1]
    assert not any(levels(([(0.9, 0)] * 299 + [(0.5, 0)]) * 3))


def test_a_queue_is_load_only_while_it_grows():
    assert levels([(0.1, 1_000 + 3 * second - 20 * (second % 2)) for second in range(400)])[-1]
    assert not any(levels([(0.1, 50_000 - second) for second in range(1_000)]))
    assert not any(levels([(0.1, second) for second in range(999)]))


async def test_level_1_is_entered_as_the_queue_grows_and_left_when_it_has_drained(sqlite_backend, tmp_path):
    rules = {"cpu": 100, "queue": 3, "load_seconds": 0.5, "calm_seconds": 0.3}
    with ScriptedModel(lambda _: "A thought.") as model:
        models = {"default": model.settings(max_output_tokens=1_000)}
        async with running(sqlite_backend, **QUICK, degradation=rules, models=models) as client:

            async def is_loaded():
                await client.submit(skills="slow", parameters={"gate": str(tmp_path / "open")})
                return (await client.degradation()).level == 1

            async def reply_limit():
                task = await client.submit(skills="thinker")
                await task.result()
                body = model.requests[-1].body
                return body.get("max_tokens") or body["max_completion_tokens"], (await task.status()).degraded

            await until(is_loaded)
            assert "queue has kept growing" in (await client.degradation()).causes[0].reason
            assert await comes_to("shed", client, "suggest", topic="tea") == ["Under load, tool 'suggest' was off."]
            assert await call(client, "rate", currency="EUR") == (1.25, [])
            assert await reply_limit() == (500, ["Under load, a model's reply was held to a shorter length."])

            (tmp_path / "open").touch()
            await reaches(client, 0)
            assert await comes_to("more on tea", client, "suggest", topic="tea") == []
            assert await reply_limit() == (1_000, [])


async def test_level_1_is_entered_while_the_process_uses_cpu_and_left_when_it_stops(sqlite_backend, monkeypatch):
    rules = {"cpu": 1e-6, "load_seconds": 0.3, "calm_seconds": 0.1}  # Any process that runs is over this.
    async with running(sqlite_backend, **QUICK, degradation=rules) as client:
        await reaches(client, 1)
        assert "of a core" in (await client.degradation()).causes[0].reason
        used = time.process_time()
        monkeypatch.setattr(time, "process_time", lambda: used)
        await reaches(client, 0)


async def test_level_2_is_entered_while_old_results_stand_in_and_left_when_the_tool_is_back(backend):
    rules = {"outage_seconds": 0.3, "calm_seconds": 0.5}
    async with running(backend, **QUICK, degradation=rules, tools={"breaker_seconds": 0.2}) as client:
        assert await call(client, "rate", currency="EUR") == (1.25, [])
        vault.outage.add("rates")
        notice = ["Tool 'rate' could not answer, so an earlier result was used."]

        async def is_noticed():
            assert await call(client, "rate", currency="EUR") == (1.25, notice)
            return (await client.degradation()).level == 2

        await until(is_noticed)
        assert (await client.degradation()).causes[0].reason == "Tool 'rate' keeps failing."
        assert any(list(it.task_result.degraded) == notice for it in await messages_on(client.bus, Topic.RESULTS))
        assert (await call(client, "rate", currency="never seen"))[0] in ("down", "circuit_open")

        vault.outage.clear()
        await comes_to(1.25, client, "rate", currency="USD")
        await reaches(client, 0)
        assert await call(client, "rate", currency="EUR") == (1.25, [])


async def test_level_3_keeps_tasks_that_need_a_model_until_one_answers_again(sqlite_backend):
    rules = {"outage_seconds": 0, "calm_seconds": 0.8}
    with ScriptedModel(lambda _: Refusal(503)) as model:
        settings = {"degradation": rules, "models": {"default": model.settings(retries=0)}, "retries": 20}
        async with running(sqlite_backend, **QUICK, **settings) as client:
            first = await client.submit(skills="thinker", user="ana")
            await reaches(client, 3)
            second = await client.submit(skills="thinker", user="ben")
            await asyncio.gather(keeps(first), keeps(second))
            assert await call(client, "rate", currency="EUR") == (1.25, [])
            assert (await second.journal())[0].data["request"]["user"] == "ben"

            model.play(lambda _: "A thought.")
            assert [await first.result(), await second.result()] == ["A thought."] * 2
            assert (await second.status()).degraded == [WAITED]
            await reaches(client, 0)


async def test_a_level_set_by_hand_outlives_a_restart_until_it_is_let_go(sqlite_backend):
    done = await jitney(sqlite_backend, "degradation", "3", "--reason", "the bill", "--json")
    assert json.loads(done.stdout)["causes"][0]["reason"] == "the bill"
    with ScriptedModel(["A thought."]) as model:
        for last in (False, True):
            async with running(sqlite_backend, **QUICK, models={"default": model.settings()}) as client:
                task = await client.submit(skills="thinker", task_id="kept")
                await keeps(task)
                assert (await client.degradation()).by_hand and not model.requests
                if last:
                    await client.set_degradation(None)
                    assert await task.result() == "A thought."
                    for level in (4, -1, "1", True):
                        with pytest.raises(InputError, match="level"):
                            await client.set_degradation(level)
    assert "Level 0: normal service. It is automatic." in (await jitney(sqlite_backend, "degradation")).stdout


async def test_with_no_model_the_same_person_gets_their_stored_answer_if_its_tools_allow_old_results(sqlite_backend):
    reading = plan_of(tool="rate", input={"currency": "EUR"})
    writing = plan_of(tool="pay", input={"token": "coin", "amount": 1})
    reading_afresh = plan_of(tool="suggest", input={"topic": "tea"})
    with ScriptedModel([reading, reading_afresh, writing]) as model:
        settings = {"models": {"default": model.settings()}, "planner": {"reflect_on": "nothing"}}
        async with running(sqlite_backend, **QUICK, **settings) as client:
            first = await client.submit("What is the euro worth?", user="ana")
            assert await first.result() == 1.25
            assert await (await client.submit("Any ideas for a drink?", user="ana")).result() == "more on tea"
            payment = await client.submit("Settle my bill", user="ana", confirmed=True)
            await (await until(client.reviews.list))[0].approve()
            await payment.result()
            await client.set_degradation(3)
            await until(lambda: is_turned_away(client))

            others = [
                await client.submit("What is the euro worth?", user="ben"),
                await client.submit("What is the euro worth?", user="ana", tenant="elsewhere"),
                await client.submit("Any ideas for a drink?", user="ana"),
                await client.submit("Settle my bill", user="ana"),
            ]
            await asyncio.gather(*map(keeps, others))
            again = await client.submit("What is the euro worth?", user="ana")
            assert await again.result() == 1.25
            assert first.id in (await again.status()).degraded[0]
            await asyncio.gather(*map(keeps, others))


async def test_level_1_halves_the_tasks_that_the_planner_takes_on(sqlite_backend):
    assert (await jitney(sqlite_backend, "degradation", "1")).exit_code == 0
    plan = plan_of(skills="slow", input={"gate": "never opened"})
    with ScriptedModel(lambda _: plan) as model:
        settings = {"models": {"default": model.settings()}, "planner": {"max_tasks": 2}}
        async with running(sqlite_backend, **QUICK, **settings) as client:
            tasks = [await client.submit(f"Take your time, {name}") for name in ("Ana", "Ben")]

            async def waiting():
                return sum(["its turn" in (await task.status()).reason for task in tasks])

            assert await until(waiting) == 1
            await client.set_degradation(0)
            await until(lambda: any("Ana" in it.text for it in model.requests))
            await until(lambda: any("Ben" in it.text for it in model.requests))


def test_recall_that_keeps_falling_back_is_an_outage_and_one_sound_answer_starts_the_count_again():
    symptoms, held = CauseDetector(DegradationSettings(), "s"), []
    for second, degraded in enumerate([True] * 29 + [False] + [True] * 40 + [False] * 100):
        recall = Checkpoint("id", "memory", RECALL.name, value=to_json(Recalled([], degraded)))
        assert bool(shortfall_of(recall)) == degraded
        symptoms.hear(CallRecorded("step", 1, recall), second)
        symptoms.review(second, cpu=0, waiting=0)
        held.append(Level.COMPONENT_DOWN in symptoms.causes)
    assert [second for second, it in enumerate(held) if it] == list(range(60, 129))
