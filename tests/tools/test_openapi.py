"""Tools from a FastAPI app's own document, and from a document as people write them, against real servers."""

import asyncio
import base64
import json
import socket
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path
from typing import Annotated

import pytest
import uvicorn
from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, Request, UploadFile
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import BaseModel

from jitney import App
from jitney.checking import check
from jitney.operations.doctor.descriptions import examine_descriptions
from jitney_core.errors import DefinitionError
from jitney_core.services.tools import InDoubt
from jitney_core.settings.services import ToolSettings
from tests.support.waiting import until
from tests.tools.rig import use

TOKEN = "s3cret-token"
AWKWARD = 'a b&c=d?e#f%2F"é'
HANDWRITTEN = """
openapi: 3.0.3
info: {title: Pets, version: 1}
servers: [{url: "/{base}", variables: {base: {default: echo}}}]
paths:
  /pets/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - {name: id, in: header, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: where, in: query, style: deepObject, schema: {type: object}}
        - {name: more, in: query, schema: {type: object}}
    put:
      operationId: pets.save
      requestBody: {content: {application/json: {schema: {$ref: "parts.yaml#/Pet"}}}}
  /pets:
    post:
      operationId: pets.save
      requestBody: {required: true, content: {application/json: {schema: {$ref: "parts.yaml#/Pet"}}}}
  /photos:
    post:
      operationId: upload
      requestBody: {content: {image/png: {}}}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
"""
PARTS = """
Pet:
  type: object
  required: [id, name]
  properties:
    id: {type: integer, readOnly: true}
    name: {type: string}
    kind: {type: string, enum: [cat, no], nullable: true}
    kilos: {type: number, minimum: 0, exclusiveMinimum: true}
    mother: {nullable: true, allOf: [{$ref: "#/Pet"}]}
"""


class Part(BaseModel):
    name: str
    count: int = 1
    due: date | None = None
    parts: list["Part"] = []


def shop_app():
    app = FastAPI()
    app.state.seen, app.state.documents = [], {"pets.yaml": HANDWRITTEN, "parts.yaml": PARTS}

    @app.middleware("http")
    async def note(request, proceed):
        app.state.seen.append((request.url.path, request.headers.get("authorization")))
        return await proceed(request)

    @app.get("/orders/{id}", operation_id="find")
    def find(
        id: str,
        tags: Annotated[list[str] | None, Query()] = None,
        x_note: Annotated[str, Header()] = "",
        visit: Annotated[str, Cookie()] = "",
    ) -> dict:
        return {"id": id, "tags": tags, "note": x_note, "visit": visit}

    @app.get("/orders/{id}/card", operation_id="card")
    def card(id: str) -> str:
        return "4111"

    @app.patch("/parts", operation_id="change")
    def change(part: Part) -> dict:
        if part.name == "crash":
            raise HTTPException(500)
        return part.model_dump(exclude_unset=True)

    @app.post("/notes", operation_id="note")
    def add_note(text: Annotated[str, Form()], to: Annotated[list[int], Form()]) -> list:
        return [text, to]

    @app.post("/files", operation_id="attach")
    async def attach(file: UploadFile, label: Annotated[str, Form()]) -> list:
        return [list(await file.read()), label]

    @app.api_route("/echo/{rest:path}", methods=["GET", "PUT", "POST"], include_in_schema=False)
    async def echo(request: Request, rest: str):
        query, body = request.query_params.multi_items(), json.loads(await request.body() or "null")
        return {"path": rest, "query": query, "id": request.headers.get("id"), "body": body}

    @app.get("/specs/{name}", include_in_schema=False)
    def document(name: str, to: str = ""):
        if name not in app.state.documents:
            raise HTTPException(503)
        return RedirectResponse(to) if to else PlainTextResponse(app.state.documents[name])

    return app


