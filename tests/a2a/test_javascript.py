"""Both directions, against the official JavaScript SDK."""

import asyncio
import base64
import json
import runpy
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest

from jitney import TaskCancelled
from tests.support.node import node_program, node_project
from tests.web.rig import secret

EXAMPLE = Path(__file__).parents[2] / "examples" / "remote_agent"


@pytest.fixture
def project(tmp_path):
    return node_project(EXAMPLE, tmp_path / "project")


@pytest.fixture
def courier(project):
    node = node_program()
    subprocess.run([node, "node_modules/typescript/bin/tsc"], cwd=project, check=True, timeout=120)
    command = [node, "dist/courier.js"]
    with subprocess.Popen(command, cwd=project, env={"PORT": "0"}, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


async def test_the_example_in_typescript_works_beside_an_agent_in_python(courier, tmp_path, monkeypatch):
    monkeypatch.setenv("COURIER_URL", courier)
    async with runpy.run_path(str(EXAMPLE / "shop.py"))["app"].embedded(tmp_path / "state") as client:
        task = await client.submit(playbook="ship", parameters={"order_id": "A-1042", "wishes": "express"})
        assert "".join([chunk.data async for chunk in task.stream()]) == "The parcel goes by express."
        assert await task.result() == "Order A-1042 is packed. The parcel goes by express."

        async def ship(conversation):
            task = await client.submit(playbook="ship", parameters={"order_id": "A-7"}, conversation=conversation)
            assert (await task.reply()).question == "Standard or express?"
            return task

        task = await ship("c1")
        await client.submit("standard", conversation="c1")
        assert await task.result() == "Order A-7 is packed. The parcel goes by standard."

        task = await ship("c2")
        await task.cancel()
        with pytest.raises(TaskCancelled, match="Undone: courier_send"):
            await task.result()
        sent = next(event.data["call"] for event in await task.journal() if event.kind == "call_recorded")

    call = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": sent["value"]["task_id"]}}
    async with httpx2.AsyncClient(headers={"A2A-Version": "1.0"}, trust_env=False) as http:
        theirs = (await http.post(f"{courier}/rpc", json=call)).json()["result"]
    assert theirs["status"]["state"] == "TASK_STATE_CANCELED"


async def test_the_javascript_client_drives_a_crew(url, project):
    script = shutil.copy(Path(__file__).with_name("client.mjs"), project)
    command = [node_program(), script, url, secret("acme")]
    seen = json.loads(await asyncio.to_thread(subprocess.check_output, command, timeout=120))

    assert seen["skills"] == ["cook", "refund", "repeat", "shout", "tailor"]
    loud = {"raw": base64.b64encode(b"HELLO").decode(), "filename": "loud note.txt", "mediaType": "text/plain"}
    assert seen["shouted"]["artifacts"][0]["parts"] == [loud]
    assert seen["asked"]["status"]["message"]["parts"] == [{"text": "Which size?"}]
    first, *updates, last = seen["stream"]
    assert first["task"]["id"] == seen["asked"]["id"]
    drafts = [update["artifactUpdate"]["artifact"]["parts"] for update in updates if "artifactUpdate" in update]
    assert drafts[-1] == [{"text": "Let me see."}]
    assert last["statusUpdate"]["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert seen["answered"]["artifacts"][0]["parts"][0]["data"] == {"size": "large", "count": 2}
    assert seen["cancelled"]["status"]["state"] == "TASK_STATE_CANCELED"
    assert "TaskNotFound" in seen["unknown"]
