"""What metrics cost: the diamond's throughput with and without them, on the embedded back end.

There one process does everything, so the supervisor's counting competes with all other work. One crew runs short
rounds in pairs, one with counting switched off and one with it on, so that drift in the machine or the store falls on
both alike. /metrics is scraped in every counted round, which is far more often than Prometheus would.
"""

import argparse
import asyncio
import math
import random
import statistics
import tempfile
import time
from unittest import mock

from benchmarks import crews
from benchmarks.contenders import expected, parcel
from benchmarks.contenders.jitney_crew import app
from jitney import Client
from jitney_core.tasks.repository.writing import PartitionChange
from jitney_supervisor.decisions.interface import Decision
from jitney_supervisor.shell.telemetry.metrics import Meter
from tests.operations.rig import get
from tests.support.servers.process import free_port

TARGET = 0.05

_FEWEST_PAIRS = 6  # Fewer give no 95% interval.


class Rounds:
    def __init__(self, port: int, size: int) -> None:
        self.port = port
        self.size = size
        self.counted_tasks = 0
        self.counting_seconds = 0.0
        self._is_counting = False
        self._unobserved = 0
        self._observe = Meter.observe

    def observe(self, meter: Meter, change: PartitionChange, decision: Decision) -> None:
        if self._is_counting:
            start = time.perf_counter()
            self._observe(meter, change, decision)
            self.counting_seconds += time.perf_counter() - start
        self._unobserved -= sum(it.task.ended is not None for it in change.tasks)

    async def seconds(self, client: Client, *, counted: bool) -> float:
        async def run_task(number: int) -> None:
            task = await client.submit(playbook="diamond", parameters={"parcel": parcel(number)})
            assert await task.result(timeout=120) == expected(number)

        self._is_counting, self._unobserved, start = counted, self.size, time.perf_counter()
        await asyncio.gather(*map(run_task, range(self.size)), *([get(self.port, "/metrics")] if counted else []))
        while self._unobserved > 0:  # A result can be read just before it is counted.
            await asyncio.sleep(0.001)
        self.counted_tasks += counted * self.size
        return time.perf_counter() - start


def median_interval(sample: list[float]) -> tuple[float, float]:
    """The 95% confidence interval of the sign test, which assumes nothing about the noise."""
    ordered, size = sorted(sample), len(sample)
    outside = 0
    while sum(math.comb(size, below) for below in range(outside + 2)) <= 0.025 * 2**size:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


async def main(options: argparse.Namespace) -> None:
    rounds, chance = Rounds(free_port(), options.in_flight), random.Random(0)
    pairs: list[dict[bool, float]] = []
    with (
        tempfile.TemporaryDirectory(prefix="jitney-bench-") as folder,
        mock.patch.object(Meter, "observe", lambda *arguments: rounds.observe(*arguments)),
    ):
        async with app.embedded(folder, telemetry={"port": rounds.port}) as client:
            await rounds.seconds(client, counted=True)  # To warm up.
            rounds.counting_seconds, end = 0.0, time.monotonic() + options.seconds
            while time.monotonic() < end or len(pairs) < _FEWEST_PAIRS:
                order = chance.sample([False, True], 2)
                pairs.append({counted: await rounds.seconds(client, counted=counted) for counted in order})
            line = f'jitney_task_seconds_count{{playbook="diamond"}} {rounds.counted_tasks}.0'
            assert line in (await get(rounds.port, "/metrics"))[1], "The wrong number of tasks was counted."

    losses = [1 - pair[False] / pair[True] for pair in pairs]
    low, high = median_interval(losses)
    verdict = "within" if high <= TARGET else "over" if low > TARGET else "too noisy to compare with"
    print(f"{len(pairs)} pairs of rounds, each of {rounds.size} tasks at once.")
    for counted in (False, True):
        rate = rounds.size / statistics.median(pair[counted] for pair in pairs)
        print(f"Metrics {'on' if counted else 'off'}: {rate:.0f} tasks/s.")
    print(f"Throughput lost: {statistics.median(losses):.1%} (95% interval {low:.1%} to {high:.1%}).")
    print(f"That is {verdict} the target of {TARGET:.0%}.")
    print(f"Time spent counting: {rounds.counting_seconds / sum(pair[True] for pair in pairs):.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.metrics", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--in-flight", type=int, default=50)
    crews.run(main(parser.parse_args()))
