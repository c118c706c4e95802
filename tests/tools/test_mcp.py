import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from jitney_core.services.tools import InDoubt, Returned
from tests.support.crew import Crew
from tests.support.waiting import until
from tests.tools.npm import npm_program
from tests.tools.rig import use

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def server_on(folder):
    """The child of this process that was started on the folder."""
    [server] = [
        child for child in psutil.Process().children() if child.status() != "zombie" and str(folder) in child.cmdline()
    ]
    return server


async def kill_server(folder):
    server = server_on(folder)
    server.kill()
    await until(lambda: not server.is_running())


def effects(service):
    return {spec.name: spec.effect for spec in service.manifest.tools}


def succeeding(service, tool, **arguments):
    async def succeeds():
        return isinstance(await use(service, tool, **arguments), Returned)

    return until(succeeds, 90)


async def test_the_git_server_works_and_a_write_after_its_death_is_not_left_in_doubt(rig, tmp_path):
    repository = tmp_path / "repository"
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    repository.mkdir()
    for words in (["init"], ["commit", "--allow-empty", "-m", "Begin"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    command = [sys.executable, "-m", "mcp_server_git", "--repository", str(repository)]
    service = await rig.serve_tools(mcp={"git": {"command": command}})
    assert effects(service).items() >= {"git_log": "read", "git_create_branch": "write"}.items()
    assert "Begin" in (await use(service, "git_log", repo_path=str(repository), max_count="1")).value

    await kill_server(repository)
    assert isinstance(await use(service, "git_create_branch", repo_path=str(repository), branch_name="next"), Returned)
    assert b"next" in subprocess.check_output([*git, "branch"])


async def test_the_filesystem_server_works_and_recovers_after_being_killed(rig, tmp_path):
    program = await asyncio.to_thread(
        npm_program, "@modelcontextprotocol/server-filesystem@2026.8.31", "mcp-server-filesystem"
    )
    server = {"command": [program, str(tmp_path)], "prefix": "fs.", "only": ["write_file", "read_text_file"]}
    service = await rig.serve_tools(mcp={"files": server})
    assert effects(service) == {"fs.read_text_file": "read", "fs.write_file": "idempotent"}
    await use(service, "fs.write_file", path=str(tmp_path / "a.txt"), content="héllo")

    await kill_server(tmp_path)
    assert (await use(service, "fs.read_text_file", path=str(tmp_path / "a.txt"))).value == {"content": "héllo"}
    missing = await use(service, "fs.read_text_file", path=str(tmp_path / "b.txt"))
    assert (missing.code, missing.kind) == ("mcp_error", "fatal")


async def test_a_cancel_and_a_timeout_reach_the_server_which_gets_only_its_own_secrets(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "s3cret-key")
    monkeypatch.setenv("OTHER_SECRET", "not-for-it")
    (tmp_path / "t.yaml").write_text("{name: slow, timeout: 2, retries: 0}")
    server = {"command": [*SERVER, str(tmp_path)], "env": {"API_KEY": "${SHOP_KEY}"}}
    service = await rig.serve_tools(mcp={"test": server}, files=[str(tmp_path / "t.yaml")])

    calling = asyncio.create_task(use(service, "slow", name="a"))
    await until((tmp_path / "a.started").exists)
    calling.cancel()
    await until((tmp_path / "a.cancelled").exists)
    assert (await use(service, "slow", name="b")).code == "timeout"
    await until((tmp_path / "b.cancelled").exists)
    assert (await use(service, "look")).value == {"result": "key ***, other None"}
    assert isinstance(await use(service, "crash"), InDoubt)


async def test_a_server_that_dies_mid_call_opens_the_breaker_and_works_again_once_mended(rig, tmp_path):
    (tmp_path / "t.yaml").write_text("{name: look, retries: 0, breaker: 2}")
    (tmp_path / "broken").touch()
    service = await rig.serve_tools(
        mcp={"test": {"command": [*SERVER, str(tmp_path)]}}, files=[str(tmp_path / "t.yaml")], breaker_seconds=3
    )
    assert [(await use(service, "look")).code for _ in range(10)] == ["connection_lost"] * 2 + ["circuit_open"] * 8
    (tmp_path / "broken").unlink()
    await succeeding(service, "look")


async def test_a_frozen_server_is_replaced_and_a_busy_one_is_not(rig, tmp_path, monkeypatch):
    (tmp_path / "t.yaml").write_text("{name: look, timeout: 0.2, retries: 0, breaker: 0}")
    service = await rig.serve_tools(
        mcp={"test": {"command": [*SERVER, str(tmp_path)]}}, files=[str(tmp_path / "t.yaml")]
    )
    server = server_on(tmp_path)
    monkeypatch.setattr("jitney_tools.sources.mcp.connection._FROZEN_SECONDS", 0.1)
    earlier = asyncio.create_task(use(service, "slow", name="a"))
    await until((tmp_path / "a.started").exists)

    server.suspend()
    try:
        assert [(await use(service, "look")).code for _ in range(3)] == ["timeout"] * 3
        assert not earlier.done()  # For all that anyone knows, the server is at work on it.
        earlier.cancel()
        await until(lambda: not server.is_running())
    finally:
        if server.is_running():
            server.kill()
    monkeypatch.undo()
    await succeeding(service, "look")


async def test_a_server_over_http_may_start_late_be_cancelled_and_restart(rig, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        service = await rig.serve_tools(mcp={"web": {"url": f"http://127.0.0.1:{port}/mcp"}}, breaker_seconds=0.1)
    early = await use(service, "look")
    assert (early.kind, "'web' is not connected" in early.message) == ("transient", True)

    with Crew(tmp_path, {}) as crew:
        server = crew.start("mcp", *SERVER, tmp_path, port)
        await succeeding(service, "look")
        calling = asyncio.create_task(use(service, "slow", name="a"))
        await until((tmp_path / "a.started").exists)
        calling.cancel()
        await until((tmp_path / "a.cancelled").exists)

        server.kill()
        assert (await use(service, "crash")).code == "unreachable"
        server.launch()
        await succeeding(service, "look")


async def test_a_tool_that_the_server_announces_can_be_called_without_waiting_for_the_next_listing(rig, tmp_path):
    service = await rig.serve_tools(mcp={"test": {"command": [*SERVER, str(tmp_path)]}})
    for name in ("first", "second"):
        await use(service, "grow", name=name)
        await until(lambda name=name: name in effects(service), 30)
        assert (await use(service, name)).value == "grown"


async def test_a_write_that_raises_in_the_server_is_in_doubt(rig, tmp_path):
    service = await rig.serve_tools(mcp={"test": {"command": [*SERVER, str(tmp_path)]}})
    assert isinstance(await use(service, "pay_and_fail"), InDoubt)
    assert (tmp_path / "paid").exists()
