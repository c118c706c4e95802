"""A stream through the HTTP API."""

import asyncio
import json

import pytest

from jitney import TaskNotFound, connect
from tests.streaming.reading import Screen, watching
from tests.streaming.test_emit import client as client
from tests.streaming.test_emit import speak
from tests.streaming.test_emit import studio as studio
from tests.support.servers import free_port
from tests.web.rig import TOKENS, http, secret, web_role


async def test_a_reader_that_reconnects_to_another_server_shows_no_text_twice(studio, client, sqlite_backend):
    port, screen = free_port(), Screen()
    task = await speak(client, "One ", "#two", "two ", "#three", "three")
    async with web_role(sqlite_backend, port=port) as url:
        remote = await (connection := connect(url=url)).__aenter__()
        reading = asyncio.create_task(screen.read(remote.task(task.id)))
        await screen.shows("One ")
    try:
        studio.gates["#two"].set()
        async with web_role(sqlite_backend, port=port):
            await screen.shows("One two ")
            studio.gates["#three"].set()
            await reading
    finally:
        await connection.__aexit__(None, None, None)

    assert screen.text == "One two three"
    assert all(screen.text.startswith(text) for text in screen.ever)


async def test_the_route_sends_events_that_a_browser_can_resume_and_only_to_the_tenant(client, sqlite_backend):
    async with web_role(sqlite_backend, tokens=TOKENS) as url, connect(url=url, token=secret("acme")) as acme:
        task = await speak(acme, "Line\n\ndata: forged", {"progress": 1})
        async with watching(task):
            pass
        async with http(url, "acme") as browser:
            first = await browser.get(f"/tasks/{task.id}/stream")
            last_id = [line for line in first.text.split("\n") if line.startswith("id: ")][-1].removeprefix("id: ")
            again = await browser.get(f"/tasks/{task.id}/stream", headers={"last-event-id": last_id})
        async with connect(url=url, token=secret("globex")) as globex:
            for id in (task.id, f"@acme/{task.id}"):
                with pytest.raises(TaskNotFound):
                    await Screen().read(globex.task(id))

    def chunks_in(response):
        assert response.text.endswith("event: end\ndata: null\n\n")
        sent = [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]
        return [(chunk["kind"], chunk["data"]) for chunk in sent]

    assert chunks_in(first) == [("text", "Line\n\ndata: forged"), ("value", {"progress": 1})]
    assert chunks_in(again) == [("reset", {"all": True}), *chunks_in(first)]
