import pytest

from jitney import App, ServiceError, ToolError
from jitney_core.services import client as service_client


async def test_tools_are_called_with_their_checks(lonely, start, shop):
    async with start("tools"):
        assert await lonely.tools.call(shop.find_order, {"order_id": "A-1"}) == {"id": "A-1", "status": "shipped"}
        assert await lonely.tools.call("refund", {"amount": 5}, tenant="acme") == "paid"
        assert len((await lonely.tools.call("find_order", {"order_id": "x" * 1_200_000}))["id"]) == 1_200_000
        for tool, arguments, code in [
            ("find_order", {"order_id": "none"}, "unknown_order"),
            ("find_order", None, "invalid_arguments"),
            ("find_ordr", None, "unknown_tool"),
            ("refund", {"amount": 500}, "needs_approval"),
        ]:
            with pytest.raises(ToolError) as raised:
                await lonely.tools.call(tool, arguments)
            assert raised.value.code == code
        with pytest.raises(ServiceError) as doubt:
            await lonely.tools.call("refund", {"amount": 13})
    assert doubt.value.code == "in_doubt"
    assert shop.refunds == [("acme", 5), ("", 13)]


async def test_an_absent_service_is_named(lonely, monkeypatch):
    monkeypatch.setattr(service_client, "_GIVE_UP_SECONDS", 0)
    with pytest.raises(ServiceError, match="jitney serve memory"):
        await lonely.memory.recall("anything")


async def test_a_lifespan_seeds_the_memory_that_agents_recall(backend, tmp_path):
    app = App("desk")

    @app.lifespan
    async def policies(client):
        await client.memory.remember("Refunds are paid within five days.", key="refunds")
        await client.memory.remember("Parcels leave on Mondays.", key="parcels")
        yield

    @app.agent
    async def adviser(ctx):
        return (await ctx.memory.recall(ctx.task.text, k=1))[0].text

    async with app.embedded(tmp_path, **backend) as client:
        assert "five days" in await (await client.submit("when are refunds paid?", skills="adviser")).result(60)
        assert await client.memory.forget(scope="") == 2
        assert await client.memory.recall("refunds") == []


async def test_a_dry_run_routes_as_a_task_would_be_routed(local):
    route = await local.route("my parcel has still not arrived")
    assert (route.playbook, route.candidates) == ("order_status", ["order_status", "pay_back"])
    assert await local.tasks() == []
    assert await (await local.submit("my parcel has still not arrived")).result(60) == "shipped"
