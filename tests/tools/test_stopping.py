"""A tool service that is told to stop while a write is under way."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from jitney import App, ServiceError
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from tests.support.crew import JITNEY, Crew
from tests.support.waiting import until
from tests.tools.rig import call, start

BANK = """
import asyncio
from pathlib import Path
from jitney import App

app = App("bank")

@app.tool
async def transfer() -> None:
    Path("debited").touch()
    while not Path("go on").exists():
        await asyncio.sleep(0.01)
    Path("credited").touch()
"""


class Transfer:
    def __init__(self):
        self.steps, self.go_on = [], asyncio.Event()

    async def transfer(self) -> str:
        self.steps.append("debited")
        await self.go_on.wait()
        self.steps.append("credited")
        return "moved"


async def test_a_write_outlasts_the_drain_and_its_caller_is_answered(sqlite_backend):
    bank, app = Transfer(), App("bank")
    app.tool(bank.transfer)
    settings = load_settings(**sqlite_backend, drain_seconds=0)
    stop = asyncio.Event()

    async def serve():
        async with run_roles(app, ["tools"], settings):
            await stop.wait()

    async with AsyncExitStack() as stack:
        client = (await stack.enter_async_context(run_roles(None, [], settings))).client
        serving = asyncio.create_task(serve())
        calling = asyncio.create_task(client.tools.call("transfer"))
        await until(lambda: bank.steps)
        stop.set()
        assert not (await asyncio.wait([serving, calling], timeout=0.5))[0]
        bank.go_on.set()
        assert await calling == "moved"
        await serving
    assert bank.steps == ["debited", "credited"]


async def test_a_stopping_service_sends_a_new_write_elsewhere(rig):
    bank = Transfer()
    service = await rig.serve(bank.transfer)
    await service.writes.finish()
    with pytest.raises(ServiceError, match="stopping"):
        await call(service)
    assert bank.steps == []


async def test_a_direct_write_goes_on_when_its_caller_leaves_and_is_waited_for(rig):
    bank = Transfer()
    service = await rig.serve(bank.transfer)
    calling = start(service, task="")
    await until(lambda: bank.steps)
    calling.cancel()
    await asyncio.wait([calling])
    asyncio.get_running_loop().call_soon(bank.go_on.set)
    await service.writes.finish()
    assert bank.steps == ["debited", "credited"]


async def test_a_write_that_never_ends_is_waited_for_only_until_its_timeout(rig):
    bank = Transfer()
    service = await rig.serve(bank.transfer, timeout=0.3)
    calling = start(service)
    await until(lambda: bank.steps)
    await service.writes.finish()
    assert "timed out" in (await calling).question.text


async def test_a_command_that_hosts_a_write_lets_it_finish(sqlite_backend, tmp_path):
    (tmp_path / "bank.py").write_text(BANK)
    with Crew(tmp_path, sqlite_backend | {"app": "bank.py", "log_level": "info", "drain_seconds": 0}) as crew:
        command = crew.start("command", JITNEY, "tools", "call", "transfer")
        await until((tmp_path / "debited").exists)
        command.ask_to_stop()
        await until(lambda: "waiting for writes" in command.output())
        (tmp_path / "go on").touch()
        await command.ended()
    assert (tmp_path / "credited").exists()
