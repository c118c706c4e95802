import pytest

from jitney import InputError, Plan, Schedule
from tests.support.waiting import until


@pytest.fixture
def shop(shop):
    @shop.app.playbook(schedule=Schedule("0 0 29 2 *", tenant="acme", parameters={"code": "4711"}))
    def report(plan: Plan, code: str):
        return plan.step("write", skills="echo")

    return shop


async def test_a_tenant_reaches_its_own_schedules_and_no_others(acme, globex):
    [listed] = await until(acme.schedules.list)
    assert listed.name.endswith(".report")
    assert "4711" not in repr(listed)
    assert await acme.schedules.pause("report") == "applied"
    assert [(it.paused, it.changed_by) for it in await acme.schedules.list()] == [(True, "acme")]
    await (run := await acme.schedules.trigger("report")).result()
    assert (await run.status()).key == f"schedule:{listed.name}"

    assert await globex.schedules.list() == []
    for act in (globex.schedules.resume, globex.schedules.trigger):
        with pytest.raises(InputError, match="no schedule"):
            await act(listed.name)
