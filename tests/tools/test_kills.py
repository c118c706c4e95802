"""Real processes, killed around writes."""

import asyncio
import random
from collections import Counter
from pathlib import Path

import pytest

import jitney
from tests.support.crew import Crew
from tests.support.data import read_jsonl, shared_data
from tests.support.waiting import until
from tests.tools import retail

POINTS = ["before-call", "before-effect", "after-effect", "after-call", "reworded"]


@pytest.mark.parametrize(
    ("victim", "asked"),
    [("worker", {"reworded": "strayed"}), ("tools", {"before-effect": "in_doubt", "after-effect": "in_doubt"})],
)
async def test_a_kill_at_any_point_around_a_write_never_makes_it_twice(backend, tmp_path, victim, asked):
    def payments():
        return Counter((tmp_path / "paid").read_text().split())

    with Crew(tmp_path, backend | {"lease_seconds": 3}, app=Path(__file__).with_name("bank.py")) as crew:
        doomed, spared = crew.launch(victim), crew.launch("supervisor", *{"worker", "tools"} - {victim})
        await asyncio.gather(doomed.ready(), spared.ready())
        async with jitney.connect(**backend) as client:
            tasks = [await client.submit(skills="payer", parameters={"point": it}, task_id=it) for it in POINTS]
            await until(lambda: all((tmp_path / f"at-{point}").exists() for point in POINTS), 60)
            doomed.kill()
            (tmp_path / "go").touch()
            await doomed.restart()

            async def all_asked():
                return reviews if len(reviews := await client.reviews.list()) >= len(asked) else None

            reviews = await until(all_asked, 60)
            assert {review.task_id: review.kind for review in reviews} == asked
            for review in reviews:  # As a person would, after a look at the bank's own record.
                await (review.answer("paid") if payments()[review.task_id] else review.approve())
            assert [await task.result(timeout=60) for task in tasks] == ["paid"] * len(POINTS)
    assert payments() == dict.fromkeys(POINTS, 1)


@pytest.mark.slow
async def test_the_retail_tasks_leave_the_same_database_with_kills_as_without(sqlite_backend, tmp_path, monkeypatch):
    cases = read_jsonl(shared_data("retail/tasks.jsonl"))
    monkeypatch.setenv("RETAIL_DATA", str(shared_data("retail")))
    (tmp_path / "calm").mkdir()
    monkeypatch.chdir(tmp_path / "calm")
    for case in cases:
        await retail.replay(case)
    expected = retail.contents()
    assert len(expected["effects"]) > 100

    monkeypatch.chdir(tmp_path)
    chance = random.Random(7)
    with Crew(tmp_path, sqlite_backend | {"lease_seconds": 3, "retries": 10}, app=Path(retail.__file__)) as crew:
        supervisor, tools = await crew.serve_each("supervisor", "tools")  # The first also hosts the tool steps.
        async with jitney.connect(**sqlite_backend) as client, asyncio.TaskGroup() as group:
            settling = group.create_task(settle_doubts(client))
            tasks = [
                await client.submit(plan=retail.plan(case), tenant=case["id"]) for case in cases if case["actions"]
            ]
            for victim, progress in zip(
                [tools, supervisor, tools], sorted(chance.sample(range(5, 90), 3)), strict=True
            ):
                await until(lambda wanted=progress: len(retail.contents()["effects"]) >= wanted, 90)
                await victim.restart()
            for task in tasks:
                await task.result(timeout=90)
            settling.cancel()
    assert retail.contents() == expected


async def settle_doubts(client):
    while True:
        for review in await client.reviews.list():
            assert review.kind == "in_doubt", review
            happened = retail.effect(review.tenant, review.tool, review.arguments) in retail.contents()["effects"]
            await (review.answer(None) if happened else review.approve())
        await asyncio.sleep(0.2)
