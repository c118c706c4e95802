"""Text waits for the `done_when` that must see it first."""

import pytest

from jitney import Plan
from tests.streaming.reading import Screen, watching
from tests.streaming.test_emit import studio as studio
from tests.support.waiting import until


@pytest.fixture
async def client(studio, sqlite_backend, tmp_path):
    @studio.app.playbook
    def speech(plan: Plan, lines: list):
        return plan.step("inner", skills="speak", input={"lines": lines})

    async with studio.app.embedded(tmp_path, **sqlite_backend, backoff_seconds=0) as client:
        yield client


@pytest.mark.parametrize("work", [{"skills": "speak"}, {"playbook": "speech"}])
async def test_text_is_shown_once_its_criteria_have_passed_and_never_if_they_fail(studio, client, work):
    for wanted, shown in (("spoken", "Good morning"), ("sung", "")):
        lines = ["Good ", "!", "morning", {"progress": 1}, f"#{wanted}"]
        step = {"id": "say", "input": {"lines": lines}, "done_when": f"result == '{wanted}'"} | work
        task = await client.submit(plan={"steps": [step]})
        async with watching(task) as screen:
            await until(lambda: screen.of("value"))
            assert screen.text == ""
            studio.gates[f"#{wanted}"].set()
        assert "".join(screen.of("text")) == shown == (await Screen().read(task)).text
