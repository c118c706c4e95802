import pytest

from jitney_core.errors import InputError
from jitney_core.plans.manifest import Manifest, ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.settings.models import EmbeddingSettings
from jitney_core.store import Change
from jitney_core.tasks.repository.tables import MANIFESTS
from jitney_core.text.embedding.supplements import MULTILINGUAL, load_supplement
from jitney_tools.sources.python import PythonTool
from tests.tools.retrieval import Described, found, serve

TOOLS = [
    Described("findOrder", "Look up an order by its id."),
    Described("forecast", "Tomorrow's weather in a city."),
    Described("translate", "Put a text into another language."),
    PythonTool(lambda: 0, name="payroll", description="What each employee earns.", allow="caller.agent == 'hr'"),
]


async def test_tools_of_every_app_are_found_by_meaning_if_the_caller_may_call_them(rig):
    service = await rig.serve_tools(*TOOLS)
    assert await found(service, "will it rain", k=1) == ["forecast"]
    assert await found(service, "will it rain", among=["translate", "missing"]) == ["translate"]
    assert "payroll" not in await found(service, "staff salaries")
    assert await found(service, "staff salaries", Caller(agent="hr"), k=1) == ["payroll"]

    depot = Manifest("depot", "1", "tools", tools=[ToolSpec("ship", "write", "Send a parcel by courier.")])
    await rig.store.commit(Change(MANIFESTS.shard).put(MANIFESTS, "depot/tools", depot.pack()))
    assert await found(service, "mail a package", k=1) == ["ship"]
    with pytest.raises(InputError, match="blank"):
        await found(service, " ")


async def test_what_one_instance_served_teaches_all_and_only_for_that_tenant(rig):
    first, second = await rig.serve_tools(*TOOLS), await rig.serve_tools(*TOOLS)
    assert await found(second, "where is my sunshine box", k=1) == ["forecast"]
    await serve(first, [("has the sunshine box shipped", "findOrder"), ("my sunshine box is late", "findOrder")])
    assert await found(second, "where is my sunshine box", k=1) == ["findOrder"]
    assert await found(second, "where is my sunshine box", Caller(tenant="rival"), k=1) == ["forecast"]


async def test_without_the_model_tools_are_found_by_keywords(rig, tmp_path):
    rig.settings = rig.settings.model_copy(update={"embedding": EmbeddingSettings(model=str(tmp_path))})
    assert await found(await rig.serve_tools(*TOOLS), "find my orders") == ["findOrder"]


async def test_tools_are_found_across_languages(rig):
    service = await rig.serve_tools(*TOOLS)
    assert await found(service, "明天会下雨吗", k=1) == ["forecast"]
    assert await found(service, "¿Dónde está mi pedido?", k=1) == ["findOrder"]
    service = await rig.serve_tools(*TOOLS, Described("t7", "预订一间酒店客房。"))
    assert await found(service, "I need a hotel room", k=1) == ["t7"]


async def test_one_tool_in_another_language_leaves_the_english_ones_to_the_english_model(rig, monkeypatch):
    multilingual, read = load_supplement(EmbeddingSettings(), MULTILINGUAL), []
    embed = multilingual.embed
    monkeypatch.setattr(multilingual, "embed", lambda texts: read.extend(texts) or embed(texts))
    service = await rig.serve_tools(*TOOLS, Described("t7", "预订一间酒店客房。"))
    assert await found(service, "will it rain tomorrow", k=1) == ["forecast"]
    assert read == ["will it rain tomorrow", "t7: 预订一间酒店客房。"]
