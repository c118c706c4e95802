"""What metrics cost: the diamond's throughput with and without them, on the embedded back end.

There one process does everything, so the supervisor's counting competes with all other work. Runs alternate, each on
fresh state, and /metrics is scraped every second. Noise can exceed the difference, so the time spent counting is
also measured directly, as a share of the run.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from typing import Any
from unittest import mock

from benchmarks import crews
from benchmarks.contenders import expected, parcel
from benchmarks.contenders.jitney_crew import app
from jitney import Client
from jitney_supervisor.oversight.measuring import Meter
from tests.operations.rig import get
from tests.support.servers.process import free_port


async def run_tasks(client: Client, count: int, in_flight: int) -> None:
    numbers = iter(range(count))

    async def lane() -> None:
        for number in numbers:
            task = await client.submit(playbook="diamond", parameters={"parcel": parcel(number)})
            assert await task.result(timeout=120) == expected(number)

    await asyncio.gather(*(lane() for _ in range(in_flight)))


async def keep_scraping(port: int) -> None:
    while True:
        await asyncio.sleep(1)
        await get(port, "/metrics")


async def measure(options: argparse.Namespace, port: int | None) -> tuple[float, float]:
    """Tasks a second, and the share of the time that went on counting."""
    counting_seconds, observe = 0.0, Meter.observe

    def timed(*arguments: Any) -> None:
        nonlocal counting_seconds
        start = time.perf_counter()
        observe(*arguments)
        counting_seconds += time.perf_counter() - start

    with tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder, mock.patch.object(Meter, "observe", timed):
        async with app.embedded(folder, telemetry={"port": port} if port else {}) as client:
            await run_tasks(client, options.in_flight, options.in_flight)
            scraping = asyncio.create_task(keep_scraping(port) if port else asyncio.sleep(0))
            counting_seconds, start = 0.0, time.perf_counter()
            await run_tasks(client, options.tasks, options.in_flight)
            seconds = time.perf_counter() - start
            scraping.cancel()
            if port:
                counted = f'jitney_task_seconds_count{{playbook="diamond"}} {options.tasks + options.in_flight}.0'
                assert counted in (await get(port, "/metrics"))[1], "Some tasks were not counted."
    return options.tasks / seconds, counting_seconds / seconds


async def main(options: argparse.Namespace) -> None:
    runs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for number in range(options.pairs):
        for counted in (False, True) if number % 2 else (True, False):
            runs[counted].append(await measure(options, free_port() if counted else None))
    rates = {counted: [rate for rate, _ in each] for counted, each in runs.items()}
    print(f"{options.pairs} runs each of {options.tasks:,} tasks, {options.in_flight} in flight.\n")
    print("| Metrics | Median tasks/s | Slowest | Fastest |\n|---|---|---|---|")
    for counted, each in rates.items():
        print(f"| {'on' if counted else 'off'} | {statistics.median(each):.0f} | {min(each):.0f} | {max(each):.0f} |")
    print(f"\nThroughput lost: {1 - statistics.median(rates[True]) / statistics.median(rates[False]):.1%}.")
    print(f"Time spent counting: {statistics.median(share for _, share in runs[True]):.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.metrics", description=__doc__)
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--tasks", type=int, default=3000)
    parser.add_argument("--in-flight", type=int, default=100)
    crews.run(main(parser.parse_args()))
