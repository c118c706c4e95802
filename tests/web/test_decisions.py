"""Every decision has a name on it, and a token learns no more from a reason than from the value."""

import pytest

from jitney import connect
from jitney.client.arguments import login_name
from tests.support.waiting import until
from tests.web.rig import http, web_role


async def deciders(task):
    events = {event.kind: event.data async for event in task.events()}
    return events["priority_changed"]["by"], events["review_answered"]["answer"]["by"]


async def test_a_client_that_gives_no_name_is_recorded_by_its_login(direct, sqlite_backend):
    async with web_role(sqlite_backend) as url, connect(url=url) as remote:
        for client in (direct, remote):
            task = await client.submit(playbook="pay_back", parameters={"amount": 500})
            [review] = await until(client.reviews.list)
            await task.set_priority(3)
            await review.reject()
            assert await deciders(task) == (login_name(), login_name())


@pytest.mark.parametrize("by", ["Bo", "", " "])
async def test_without_tokens_a_request_is_recorded_under_its_name_or_the_servers_login(direct, sqlite_backend, by):
    async with web_role(sqlite_backend) as url, http(url) as api:
        task = await direct.submit(playbook="pay_back", parameters={"amount": 500})
        [review] = await until(direct.reviews.list)
        await api.post(f"/tasks/{task.id}/priority", json={"priority": 3, "by": by})
        await api.post(f"/tasks/{task.id}/reviews/{review.id}", json={"verdict": "rejected", "by": by})
        assert set(await deciders(task)) == {by.strip() or login_name()}


async def test_a_viewer_reads_nothing_of_a_record_in_its_dead_letter(direct, url):
    task = await direct.submit(skills="count")
    [review] = await until(direct.reviews.list)
    async with http(url, "ana") as ana, http(url, "viewer") as viewer:
        await ana.post(f"/tasks/{task.id}/reviews/{review.id}", json={"verdict": "answered", "value": "door code"})
        [letter] = await until(direct.dead_letters.list)
        assert "door code" in (await ana.get("/dead-letters")).text
        seen = await viewer.get(f"/dead-letters/{letter.id}")
        assert (await viewer.get("/dead-letters")).json() == [seen.json()]
    assert "door code" not in seen.text
    assert [seen.json()[name] for name in ("code", "key", "value", "message")] == ["bad_answer", None, "", None]
