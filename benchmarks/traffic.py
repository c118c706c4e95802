"""What a diamond writes to Kafka: records, and bytes in the broker's log, before replication and without heartbeats.

The diamond pads its values with one repeated letter, which compresses to almost nothing. So it is also run with a
padding of random letters, different for each task, which is harder to compress than prose.
"""

import argparse
import asyncio
import random
import string
import tempfile
from collections import Counter
from pathlib import Path

import jitney
from benchmarks import crews
from benchmarks.contenders import expected, jitney_crew, parcel
from benchmarks.processes import cpu_seconds
from jitney_core.bus import Bus, Topic, open_bus
from jitney_core.bus.layout import HEARTBEATS, lanes_of
from jitney_core.settings import Settings
from tests.support.servers import KafkaCluster, RedisServer

TOPICS = [topic for topic in Topic if topic not in HEARTBEATS]
SHOWN = (Topic.TASKS, Topic.INBOX, Topic.REPORTS, Topic.EVENTS, Topic.RESULTS, Topic.CHUNKS)


async def run_diamonds(client: jitney.Client, tasks: int, in_flight: int, padding: str) -> None:
    numbers, letters = iter(range(tasks)), random.Random(tasks)

    async def one_by_one() -> None:
        for number in numbers:
            given = parcel(number)
            if padding == "random":
                given["padding"] = "".join(letters.choices(string.ascii_letters, k=len(given["padding"])))
            assert await jitney_crew.run_task(client, given) == expected(number) | {"padding": given["padding"]}

    await asyncio.gather(*(one_by_one() for _ in range(in_flight)))


async def totals(bus: Bus, logs: Path) -> Counter[str]:
    found = Counter({it.value: sum(log.stat().st_size for log in logs.rglob(f"jitney.{it}-*/*.log")) for it in TOPICS})
    found["bytes"] = found.total()
    found["records"] = sum(kept.stop for kept in (await bus.extents(lanes_of(bus.partitions, TOPICS))).values())
    found["cpu"] = round(1e6 * sum(seconds for name, seconds in cpu_seconds().items() if name != "java"))
    return found


async def main(options: argparse.Namespace) -> None:
    with KafkaCluster() as kafka, RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        settings = {"bus": kafka.url, "store": redis.url, "log_level": "warning"}
        async with crews.connected(Path(jitney_crew.__file__), settings, Path(folder)) as client:
            bus, logs = await open_bus(Settings(**settings)), kafka.brokers[0].folder
            await run_diamonds(client, 200, 100, "repeated")
            columns = "In flight", "Padding", "Records", "Bytes", *SHOWN, "CPU-ms, without the broker"
            print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
            for in_flight, tasks in ((1, options.tasks // 20), (100, options.tasks)):
                for padding in ("repeated", "random"):
                    before = await totals(bus, logs)
                    await run_diamonds(client, tasks, in_flight, padding)
                    used = await totals(bus, logs) - before
                    sizes = " | ".join(f"{used[name] / tasks:,.0f}" for name in ("bytes", *SHOWN))
                    records, cpu_ms = used["records"] / tasks, used["cpu"] / tasks / 1000
                    print(f"| {in_flight} | {padding} | {records:.1f} | {sizes} | {cpu_ms:.2f} |", flush=True)
            await bus.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traffic", description=__doc__)
    parser.add_argument("--tasks", type=int, default=2_000, help="with 100 in flight; a twentieth of them run alone")
    crews.run(main(parser.parse_args()))
