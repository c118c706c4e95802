"""What an earlier release stored can be copied to another store before any new supervisor has seen it."""

import tarfile

import pytest

from jitney import App
from jitney.operations.store_copy import copy_crew
from jitney.roles import ROLES, run_roles
from jitney_core.settings import Settings
from tests.compatibility import shop
from tests.compatibility.test_stored_state import CENTURY, STATES


@pytest.mark.parametrize("state", STATES, ids=lambda path: path.name)
async def test_a_copy_carries_memories_open_tasks_and_once_records(state, tmp_path, postgres_url):
    with tarfile.open(state) as archive:
        archive.extractall(tmp_path, filter="data")
    kept = {f"{name}_seconds": CENTURY for name in ("deadline", "review", "pause", "retention", "grace")}
    old = Settings(bus=f"sqlite:///{tmp_path}", store=f"sqlite:///{tmp_path}", **kept)
    new = old.model_copy(update={"store": postgres_url})
    await copy_crew(old, new)

    app = App("shop")
    app.include(shop.app)
    shop.payments.clear()
    async with run_roles(app, ROLES, new, embedded=True) as crew:
        client = crew.client
        found = await client.memory.recall("coffee", tenant="acme")
        assert (found[0].text, found[0].metadata) == ("Ana now prefers coffee.", {"order": "00123"})
        assert not any("Ben" in memory.text for memory in found)

        again = await client.submit(playbook="pay_back", parameters={"order_id": "A-1", "amount": 20})
        assert await again.result(60) == await client.task("succeeded").result(60) == "refunded 20 for A-1"
        [review] = await client.reviews.list(task_id="question")
        await review.answer("yours truly")
        assert await client.task("question").result(60) == "refunded 10 for A-3, yours truly"
        assert shop.payments == []
