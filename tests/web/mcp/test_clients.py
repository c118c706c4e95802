"""The official JavaScript clients, and `jitney mcp`."""

import asyncio
import json
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from mcp import Client, StdioServerParameters

from jitney import connect
from tests.docs.pages import blocks
from tests.support.node import node_program, node_project
from tests.web.mcp.rig import call, model, only_task
from tests.web.rig import secret, web_role

HERE = Path(__file__).parent


@pytest.fixture
def script(tmp_path):
    return node_project(HERE / "javascript", tmp_path / "javascript") / "call.js"


@pytest.mark.parametrize(("sdk", "version"), [("1", "2025-11-25"), ("2", "2026-07-28")])
async def test_a_javascript_client_times_out_and_retries(script, url, direct, desk, sdk, version):
    async with model(url):  # It waits until the playbooks are listed.
        command = node_program(), script, sdk, f"{url}/mcp", secret("sender")
    node = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    try:
        seen = json.loads(await node.stdout.readline())
        task = await only_task(direct, "paused")
        desk.release.set()
        done = json.loads((await node.communicate(b"\n"))[0])
    finally:
        if node.returncode is None:
            node.kill()
            await node.wait()
    assert (seen["version"], seen["file"]) == (version, "AEhJ")
    assert seen["readOnly"] == ["new_login", "order_status", "jitney_follow"]
    assert "timed out" in seen["timeout"] and seen["progress"][0] == f"Task {task.id}"
    assert (done["task_id"], done["result"], desk.paid) == (task.id, "paid 7", [("", 7)])


async def test_the_command_runs_its_app_and_serves_it_on_stdio(tmp_path, sqlite_backend):
    flags = [word for name in ("bus", "store", "namespace") for word in (f"--{name}", sqlite_backend[name])]
    arguments = ["-m", "jitney", "mcp", "--app", str(HERE / "desk.py"), "--tenant", "acme", *flags]
    noise = []

    async def hear(message):
        noise.extend([message] if isinstance(message, Exception) else [])

    command = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path, env={"PYTHONUNBUFFERED": "1"})
    async with connect(**sqlite_backend) as direct:
        async with Client(command, message_handler=hear) as client:
            assert "order_status" in [tool.name for tool in (await client.list_tools()).tools]
            assert (await call(client, "order_status", order_id="A-1"))["result"]["id"] == "A-1"
            held = await call(client, "pay_back", amount=500)
            [review] = await direct.reviews.list(tenant="acme")
            await review.approve()
            assert (await call(client, "jitney_follow", task_id=held["task_id"]))["result"] == "paid 500"

            calling = asyncio.create_task(client.call_tool("check_then_pay", {"amount": 7}))
            task = await only_task(direct, "running")
            calling.cancel()
            await only_task(direct, "paused")
        assert (await task.status()).state == "cancelled"
    assert noise == []


async def test_the_manuals_app_gives_the_result_that_it_shows(tmp_path, sqlite_backend):
    page = {}
    exec("".join(blocks("docs/mcp.md", "python")), page)
    shown = json.loads(blocks("docs/mcp.md", "json")[1])
    async with page["app"].embedded(tmp_path, **sqlite_backend), web_role(sqlite_backend) as url, model(url) as client:
        result = await client.call_tool("order_status", {"order_id": "A-1"})
    assert result.structured_content | {"task_id": shown["task_id"]} == shown
    assert json.loads(result.content[0].text) == result.structured_content
