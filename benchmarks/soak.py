"""Whether memory and storage level off under a steady flow of diamonds, with a short retention.

Memory is the resident size of Jitney's processes, the client included. Storage is SQLite's files, or Kafka's files and
the store's data. It exits with 1 if any grew by more than a tenth from the middle third of the run to the last.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil
import redis

from benchmarks import crews
from benchmarks.contenders import jitney_crew
from benchmarks.diamond import run_tasks
from benchmarks.processes import name_of
from benchmarks.tables import head, row
from tests.support.crew import ROLES
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.servers.postgres import PostgresServer

SAMPLES, TOLERANCE = 30, 1.1
# Kafka deletes only closed segments, and by default looks for them every five minutes.
PROMPT_DELETION = {"log.roll.ms": 15_000, "log.retention.check.interval.ms": 5_000}


def resident_bytes() -> int:
    own = psutil.Process()
    roles = [child for child in own.children() if name_of(child) in ROLES]  # Not Redis's forks, which come and go.
    return sum(process.memory_info().rss for process in (own, *roles))


def bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512  # Kafka's indexes are sparse files.
    return total


def start_servers(stack: ExitStack, backend: str) -> tuple[dict[str, str], dict[str, Callable[[], int]]]:
    kafka = stack.enter_context(KafkaCluster(config=PROMPT_DELETION))
    gauges: dict[str, Callable[[], int]] = {"Kafka": partial(bytes_in, kafka.brokers[0].folder / "data")}
    if backend == "postgres":
        database = stack.enter_context(PostgresServer())
        gauges["PostgreSQL"] = lambda: int(database.sql("SELECT pg_total_relation_size('jitney_rows')"))
        return {"bus": kafka.url, "store": database.url}, gauges
    store = stack.enter_context(RedisServer())
    connection = stack.enter_context(redis.Redis.from_url(store.url))
    gauges["Redis"] = lambda: connection.info("memory")["used_memory"]
    return {"bus": kafka.url, "store": store.url}, gauges


async def main(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jitney-bench-")))
        urls, storage = dict.fromkeys(("bus", "store"), f"sqlite:///{folder}"), {"SQLite": partial(bytes_in, folder)}
        if options.backend != "sqlite":
            urls, storage = start_servers(stack, options.backend)
        gauges = {"Memory": resident_bytes, **storage}
        samples: dict[str, list[float]] = {name: [] for name in gauges}
        settings = {**urls, "retention_seconds": options.retention, "log_level": "warning"}
        head("Minute", "Tasks", *(f"{name}, MiB" for name in gauges))
        async with crews.connected(Path(jitney_crew.__file__), settings, folder, metrics=True) as client:
            start, tasks = time.monotonic(), 0
            for sample in range(1, SAMPLES + 1):
                readings: list[dict[str, int]] = []  # One a second, since storage rises and falls like a saw.
                while not readings or time.monotonic() - start < 60 * options.minutes * sample / SAMPLES:
                    await run_tasks(partial(jitney_crew.run_task, client), options.rate, options.rate)
                    tasks += options.rate
                    readings.append({name: gauge() for name, gauge in gauges.items()})
                    await asyncio.sleep(max(0, start + tasks / options.rate - time.monotonic()))
                for name in gauges:
                    samples[name].append(statistics.mean(reading[name] for reading in readings) / 2**20)
                minute = (time.monotonic() - start) / 60
                row(f"{minute:.1f}", f"{tasks:,}", *(f"{each[-1]:.1f}" for each in samples.values()))
    third = SAMPLES // 3
    growth = {name: statistics.mean(it[-third:]) / statistics.mean(it[third:-third]) for name, it in samples.items()}
    print("\nThe last third against the middle:", ", ".join(f"{name} {it:.2f}×" for name, it in growth.items()))
    if growing := [name for name, ratio in growth.items() if ratio > TOLERANCE]:
        raise SystemExit(f"Still growing: {', '.join(growing)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--backend", choices=("sqlite", *crews.STORES), default="sqlite")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--rate", type=int, default=50, help="tasks a second")
    parser.add_argument("--retention", type=float, default=30, help="seconds")
    crews.run(main(parser.parse_args()))
