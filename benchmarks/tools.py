"""What the tool service costs: a read call, `find` over 1,000 tools, and a rate limit shared by three instances.

It runs on Kafka and Redis, with each role in its own process. An agent's call includes its checkpoint.
"""

import argparse
import asyncio
import bisect
import statistics
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

import jitney
from benchmarks import crews
from tests.support.crew import ROLES, Crew
from tests.support.servers import KafkaCluster, RedisServer

APP = Path(__file__).with_name("tools_app.py")
OFFERED_PER_SECOND = 1_200


async def timed(work: Awaitable[object]) -> float:
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


def report(what: str, seconds: list[float]) -> None:
    cuts = statistics.quantiles(seconds, n=100)
    print(f"{what}: p50 {cuts[49] * 1000:.1f} ms, p99 {cuts[98] * 1000:.1f} ms")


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
        with Crew(Path(folder), settings, app=APP) as crew:
            await crew.serve_each(*ROLES)
            async with jitney.connect(**settings) as client:
                for _ in ("warm-up", "measured"):
                    in_agent = await (await client.submit(skills="reader", parameters={"calls": calls})).result()
                direct = [await timed(client.tools.call("echo", {"text": "x"})) for _ in range(calls)]
                report("A read, from a client", direct)
                report("A read, from an agent", in_agent)
                print(f"The first find, which builds the index: {await timed(client.tools.find('anything')):.1f} s")
                queries = (f"call off the plane trip booked as number {number}" for number in range(calls))
                report("find", [await timed(client.tools.find(query)) for query in queries])
                await crew.serve_each("tools", "tools")
                await overload(client, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000)
    parser.add_argument("--seconds", type=int, default=3, help="for how long to offer 1,200 calls a second")
    crews.run(main(**vars(parser.parse_args())))
