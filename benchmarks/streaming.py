"""What streaming costs: the delay of a first token, many streams at once, and the store's bytes.

The model's tokens are the times at which they were due, so a token's delay is all that lies between the model and the
reader. The model's server is a process of its own on the same machine.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jitney
from benchmarks.crews import BACKENDS, connected, run
from benchmarks.processes import cpu_seconds
from benchmarks.tables import head, row
from jitney.client.direct import open_back_ends
from jitney_core.settings import Settings
from jitney_core.tasks.repository import TaskRepository
from tests.support.servers import KafkaCluster, RedisServer, free_port

APP = Path(__file__).with_name("streaming_app.py")
WARM_UP = 20


@contextmanager
def model_server() -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.streaming_model", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            server.stdout.readline()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


async def delays_of(client: jitney.Client, tokens: int, rate: int, resets: list[str]) -> list[float]:
    """Of each token of one streamed answer, in milliseconds. It fails unless they all come, once each."""
    task = await client.submit(f"tokens={tokens} rate={rate}", skills="talk")
    text, delays = "", list[float]()
    async for chunk in task.stream():
        if chunk.kind == "reset":  # The step ran again, or the reader fell too far behind.
            resets.append(task.id)
            text, delays = "", []
            continue
        text += chunk.data
        delays += [(time.time() - float(due)) * 1_000 for due in chunk.data.split(";") if due]
    assert text == await task.result() and len(delays) == tokens
    return delays


def spread(milliseconds: list[float]) -> tuple[str, ...]:
    cuts = statistics.quantiles(milliseconds, n=100, method="inclusive")
    return tuple(f"{it:.1f}" for it in (cuts[49], cuts[94], max(milliseconds)))


async def first_token(client: jitney.Client, trials: int) -> None:
    after_model, after_submit = [], []
    for _ in range(WARM_UP + trials):
        began = time.time()
        task = await client.submit("tokens=3 rate=50", skills="talk")
        arrivals = [(time.time(), chunk.data) async for chunk in task.stream()]
        at, text = arrivals[0]
        after_model.append((at - float(text.partition(";")[0])) * 1_000)
        after_submit.append((at - began) * 1_000)
    head("The first token of an instant model", "p50 ms", "p95 ms", "Most ms")
    row("From the model to the reader", *spread(after_model[WARM_UP:]))
    row("From `submit` to the reader", *spread(after_submit[WARM_UP:]))


async def many_streams(client: jitney.Client, streams: int, rate: int, seconds: int, ramp_seconds: float) -> None:
    resets: list[str] = []

    async def one(number: int) -> list[float]:
        await asyncio.sleep(ramp_seconds * number / streams)
        return await delays_of(client, rate * seconds, rate, resets)

    before, began = cpu_seconds(), time.monotonic()
    delays = await asyncio.gather(*map(one, range(streams)))
    spent, took = cpu_seconds() - before, time.monotonic() - began
    head(f"{streams} streams of {rate} tokens a second for {seconds} s", "p50 ms", "p95 ms", "Most ms")
    row("Every token", *spread([delay for stream in delays for delay in stream]))
    row("Each stream's last token", *spread([stream[-1] for stream in delays]))
    each = ", ".join(f"{name} {it * 1e6 / (streams * rate * seconds):.0f}" for name, it in spent.most_common())
    print(f"\n{len(resets)} resets. {spent.total() / took:.2f} cores were used. CPU-µs for each token: {each}.")


async def stored_bytes(client: jitney.Client, settings: Mapping[str, Any]) -> None:
    head("Chunks streamed", "Events", "Bytes of the task's journal")
    async with open_back_ends(Settings(**settings)) as (bus, store):
        for chunks in (1, 100, 10_000):
            task = await client.submit(skills="count", parameters={"chunks": chunks})
            assert "".join([chunk.data async for chunk in task.stream()]) == "word " * chunks
            journal = await TaskRepository(store, bus.partitions).journal(task.id)
            row(f"{chunks:,}", len(journal), f"{sum(event.ByteSize() for event in journal):,}")


async def main(arguments: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        settings: dict[str, Any] = {"bus": f"sqlite:///{folder}", "store": f"sqlite:///{folder}"}
        if arguments.backend == "kafka":
            settings["bus"] = stack.enter_context(KafkaCluster(jvm=())).url
            settings["store"] = stack.enter_context(RedisServer()).url
        model = {"url": stack.enter_context(model_server()), "name": "clock"}
        settings |= {"log_level": "warning", "models": {"default": model}}
        async with connected(APP, settings, folder) as client:
            await first_token(client, arguments.trials)
            await many_streams(client, arguments.streams, arguments.rate, arguments.seconds, arguments.ramp_seconds)
            await stored_bytes(client, settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=BACKENDS, default="kafka")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--rate", type=int, default=20, help="tokens a second, for each stream")
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--ramp-seconds", type=float, default=5, help="the time over which the streams start")
    run(main(parser.parse_args()))
