"""An app that will not come back is forgotten by every supervisor."""

import pytest

from jitney import App, InputError, Plan, Schedule
from jitney.roles import run_roles
from jitney.stale_apps import retire_app
from jitney_core.settings import load_settings
from jitney_core.tasks.repository import read_manifests
from tests.support.stores import opened_store
from tests.support.waiting import until


def app_named(name):
    app = App(name)

    @app.agent(skills={name: 1})
    async def clerk() -> str:
        return name

    @app.playbook(name=f"{name}_report", schedule=Schedule("0 9 1 1 *"))
    def report(plan: Plan):
        return plan.step("write", skills=name)

    return app


@pytest.mark.parametrize("by_hand", [True, False])
async def test_an_app_that_is_away_is_retired_and_learned_again_if_it_returns(sqlite_backend, by_hand):
    settings = load_settings(**sqlite_backend, lease_seconds=1, retention_seconds=3_600 if by_hand else 2)
    async with (
        run_roles(app_named("stays"), ["supervisor", "worker"], settings) as crew,
        opened_store(settings) as store,
    ):

        async def knows(*apps):
            stored = {manifest.app for manifest in (await read_manifests(store)).values()} - {"jitney"}
            scheduled = {it.name.partition(".")[0] for it in await crew.client.schedules.list()}
            return stored == scheduled == set(apps)

        for _ in range(2):
            async with run_roles(app_named("leaves"), ["worker"], settings):
                await until(lambda: knows("stays", "leaves"))
                with pytest.raises(InputError, match="still running"):
                    await retire_app(settings, "leaves")
            if by_hand:
                await retire_app(settings, "leaves")
            await until(lambda: knows("stays"))
        with pytest.raises(InputError, match="Apps: stays"):
            await retire_app(settings, "leaves")
