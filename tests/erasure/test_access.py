"""The ways to order an erasure, and who may."""

import asyncio
import json

import pytest

import jitney
from jitney import InputError, SyncClient
from jitney.roles import ROLES, run_roles
from jitney_core.crew.erasures import Erasures
from jitney_core.settings import Settings
from jitney_supervisor.routing.feedback import Feedback, FeedbackStore
from tests.erasure.practice import app, tables_holding
from tests.operations.rig import jitney as command
from tests.support.stores import opened_store
from tests.web.rig import TOKENS, http, secret, web_role


async def test_a_tenants_token_erases_only_its_own_tenant(sqlite_backend):
    async with (
        run_roles(app, ROLES, Settings(**sqlite_backend), embedded=True) as crew,
        web_role(sqlite_backend, tokens=TOKENS) as url,
    ):
        for tenant in ("acme", "globex"):
            await crew.client.memory.remember(f"zq{tenant}", tenant=tenant, scope="user:ana")
        for token, body, status in [
            ("viewer", {"tenant": "acme", "user": "ana"}, 403),
            ("sender", {"tenant": "acme", "user": "ana"}, 403),
            ("acme", {"tenant": "globex", "user": "ana"}, 403),
            ("acme", {}, 400),
            ("acme", {"tenant": "acme", "user": ""}, 400),
            ("acme", {"tenant": "acme", "usr": "ana"}, 400),
        ]:
            async with http(url, token) as api:
                assert (await api.post("/erasures", json=body)).status_code == status
        assert await Erasures(crew.store).unfinished() == {}

        def erase():
            with SyncClient(url=url, token=secret("acme")) as client:
                return client.erase(user="ana")

        receipt = await asyncio.to_thread(erase)
        assert (receipt.tenant, receipt.by, receipt.removed["memories"]) == ("acme", "acme", 1)
        assert not await tables_holding(crew.store, "zqacme") and await tables_holding(crew.store, "zqglobex")
        async with http(url, "globex") as api:
            assert (await api.get(f"/erasures/{receipt.id}")).status_code == 404


async def test_a_name_that_was_left_empty_erases_nothing(sqlite_backend):
    async with jitney.connect(**sqlite_backend) as client:
        for whom in ({}, {"tenant": "acme", "user": ""}, {"tenant": None, "user": "ana"}, {"user": 7}):
            with pytest.raises(InputError):
                await client.erase(**whom)
    for flags in (["--tenant", "acme", "--user", "", "--yes"], ["--tenant", "", "--yes"], ["--tenant", "acme"]):
        assert (await command(sqlite_backend, "erase", *flags)).exit_code == 2
    async with opened_store(Settings(**sqlite_backend)) as store:
        assert await Erasures(store).unfinished() == {}


async def test_the_command_erases_a_learned_route_whose_task_has_expired(sqlite_backend):
    async with run_roles(None, ["supervisor"], Settings(**sqlite_backend), embedded=True) as crew:
        routes = {f"expired-{user}": Feedback(f"see zq{user}", "consult", True, user, 0.0) for user in ("ana", "ben")}
        await FeedbackStore(crew.store).add("", routes)
        ordered = await command(sqlite_backend, "erase", "--user", "ana", "--yes", "--no-wait", "--json")
        shown = await command(sqlite_backend, "erase", "--receipt", json.loads(ordered.stdout)["id"])
        assert "1  learned routes" in shown.stdout and "Earlier exports" in shown.stdout
        assert await tables_holding(crew.store, "zqana") == set() != await tables_holding(crew.store, "zqben")
