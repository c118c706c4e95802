"""What a release stored under a tool's bare name, once two apps may have that name."""

from jitney_core.plans.manifest import Manifest, ToolSpec
from jitney_core.plans.names import FullName
from jitney_core.services.tools import InDoubt
from jitney_core.store import Change, open_store
from jitney_core.tasks.repository.tables import MANIFESTS
from jitney_tools.protection.breakers import Breakers
from jitney_tools.registry.keys import Keys
from jitney_tools.service import ToolService
from jitney_tools.sources.python import PythonTool
from tests.tools.rig import call


async def remember(store, *apps):
    for app in apps:
        packed = Manifest(app, "1", "tools", tools=[ToolSpec("refund", "write")]).pack()
        await store.commit(Change(MANIFESTS.shard).put(MANIFESTS, f"{app}/tools", packed))


async def refund_by(rig, app, owners, order):
    """Whose function paid, as the app's service reports it when these apps had the name in the release."""

    def refund(order: int) -> str:
        return app

    service = ToolService(app, "1", [], bus=rig.bus, store=rig.store, settings=rig.settings)
    async with service:
        service._catalogue.keys = Keys({"refund": owners})
        service._catalogue.offer({"code": [PythonTool(refund, once="order")]})
        reply = await call(service, {"order": order}, task=f"{app}-{order}", tool=f"{app}.refund")
    return "asked" if isinstance(reply, InDoubt) else reply.value


async def test_old_once_records_hold_for_the_apps_that_had_the_tool_and_are_put_to_a_person_for_any_other(rig):
    assert await refund_by(rig, "release", ["release"], 1) == "release"
    sharing = ["shop", "arcade"]
    assert [await refund_by(rig, app, sharing, 1) for app in [*sharing, "new"]] == ["release", "release", "asked"]
    assert [await refund_by(rig, app, sharing, 2) for app in sharing] == ["shop", "asked"]
    assert await refund_by(rig, "renamed", ["release"], 1) == "asked"
    assert await refund_by(rig, "unrecorded", [], 1) == "release"


async def test_the_first_owners_are_written_down_once_and_keep_their_switches(rig, tmp_path):
    store = await open_store(rig.settings.model_copy(update={"store": f"sqlite:///{tmp_path}/old"}))
    breakers = Breakers(store, 1)
    await remember(store, "shop", "arcade")
    await breakers.switch("refund", "off")
    await Keys.load(store)
    await remember(store, "new")
    keys, circuits = await Keys.load(store), await breakers.read()
    await store.close()
    off = [app for app in ("shop", "arcade", "new") if keys.of(FullName(app, "refund"))[0] in circuits]
    assert off == ["shop", "arcade"]
