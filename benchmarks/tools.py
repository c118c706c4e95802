"""What the tool service costs: a read call, `find` over 1,000 tools, and a rate limit shared by three instances.

It runs on Kafka and Redis, with each role in its own process. An agent's call includes its checkpoint.
"""

import argparse
import asyncio
import bisect
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import jitney
from benchmarks import crews
from benchmarks.processes import cpu_seconds
from tests.support.crew import ROLES, Crew
from tests.support.servers import KafkaCluster, RedisServer

APP = Path(__file__).with_name("tools_app.py")
OFFERED_PER_SECOND = 1_200


async def timed(work: Awaitable[object]) -> float:
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def report(what: str, measure: Callable[[], Awaitable[list[float]]]) -> None:
    before = cpu_seconds()
    seconds = await measure()
    spent, cuts = cpu_seconds() - before, statistics.quantiles(seconds, n=100)
    shares = ", ".join(f"{name} {1000 * cpu / len(seconds):.1f}" for name, cpu in spent.most_common())
    print(f"{what}: p50 {cuts[49] * 1000:.1f} ms, p99 {cuts[98] * 1000:.1f} ms; CPU-ms for each: {shares}")


async def latencies(client: jitney.Client, calls: int) -> None:
    async def from_client() -> list[float]:
        return [await timed(client.tools.call("echo", {"text": "x"})) for _ in range(calls)]

    async def from_agent() -> list[float]:
        return await (await client.submit(skills="reader", parameters={"calls": calls})).result()

    async def finds() -> list[float]:
        queries = (f"call off the plane trip booked as number {number}" for number in range(calls))
        return [await timed(client.tools.find(query)) for query in queries]

    await from_agent()  # A warm-up.
    await report("A read, from a client", from_client)
    await report("A read, from an agent", from_agent)
    print(f"The first find, which builds the index: {await timed(client.tools.find('anything')):.1f} s")
    await report("find", finds)


async def overload(client: jitney.Client, seconds: int) -> None:
    calls, begun = [], time.perf_counter()
    for number in range(seconds * OFFERED_PER_SECOND):
        if (early := begun + number / OFFERED_PER_SECOND - time.perf_counter()) > 0:
            await asyncio.sleep(early)
        calls.append(asyncio.create_task(client.tools.call("limited")))
    starts = sorted(await asyncio.gather(*calls))  # A call that was lost would raise or hang.
    busiest = max(bisect.bisect_left(starts, start + 1) - number for number, start in enumerate(starts))
    mean = len(starts) / (starts[-1] - starts[0])
    print(
        f"Limit 200 a second: {len(starts):,} offered and answered, {mean:.0f} a second, at most {busiest} in any one"
    )


async def main(calls: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, KafkaCluster(jvm=()) as kafka, RedisServer() as redis:
        settings = {"bus": kafka.url, "store": redis.url, "log_level": "warning"}
        await crews.make_namespace(settings)
        with Crew(Path(folder), settings, app=APP) as crew:
            await crew.serve_each(*ROLES)
            async with jitney.connect(**settings) as client:
                await latencies(client, calls)
                await crew.serve_each("tools", "tools")
                await overload(client, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000)
    parser.add_argument("--seconds", type=int, default=3, help="for how long to offer 1,200 calls a second")
    crews.run(main(**vars(parser.parse_args())))
