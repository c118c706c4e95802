"""Secrets and contexts, through every role."""

import json

import pytest
from pydantic import BaseModel, SecretStr

from jitney import App, Context, InputError, TaskFailed, ToolContext
from jitney.testing import Reply, ScriptedModel

PASSWORD = "correct horse battery"


class Login(BaseModel):
    user: str
    password: SecretStr


def login() -> Login:
    return Login(user="ana", password=PASSWORD)


@pytest.fixture
def app():
    app = App("vault")
    app.tool(login, effect="read")

    @app.tool
    def sign_in(login: Login) -> bool:
        return login.password.get_secret_value() == PASSWORD

    @app.tool
    def store(anything: dict) -> None: ...

    @app.agent
    async def issue(ctx: Context) -> Login:
        assert await ctx.call(sign_in, login=await ctx.once("login", login))
        return await ctx.call(login)

    @app.agent
    def use(login: Login) -> bool:
        return login == Login(user="ana", password=PASSWORD)

    @app.agent
    async def careless(ctx: Context, how: str):
        return login() if how == "result" else await ctx.call(store, anything={"login": login()})

    app.model_agent("chat", instructions="Help.", tools=[login], recall=0)
    return app


def handing_on_to(skill):
    return {"steps": [{"id": "a", "skills": "issue"}, {"id": "b", "skills": skill, "input": {"login": {"$step": "a"}}}]}


async def shown(task):
    return repr([await task.journal(), await task.status()])


async def test_a_models_secret_arrives_and_stays_out_of_the_journal(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await client.submit(plan=handing_on_to("use"))
        assert await task.result(timeout=60) is True
        assert PASSWORD not in await shown(task)


async def test_a_models_secret_is_not_shown_to_a_language_model(app, tmp_path):
    with ScriptedModel([Reply(calls=[("login", {})]), "Done."]) as model:
        async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
            assert await (await client.submit("Go.", plan=handing_on_to("chat"))).result(timeout=60) == "Done."
    prompt = json.dumps(model.requests[-1].body)
    assert prompt.count("[secret]") == 2 and PASSWORD not in prompt


async def test_a_models_secret_is_refused_where_nothing_would_mask_it(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        for how in ("result", "argument"):
            task = await client.submit(skills="careless", parameters={"how": how})
            with pytest.raises(TaskFailed, match="would not be masked"):
                await task.result(timeout=60)
            assert PASSWORD not in await shown(task)
        with pytest.raises(InputError, match="would not be masked"):
            await client.submit(skills="use", parameters={"login": login()})


async def test_a_models_secret_arrives_in_a_parameter_that_is_sent_as_the_refusal_advises(app, tmp_path):
    async with app.embedded(tmp_path) as client:
        task = await client.submit(skills="use", parameters={"login": login().model_dump()})
        assert await task.result(timeout=60) is True
        assert PASSWORD not in await shown(task)


async def test_bytes_are_not_handed_to_a_text_parameter_as_base64(tmp_path):
    app = App("desk")

    @app.tool
    def save(text: str, lines: list[str] | None = None, raw: bytes = b"", anything=None) -> list:
        return [text, raw.decode(), anything]

    async with app.embedded(tmp_path) as client:
        for arguments in ({"text": b"abc"}, {"text": "", "lines": [b"abc"]}):
            with pytest.raises(InputError, match="is a bytes, and would be read as a str"):
                await client.tools.call(save, arguments)
        assert await client.tools.call(save, {"text": "a", "raw": b"b", "anything": b"abc"}) == ["a", "b", "YWJj"]


async def test_an_optional_context_is_the_real_one_and_no_argument(tmp_path):
    app = App("desk")

    @app.tool(effect="read")
    def whose(call: ToolContext | None = None) -> str:
        return call.tenant

    @app.agent
    async def ask(ctx: "Context | None" = None) -> str:
        return await ctx.call(whose)

    assert app.tools["whose"].contract.input["properties"] == app.agents["ask"].spec.input["properties"] == {}
    async with app.embedded(tmp_path) as client:
        assert await (await client.submit(skills="ask", tenant="north")).result(timeout=60) == "north"
