"""The CPU of a waiting client, a `web` process and a memory replica, whose own work stays while other traffic grows.

On Kafka and Redis, at default settings. The client waits for the result of each of its tasks. Over HTTP, another sends
conversations' messages and follows their events, which is the work of `web` and of memory. The other traffic comes from
a third client, which waits for its results too.
"""

import argparse
import asyncio
import tempfile
import time
import uuid
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from sys import executable

import jitney
from benchmarks import crews
from tests.support.crew import Crew, Process
from tests.support.servers import KafkaCluster, RedisServer, free_port
from tests.support.waiting import until

OWN_RATE = 5
_LONGEST_SECONDS = 600
_DONE = "done"

app = jitney.App("readers")


@app.agent(skills={"echo": 1}, capacity=4_096)
async def echo(value: str) -> str:
    return value


async def wait_for_one(client: jitney.Client) -> None:
    task = await client.submit(skills="echo", parameters={"value": (value := uuid.uuid4().hex)})
    assert await task.result(timeout=120) == value


async def follow_one(client: jitney.Client) -> None:
    task = await client.submit(skills="echo", parameters={"value": "hello"}, conversation=uuid.uuid4().hex)
    events = [event async for event in task.events()]
    assert events[-1].data["value"] == "hello"


async def at_rate(rate: float, seconds: float, run: Callable[[], Coroutine[None, None, None]]) -> None:
    """Start runs evenly, however long each takes, and wait for all."""
    began = time.monotonic()
    async with asyncio.TaskGroup() as group:
        for number in range(int(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            group.create_task(run())


async def own_work(url: str | None) -> None:
    """In a process of its own. It prints a line for each task that it has seen end."""

    async def one() -> None:
        await (follow_one if url else wait_for_one)(client)
        print(_DONE, flush=True)

    async with jitney.connect(url=url) as client:
        await at_rate(OWN_RATE, _LONGEST_SECONDS, one)


async def measure(
    client: jitney.Client, measured: list[Process], senders: list[Process], rate: int, seconds: float
) -> list[float]:
    """The other tasks a second that were reached, and each process's CPU-ms a second."""
    began, spent = time.monotonic(), [it.cpu_seconds() for it in measured]
    done = [it.output().count(_DONE) for it in senders]
    await at_rate(rate, seconds, partial(wait_for_one, client))
    took = time.monotonic() - began
    used = [1000 * (it.cpu_seconds() - before) / took for it, before in zip(measured, spent, strict=True)]
    for sender, before in zip(senders, done, strict=True):
        assert sender.output().count(_DONE) - before > 0.8 * OWN_RATE * took, "The readers' own work fell behind."
    return [rate * seconds / took, *used]


async def main(options: argparse.Namespace) -> None:
    with KafkaCluster() as kafka, RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        settings, port = {"bus": kafka.url, "store": redis.url, "log_level": "warning"}, free_port()
        await crews.make_namespace(settings)
        with Crew(Path(folder), settings, app=Path(__file__)) as crew:
            await crew.serve_each("supervisor", "worker")
            memory, web = await crew.serve_each("memory", "web", web={"port": port})
            async with jitney.connect(**settings) as client:
                await at_rate(100, 1, partial(wait_for_one, client))
                command = "env", f"PYTHONPATH={Path.cwd()}", executable, "-m", "benchmarks.readers", "--own-work"
                senders = [crew.start("direct", *command), crew.start("http", *command, f"http://127.0.0.1:{port}")]
                await until(lambda: all(it.output().count(_DONE) > 3 * OWN_RATE for it in senders), 120)
                rates = options.rate, 10 * options.rate
                rows = [await measure(client, [senders[0], web, memory], senders, it, options.seconds) for it in rates]
    print(f"CPU-ms a second, over {options.seconds:g} s. Each has {OWN_RATE} tasks a second of its own.\n")
    print("| Other tasks a second | Waiting client | `web` | Memory replica |\n|---|---|---|---|")
    for row in rows:
        print("|", " | ".join(f"{figure:.1f}" for figure in row), "|")
    print("|", " | ".join(f"{high / low:.2f}×" for low, high in zip(*rows, strict=True)), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.readers", description=__doc__)
    parser.add_argument("--rate", type=int, default=25, help="other tasks a second, before they grow tenfold")
    parser.add_argument("--seconds", type=float, default=20, help="measured at each rate")
    parser.add_argument("--own-work", nargs="?", const="", help=argparse.SUPPRESS)
    options = parser.parse_args()
    crews.run(main(options) if options.own_work is None else own_work(options.own_work or None))
