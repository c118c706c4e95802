import asyncio
import errno
import signal
import socket
import struct
import sys

import pytest
from structlog.testing import capture_logs

from jitney_core.crew import lifeline
from jitney_core.settings import Settings
from jitney_core.wire import Lifeline
from tests.support.waiting import until

HOLD = """
import asyncio
from jitney_core.crew import lifeline
from jitney_core.settings import Settings

async def main():
    async with lifeline.offered(Settings()) as line:
        print(line.SerializeToString().hex(), flush=True)
        await asyncio.sleep(120)

asyncio.run(main())
"""


@pytest.fixture
def answers(monkeypatch):
    """Each token that has been read."""
    read, found = asyncio.StreamReader.readexactly, []

    async def noting(self, count):
        found.append(await read(self, count))
        return found[-1]

    monkeypatch.setattr(asyncio.StreamReader, "readexactly", noting)
    return found


async def test_a_killed_process_is_dead_and_a_frozen_one_is_not(answers):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", HOLD, stdout=asyncio.subprocess.PIPE)
    try:
        line = Lifeline.FromString(bytes.fromhex((await process.stdout.readline()).decode()))
        assert line.host == "127.0.0.1" and lifeline.is_in_reach(line)
        death = asyncio.create_task(lifeline.wait_for_death(line))
        await until(lambda: answers)
        process.send_signal(signal.SIGSTOP)
        assert not (await asyncio.wait([death], timeout=0.3))[0]
    finally:
        process.kill()
        await process.wait()
    await asyncio.wait_for(death, 30)


@pytest.mark.parametrize("greeting", [b"token", b"other"], ids=["a proxy that hangs up", "a stranger"])
async def test_a_dropped_connection_alone_proves_nothing(greeting, monkeypatch):
    calls = []

    def greet_and_hang_up(_, writer):
        calls.append(writer.write(greeting))
        writer.close()

    monkeypatch.setattr(lifeline, "_RETRY_SECONDS", 0.01)
    async with await asyncio.start_server(greet_and_hang_up, "127.0.0.1", 0) as server:
        line = Lifeline(host="127.0.0.1", port=server.sockets[0].getsockname()[1], token="token")
        death = asyncio.create_task(lifeline.wait_for_death(line))
        await until(lambda: len(calls) > 2 or death.done())
        assert death.cancel()


@pytest.mark.parametrize(
    ("drop", "then", "is_dead"),
    [
        ("hang-up", ConnectionRefusedError(errno.ECONNREFUSED, "The port is closed"), True),
        ("hang-up", OSError(errno.EHOSTUNREACH, "Its container has gone"), True),
        ("hang-up", TimeoutError("Its container has gone"), True),
        ("hang-up", OSError(errno.EMFILE, "The supervisor has no file to spare"), False),
        ("hang-up", OSError(errno.ENETUNREACH, "The supervisor has no network"), False),
        ("hang-up", None, False),  # The worker has no room for another connection.
        ("reset", TimeoutError("A firewall has come between"), False),
        ("reset", ConnectionRefusedError(errno.ECONNREFUSED, "A firewall has come between"), False),
    ],
)
async def test_death_takes_a_hang_up_and_then_nobody_at_the_address(drop, then, is_dead, answers, monkeypatch):
    connect, calls = asyncio.open_connection, []

    async def connect_once(*address):
        calls.append(address)
        if len(calls) > 1 and then:
            raise then
        return await connect(*address)

    async def greet_once(_, writer):
        if not answers:
            writer.write(b"token")
            await until(lambda: answers)
        if drop == "reset":
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.close()

    monkeypatch.setattr(asyncio, "open_connection", connect_once)
    monkeypatch.setattr(lifeline, "_RETRY_SECONDS", 0.01)
    async with await asyncio.start_server(greet_once, "127.0.0.1", 0) as server:
        line = Lifeline(host="127.0.0.1", port=server.sockets[0].getsockname()[1], token="token")
        death = asyncio.create_task(lifeline.wait_for_death(line))
        await until(lambda: len(calls) > 5 or death.done())
        assert death.cancel() != is_dead


async def test_a_host_name_that_means_loopback_is_warned_of(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")
    with capture_logs() as logs:
        async with lifeline.offered(Settings()):
            assert not logs
        async with lifeline.offered(Settings(lifeline="network")):
            assert [it["machine"] for it in logs] == ["localhost"]


async def test_the_port_sends_its_token_and_hangs_up_on_whoever_speaks(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")
    async with lifeline.offered(Settings(lifeline="network")) as line:
        reader, writer = await asyncio.open_connection(line.host, line.port)
        writer.write(b"GET / HTTP/1.1\r\n\r\n")
        assert await reader.read() == line.token.encode()
        writer.close()


async def test_it_can_be_turned_off():
    async with lifeline.offered(Settings(lifeline="off")) as line:
        assert line is None


@pytest.mark.parametrize(
    "line",
    [
        Lifeline(machine="another machine", host="127.0.0.1", port=1),
        Lifeline(machine=socket.gethostname(), host="localhost", port=1),
        Lifeline(machine=socket.gethostname(), host="127.0.0.1", port=70_000),
    ],
)
def test_an_address_that_cannot_lead_to_the_process_is_not_tried(line):
    assert not lifeline.is_in_reach(line)
