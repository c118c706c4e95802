"""A supervisor's CPU for the heartbeats of a large fleet, on Kafka and Redis at default settings.

The supervisor is real and has no task. The workers are only their heartbeats, which list other supervisors' steps.
"""

import argparse
import asyncio
import random
import tempfile
import time
from pathlib import Path

from benchmarks import crews
from jitney_core.bus import Bus, Lane, Outgoing, Topic, open_bus
from jitney_core.crew.health import BEATS_PER_LEASE
from jitney_core.settings import Settings
from jitney_core.wire import Address, AgentLoad, AgentMessage, Presence
from tests.support.crew import Crew
from tests.support.servers import KafkaCluster, RedisServer

FLEETS = ((0, 0), (100, 100), (100, 1_000), (1_000, 100))
"""Workers, and the steps that each is running."""
_OTHER_PARTITIONS = range(12, 400)


def heartbeat(number: int, steps: int, lease_seconds: float) -> Outgoing:
    load = AgentLoad(name="worker", skills={"work": 1}, capacity=4_096, all_steps=steps)
    for partition in random.choices(_OTHER_PARTITIONS, k=steps):
        load.steps[partition] += 1
    held, address = sorted(random.getrandbits(64) for _ in range(steps)), Address(id=f"worker-{number}")
    presence = Presence(address=address, role="worker", lease_seconds=lease_seconds, agents=[load], held=held)
    return Outgoing(Lane(Topic.PRESENCE, 0), address.id.encode(), AgentMessage(presence=presence).SerializeToString())


async def beat(bus: Bus, fleet: list[Outgoing], interval_seconds: float, seconds: float) -> None:
    """Spread evenly, as those of separate processes are."""
    began = time.monotonic()
    async with asyncio.TaskGroup() as group:
        for number in range(int(len(fleet) * seconds / interval_seconds)):
            await asyncio.sleep(began + number * interval_seconds / len(fleet) - time.monotonic())
            group.create_task(bus.publish([fleet[number % len(fleet)]]))
    await asyncio.sleep(began + seconds - time.monotonic())


async def main(options: argparse.Namespace) -> None:
    with KafkaCluster() as kafka, RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        settings = {"bus": kafka.url, "store": redis.url, "log_level": "warning"}
        await crews.make_namespace(settings)
        bus, lease_seconds = await open_bus(Settings(**settings)), Settings().lease_seconds
        with Crew(Path(folder), settings) as crew:
            [supervisor] = await crew.serve_each("supervisor")
            print("| Workers | Steps on each | The supervisor's CPU-ms a second |\n|---|---|---|")
            for workers, steps in FLEETS:
                fleet = [heartbeat(number, steps, lease_seconds) for number in range(workers)]
                await beat(bus, fleet, lease_seconds / BEATS_PER_LEASE, 2)
                began, spent = time.monotonic(), supervisor.cpu_seconds()
                await beat(bus, fleet, lease_seconds / BEATS_PER_LEASE, options.seconds)
                used = 1000 * (supervisor.cpu_seconds() - spent) / (time.monotonic() - began)
                print(f"| {workers:,} | {steps:,} | {used:.1f} |", flush=True)
        await bus.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.heartbeats", description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="measured for each fleet")
    crews.run(main(parser.parse_args()))
