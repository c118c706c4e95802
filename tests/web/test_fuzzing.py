"""Schemathesis, on the OpenAPI document that the server gives out."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from tests.web.rig import http, secret

EXAMPLES = os.environ.get("JITNEY_TEST_EXAMPLES", "6")


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_no_request_gets_a_server_error_or_an_undocumented_answer(url, direct, tmp_path):
    await (await direct.submit(task_id="known", skills="echo")).result(30)
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.task_id" = "known"\n"query.wait" = 0\n')
    fuzzer = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{url}/api/v1/openapi.json", "--header", f"Authorization: Bearer {secret('ana')}"),
        *("--checks", "not_a_server_error,response_schema_conformance,content_type_conformance"),
        *("--phases", "fuzzing", "--max-examples", EXAMPLES, "--seed", "1", "--request-timeout", "60"),
        *("--suppress-health-check", "all", "--generation-database", "none", "--no-shrink"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output = (await fuzzer.communicate())[0].decode()
    finally:
        if fuzzer.returncode is None:
            fuzzer.kill()
    print(output)
    assert fuzzer.returncode == 0


async def test_what_a_schema_cannot_suggest_is_refused_with_its_cause(url):
    async with http(url, "ana") as api:
        api.headers["content-type"] = "application/json"
        for body, cause in [
            (b"{", "not JSON"),
            (b'{"text": "\xff"}', "not JSON"),
            (b'{"text": "\\ud800"}', "not JSON"),
            (b'{"plan": ' + b"[" * 100_000, "nested"),
            (b'{"text": "a", "deadline_seconds": 1' + b"0" * 400 + b"}", "range"),
            (b'{"text": "a", "task_id": "a\\u0000"}', "control character"),
            (b'{"text": "a", "playbok": "b"}', "unknown field `playbok`"),
            (b"", "is empty"),
        ]:
            reply = await api.post("/tasks", content=body)
            assert (reply.status_code, cause in reply.json()["message"]) == (400, True), reply.text
        for path, status in [
            ("/tasks/%00", 400),
            ("/tasks/%FF%", 404),
            ("/tasks/t/result?wait=nan", 400),
            ("/tasks?search=%00%ED%A0%80&label=%00", 200),
            ("/nowhere", 404),
            (f"{url}/%00", 404),
            (f"{url}/%2E%2E/server.py", 404),
        ]:
            assert (await api.get(path)).status_code == status, path
        assert (await api.post("/tasks", content=b'\xef\xbb\xbf{"skills": "echo"}')).status_code == 202
