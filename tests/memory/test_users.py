"""Within a tenant, a user's memories are that user's."""

import msgspec
import pytest

from jitney import App
from jitney.testing.model import ScriptedModel
from jitney_core import limits
from jitney_core.errors import ServiceError
from jitney_core.services.memory import Remember
from jitney_memory.long_term import archive
from tests.memory.rig import running, texts


async def seen_by(memory, **narrowing):
    return sorted(texts(await memory.recall("door code", **narrowing)))


async def test_a_recall_with_no_scope_sees_what_is_shared_and_what_is_the_callers_own(rig):
    await rig.memory.remember("code for all")
    await rig.agent(user="ana").remember("code for the team", scope="team")
    await rig.agent(user="ana").remember("code of ana")
    await rig.memory.remember("code of bo", scope="user:bo")
    await rig.memory.remember("code of a visitor", scope="conversation:c")
    shared = ["code for all", "code for the team"]
    assert await seen_by(rig.agent(user="ana", conversation="c")) == [*shared, "code of ana"]
    assert await seen_by(rig.agent(user="bo")) == [*shared, "code of bo"]
    assert await seen_by(rig.agent(conversation="c")) == [*shared, "code of a visitor"]
    assert await seen_by(rig.agent(conversation="d")) == await seen_by(rig.agent()) == shared
    assert await seen_by(rig.agent(user="ana"), scope="") == ["code for all", "code of ana"]
    assert len(await seen_by(rig.memory)) == 5


async def test_only_code_that_serves_no_user_may_name_a_users_scope(rig):
    await rig.agent().remember("code of bo", scope="user:bo")
    assert await seen_by(rig.agent(), scope="user:bo") == ["code of bo"]
    ana, tool = rig.agent(user="ana"), rig.client(agent="search")
    for request in (
        ana.recall("code", scope="user:bo"),
        ana.remember("code", scope="user:bo"),
        ana.forget(scope="user:bo"),
        tool.recall("code", scope="user:bo"),
    ):
        with pytest.raises(ServiceError, match="belongs to another user"):
            await request


@pytest.mark.parametrize("scope", [None, "conversation:1", "jitney.lessons"])
async def test_no_key_id_or_scope_lets_one_user_change_anothers_memory(rig, scope, monkeypatch):
    monkeypatch.setattr(archive, "PAGE", 2)
    ana, bo = (rig.agent(user=user, conversation="1") for user in ("ana", "bo"))
    id = await ana.remember("code 1", scope=scope, key="code")
    for text in ("code 1", "code 2", "code 3"):
        assert await bo.remember(text, scope=scope, key="code") != id
    for stranger in (bo, rig.agent()):
        assert await stranger.reinforce(id, helped=False) is None and await stranger.forget(id) == 0
    assert await seen_by(bo, scope=scope) == ["code 3"]
    assert await bo.forget(scope=scope or "") == 3
    assert await seen_by(ana, scope=scope) == ["code 1"]
    assert await ana.forget(id) == 1


async def test_the_longest_name_of_a_user_has_a_scope(rig):
    user = rig.agent(user="u" * limits.NAME_CHARACTERS)
    await user.remember("code")
    assert await seen_by(user) == ["code"] and await seen_by(rig.agent(user="u")) == []


async def test_an_export_keeps_whose_each_memory_is(rig):
    await rig.agent(user="ana").remember("code of ana", scope="jitney.lessons")
    [stored] = await rig.curator.everything("", None)
    copy = msgspec.convert(msgspec.to_builtins(stored) | {"tenant": "copy"}, Remember)
    assert [ids async for ids in rig.curator.remember_all([copy])]
    assert await seen_by(rig.agent(tenant="copy", user="ana")) == ["code of ana"]
    assert await seen_by(rig.agent(tenant="copy", user="bo")) == []


@pytest.mark.parametrize("scope", ["", "*"])
async def test_a_model_agent_is_shown_no_other_users_memory(sqlite_backend, tmp_path, scope):
    app = App("desk")
    app.model_agent("helper", instructions="Help.", scope=scope)
    with ScriptedModel(lambda request: "Done.") as model:
        async with app.embedded(tmp_path, **sqlite_backend, models={"default": model.settings()}) as client:
            for user, code in {"ana": "7391", "bo": "2648"}.items():
                await client.memory.remember(f"My door code is {code}.", scope=f"user:{user}")
            await (await client.submit("What is my door code?", skills="helper", user="bo")).result(timeout=60)
    assert "2648" in model.requests[0].text and "7391" not in model.requests[0].text


async def test_the_search_tool_finds_no_other_users_memory(sqlite_backend, tmp_path):
    settings = {"tools": {"builtin": ["search"]}}
    async with App("desk").embedded(tmp_path, **sqlite_backend, **settings) as client, running(sqlite_backend) as rig:
        await rig.agent(user="ana").remember("code of ana")
        for user, count in {"ana": 1, "bo": 0, "": 0}.items():
            assert len(await client.tools.call("search", {"query": "code"}, user=user)) == count
