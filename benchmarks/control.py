"""How soon running code sees a cancel, and how soon a killed worker's step restarts. On Kafka, at default settings.

The agent notes the times itself, on the clock that this process reads.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import jitney
from benchmarks import crews
from jitney import App, Context
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from tests.crew.rig import Scene, scene_of
from tests.support.crew import Crew, Process
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.waiting import until

_TIMEOUT_SECONDS = 600

app = App("control")


def note(book: str) -> None:
    with open(f"{book}.notes", "a") as notes:
        notes.write(f"{time.time()} {os.getpid()}\n")


@app.agent(skills={"hold": 1}, capacity=1_000)
async def holder(ctx: Context) -> None:
    note(f"{ctx.task.id}-started")
    try:
        await asyncio.Event().wait()
    finally:
        note(f"{ctx.task.id}-interrupted")


@app.agent(skills={"drudge": 1}, capacity=8)
async def drudge() -> None:
    await asyncio.sleep(0.1)


async def noted(scene: Scene, book: str, line: int = 0) -> tuple[float, int]:
    [entry] = await until(lambda: scene.notes(book)[line : line + 1], _TIMEOUT_SECONDS)
    at, pid = entry.split()
    return float(at), int(pid)


async def running(scene: Scene, count: int) -> list[jitney.Task]:
    tasks = [await scene.client.submit(skills="hold") for _ in range(count)]
    for task in tasks:
        await noted(scene, f"{task.id}-started")
    return tasks


async def cancel_ms(scene: Scene, task: jitney.Task) -> float:
    asked_at = time.time()
    await task.cancel()
    seen_at, _ = await noted(scene, f"{task.id}-interrupted")
    return 1000 * (seen_at - asked_at)


async def publish_backlog(bus: Bus, count: int) -> None:
    """As an upstream batch job would, far faster than a supervisor admits it."""
    request = Request(skills="drudge").to_wire()
    messages = (AgentMessage(task_id=f"backlog-{number}", task_request=request) for number in range(count))
    lanes = [Lane(Topic.TASKS, partition) for partition in range(bus.partitions)]
    await bus.publish(
        [Outgoing(lanes[partition_of(it.task_id, bus.partitions)], None, it.SerializeToString()) for it in messages]
    )


async def unread_tasks(scene: Scene) -> int:
    extents = await scene.bus.extents([Lane(Topic.TASKS, partition) for partition in range(scene.bus.partitions)])
    read = await TaskRepository(scene.store, scene.bus.partitions).offsets()
    offsets = [read[lane.partition] for lane in extents]
    return sum(kept.stop - read.get(Topic.TASKS, 0) for kept, read in zip(extents.values(), offsets, strict=True))


async def restart_ms(scene: Scene, workers: list[Process]) -> float:
    [task] = await running(scene, 1)
    _, pid = await noted(scene, f"{task.id}-started")
    victim = next(worker for worker in workers if worker.pid == pid)
    killed_at = time.time()
    victim.kill()
    restarted_at, _ = await noted(scene, f"{task.id}-started", 1)
    await task.cancel()
    await victim.restart()
    return 1000 * (restarted_at - killed_at)


def show(what: str, samples: list[float], target: str) -> None:
    figures = f"{statistics.median(samples):,.0f} | {max(samples):,.0f}" if samples else "- | -"
    print(f"| {what} | {len(samples)} | {figures} | {target} |", flush=True)


async def measure(scene: Scene, options: argparse.Namespace) -> None:
    _, *workers = await scene.crew.serve_each("supervisor", "worker", "worker")
    print("| Measure | Samples | p50, ms | Worst, ms | Target |\n|---|---|---|---|---|")
    idle = [await cancel_ms(scene, task) for task in await running(scene, options.warm_up + options.cancels)]
    show("Cancel, idle", idle[options.warm_up :], "p50 ≤ 50")
    idle_ms = statistics.median(idle[options.warm_up :])
    show("Restart after kill -9", [await restart_ms(scene, workers) for _ in range(options.kills)], "≤ 2,500")

    tasks, unread = await running(scene, 2 * options.cancels), []
    await publish_backlog(scene.bus, options.backlog)
    while len(unread) < options.cancels and await unread_tasks(scene):
        unread.append(await cancel_ms(scene, tasks.pop()))
    show(f"Cancel, as {options.backlog:,} tasks are being admitted", unread, f"p50 ≤ {3 * idle_ms:.0f}")
    while await unread_tasks(scene):
        await asyncio.sleep(0.2)
    admitted = [await cancel_ms(scene, task) for task in tasks[: options.cancels]]
    show("Cancel, once they have been", admitted, "≤ 250")


async def main(options: argparse.Namespace) -> None:
    with (
        KafkaCluster(jvm=()) as kafka,
        RedisServer() as redis,
        tempfile.TemporaryDirectory() as folder,
        Crew(Path(folder), {"bus": kafka.url, "store": redis.url}, app=Path(__file__)) as crew,
    ):
        async with scene_of(crew) as scene:
            await measure(scene, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.control", description=__doc__)
    parser.add_argument("--cancels", type=int, default=100, help="in each setting")
    parser.add_argument("--warm-up", type=int, default=100, help="cancels before measuring")
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--backlog", type=int, default=50_000)
    crews.run(main(parser.parse_args()))
