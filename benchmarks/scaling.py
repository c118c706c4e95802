"""How throughput grows with workers when steps sleep, and how soon a new worker takes waiting work.

On Kafka, at default settings. Throughput runs from the start of the first step to the end of the last.
"""

import argparse
import asyncio
import os
import tempfile
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks import crews
from jitney import App
from jitney_core.tasks.repository.ownership import OWNER, decode_ownership
from jitney_core.tasks.repository.tables import partition_tables
from tests.crew.rig import Scene, scene_of
from tests.support.crew import Crew
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.waiting import until

SLOTS = 4

app = App("scaling")


@app.agent(skills={"sleep": 1}, capacity=SLOTS)
async def sleeper(seconds: float) -> tuple[float, float, int]:
    started_at = time.time()
    await asyncio.sleep(seconds)
    return started_at, time.time(), os.getpid()


@asynccontextmanager
async def crew_of(servers: dict[str, str], supervisors: int, workers: int) -> AsyncIterator[Scene]:
    async def is_shared_out() -> bool:
        rows = await scene.store.get([(partition_tables(it).ownership, OWNER) for it in range(scene.bus.partitions)])
        return all(rows) and len({decode_ownership(row).owner for row in rows}) == supervisors

    settings = servers | {"namespace": f"bench-{uuid.uuid4().hex[:8]}"}
    with tempfile.TemporaryDirectory() as folder, Crew(Path(folder), settings, app=Path(__file__)) as crew:
        async with scene_of(crew) as scene:
            await crew.serve_each(*["supervisor"] * supervisors, *["worker"] * workers)
            await until(is_shared_out)
            yield scene


async def sleep_through(scene: Scene, tasks: int, seconds: float) -> list[tuple[float, float, int]]:
    submissions = (scene.client.submit(skills="sleep", parameters={"seconds": seconds}) for _ in range(tasks))
    return await asyncio.gather(*(task.result() for task in await asyncio.gather(*submissions)))


async def throughput(servers: dict[str, str], supervisors: int, workers: int, options: argparse.Namespace) -> float:
    async with crew_of(servers, supervisors, workers) as scene:
        await sleep_through(scene, options.warm_up, 0)
        starts, ends, pids = zip(
            *await sleep_through(scene, workers * SLOTS * options.rounds, options.seconds), strict=True
        )
    assert len(set(pids)) == workers
    return len(starts) / (max(ends) - min(starts))


async def joining(servers: dict[str, str]) -> str:
    async with crew_of(servers, 1, 1) as scene:
        for _ in range(SLOTS):
            task = await scene.client.submit(skills="sleep", parameters={"seconds": 3_000})
            await scene.recorded(task.id, "step_assigned")
        waiting = await scene.client.submit(skills="sleep", parameters={"seconds": 0})
        await scene.recorded(waiting.id, "planned")
        launched_at, worker = time.time(), scene.crew.launch("worker")
        started_at, _, pid = await waiting.result()
    assert pid == worker.pid
    return f"A new worker started waiting work {started_at - launched_at:.2f} s after its process was launched."


async def main(options: argparse.Namespace) -> None:
    with KafkaCluster(jvm=()) as kafka, RedisServer() as redis:
        servers = {"bus": kafka.url, "store": redis.url}
        print(f"Steps of {options.seconds:g} s, {SLOTS} slots a worker, {options.rounds} steps a slot.\n")
        print(f"| Supervisors | 1 worker, steps/s | {options.workers} workers, steps/s | Ratio |\n|---|---|---|---|")
        for supervisors in (1, 2):
            one, many = [await throughput(servers, supervisors, count, options) for count in (1, options.workers)]
            print(f"| {supervisors} | {one:.1f} | {many:.1f} | {many / one:.2f} |", flush=True)
        print(f"\n{await joining(servers)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=0.5, help="that each step sleeps")
    parser.add_argument("--rounds", type=int, default=40, help="steps for each slot")
    parser.add_argument("--warm-up", type=int, default=300, help="tasks run before measuring")
    crews.run(main(parser.parse_args()))
