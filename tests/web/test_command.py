import json
import signal

import pytest

from tests.cli.shell import APP, Shell
from tests.web.rig import http


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path, APP) as shell:
        yield shell


async def test_serve_includes_the_web_role_and_stops_with_a_stream_open(shell):
    (shell.folder / "jitney.toml").write_text('app = "shop.py"\n[web]\nport = 0\n')
    serve = shell.start("serve")
    await serve.shows('"ready"')
    [ready] = [line for line in map(json.loads, serve.output.splitlines()) if line["event"] == "ready"]
    async with http(ready["url"]) as api:
        await api.post("/tasks", json={"task_id": "t1", "text": "hello", "skills": "echo"})
        assert (await api.get("/tasks/t1/result?wait=30")).json() == {"state": "succeeded", "value": "hello"}
        await api.post("/tasks", json={"task_id": "t2", "skills": "ask"})
        async with api.stream("GET", "/tasks/t2/events") as stream:
            serve.popen.send_signal(signal.SIGTERM)
            assert b"event: end" not in await stream.aread()
    assert await serve.exit_code() == 0
    assert '"error"' not in serve.output