@asynccontextmanager
async def served(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        app.state.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        running = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        yield app.state
        server.should_exit = True
        await running


@pytest.fixture
async def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/pets.yaml").write_text(HANDWRITTEN)
    (tmp_path / "tools/parts.yaml").write_text(PARTS)
    async with served(shop_app()) as state:
        yield state


@pytest.fixture
def serve(rig, tmp_path):
    def serve(*additions, **entry):
        entry = {"headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}} | entry
        (tmp_path / "tools/entries.json").write_text(json.dumps([entry, *additions]))
        return rig.serve_tools(files=["tools/entries.json" if "://" in entry["openapi"] else "tools"])

    return serve


def effects(service):
    return {tool.name: tool.effect for tool in service.manifest.tools}


async def test_a_fastapi_apps_operations_get_their_arguments_as_they_were_given(shop, serve):
    service = await serve(openapi=f"{shop.url}/openapi.json")
    tree = {"name": "bike", "parts": [{"name": "wheel", "due": "2024-02-29", "parts": [{"name": "spoke"}]}]}

    found = await use(service, "find", id=AWKWARD, tags=[AWKWARD, "b"], visit="x", **{"x-note": "a: b"})
    attached = await use(service, "attach", file=base64.b64encode(b"\0\xff").decode(), label=AWKWARD)

    assert effects(service) == {"find": "read", "card": "read", "change": "write", "note": "write", "attach": "write"}
    assert found.value == {"id": AWKWARD, "tags": [AWKWARD, "b"], "note": "a: b", "visit": "x"}
    assert attached.value == [[0, 255], AWKWARD]
    assert (await use(service, "change", **tree)).value == tree
    assert (await use(service, "note", text=AWKWARD, to=[1, 2])).value == [AWKWARD, [1, 2]]
    assert {login for _, login in shop.seen} == {f"Bearer {TOKEN}"}
    assert isinstance(await use(service, "change", name="crash"), InDoubt)


async def test_an_argument_that_is_wrong_or_would_leave_its_place_is_not_sent(shop, serve):
    service = await serve(openapi=f"{shop.url}/openapi.json", only=["find", "PATCH /parts"], prefix="shop_")
    shop.seen.clear()

    for tool, arguments, named in [
        ("find", {"id": ".."}, "path"),
        ("find", {"id": "7/card"}, "/orders/{id}/card"),
        ("find", {"id": "7", "x-note": "a\r\nX-Admin: 1"}, "header"),
        ("change", {"name": "bike", "parts": [{"name": "wheel", "due": "soon"}]}, "parts[0].due"),
    ]:
        reply = await use(service, f"shop_{tool}", **arguments)
        assert reply.code == "invalid_arguments" and named in reply.message

    assert not shop.seen and set(effects(service)) == {"shop_find", "shop_change"}


@pytest.mark.parametrize("kept", ["in a file", "on the server"])
async def test_a_handwritten_document_is_read_as_it_is_meant(shop, serve, kept):
    entry = {"openapi": "pets.yaml", "url": f"{shop.url}/echo/"}
    if kept == "on the server":
        entry = {"openapi": f"{shop.url}/specs/pets.yaml"}
    service = await serve({"name": "pets_save_post_pets", "effect": "idempotent"}, **entry)
    pet = {"name": "Tom", "kind": None, "mother": {"name": "Ada", "kind": "no", "mother": None}}

    found = await use(service, "get_pets_id", path_id="1", query_id="2", header_id="3", tags=["a", "b"], where={"x": 1})

    assert effects(service) == {
        "get_pets_id": "read",
        "pets_save_post_pets": "idempotent",
        "pets_save_put_pets_id": "write",
    }
    query = [["id", "2"], ["tags", "a,b"], ["where[x]", "1"]]
    assert found.value == {"path": "pets/1", "query": query, "id": "3", "body": None}
    assert (await use(service, "pets_save_post_pets", **pet)).value["body"] == pet
    assert (await use(service, "pets_save_put_pets_id", id="1", body=pet)).value["body"] == pet
    assert (await use(service, "pets_save_post_pets", name="Tom", kilos=0)).code == "invalid_arguments"
    for wrong in ({"Authorization": "x"}, {"tags": ["a,b"]}, {"more": {"tags": "x"}}):
        assert (await use(service, "get_pets_id", path_id="1", **wrong)).code == "invalid_arguments"


async def test_an_operation_that_cannot_be_a_tool_is_named_to_its_caller_and_by_doctor_and_check(shop, serve, rig):
    service = await serve(openapi="pets.yaml", url=shop.url)
    settings = ToolSettings(files=["tools"])

    [warning] = await examine_descriptions(settings)

    assert warning.status == "warning" and "POST /photos" in warning.finding and "image/png" in warning.finding
    assert (await use(service, "upload")).message == warning.finding

    Path("tools/entries.json").write_text(json.dumps({"openapi": "pets.yaml", "url": shop.url, "only": ["uplod"]}))
    findings = await check(
        App("desk"), rig.settings.model_copy(update={"tools": ToolSettings(files=["tools/entries.json"])})
    )
    assert any("no operation 'uplod'" in fault and "upload" in fault for fault in findings.faults)


async def test_a_description_reaches_no_host_and_no_file_that_the_entry_does_not_name(shop, serve, tmp_path):
    def document(server="/", ref="#/components/parameters/Id"):
        return HANDWRITTEN.replace("/{base}", server).replace("#/components/parameters/Id", ref)

    (tmp_path / "private.yaml").write_text("{name: id, in: path}")
    async with served(shop_app()) as other:
        remote = f"{shop.url}/specs/pets.yaml"
        for location, text in [
            (remote, document(server=other.url)),
            (remote, document(ref=f"{other.url}/specs/parts.yaml")),
            (remote, document(ref=(tmp_path / "private.yaml").as_uri())),
            (f"{remote}?to={other.url}/openapi.json", document()),
            ("pets.yaml", document(server=other.url)),
            ("pets.yaml", document(server=shop.url, ref="../private.yaml")),
        ]:
            shop.documents["pets.yaml"] = text
            Path("tools/pets.yaml").write_text(text)
            settings = ToolSettings(files=["tools/entries.json"])
            entry = {"openapi": location, "only": ["get_pets_id"], "headers": {"Authorization": "${SHOP_TOKEN}"}}
            Path("tools/entries.json").write_text(json.dumps(entry))
            [refusal] = await examine_descriptions(settings)
            assert "the entry does not name" in refusal.finding
        assert not other.seen

        service = await serve(openapi=f"{other.url}/openapi.json", url=shop.url)
        assert (await use(service, "card", id="1")).value == "4111"
        assert other.seen == [("/openapi.json", None)]


async def test_tools_come_once_their_description_can_be_fetched(shop, serve):
    del shop.documents["pets.yaml"]
    service = await serve({"name": "get_pets_id", "owner": "vets"}, openapi=f"{shop.url}/specs/pets.yaml")

    early = await use(service, "get_pets_id", path_id="1")
    shop.documents["pets.yaml"] = HANDWRITTEN

    assert early.kind == "transient" and "answered 503" in early.message
    assert (await until(lambda: service.manifest.tools))[0].owner == "vets"


async def test_a_change_to_a_local_description_takes_effect(shop, serve):
    service = await serve(openapi="pets.yaml", url=shop.url, needs_approval=True)

    Path("tools/parts.yaml").write_text(PARTS.replace("kilos", "grams"))

    await until(lambda: any("grams" in tool.input["properties"] for tool in service.manifest.tools))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("swagger: '2.0'", "Swagger 2"), ("<html>", "not an OpenAPI 3"), ("{openapi: 3.1.0, paths: [7]}", "not a valid")],
)
async def test_what_is_no_openapi_document_is_refused_with_the_entrys_line(shop, serve, text, cause):
    Path("tools/pets.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=f"entries.json, line 1: .*{cause}"):
        await serve(openapi="pets.yaml", url=shop.url)
