"""Does scoring pay? Mixed fleets under the score, round-robin and least-loaded, on a virtual clock.

The real supervisor and workers run, and only the ranking of free agents is swapped. Tasks arrive at random, at a share
of what the fleet could finish, and have one step that takes about two seconds on a sound worker. Each policy meets the
same arrivals and the same work. The figures do not depend on the machine, or on what else it is doing.
"""

import argparse
import asyncio
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from random import Random
from unittest.mock import patch

from benchmarks.tables import head, row
from jitney import App, Client, TaskFailed
from jitney_supervisor.scheduling import ranking
from jitney_supervisor.scheduling.fleet import Candidate
from tests.simulation.crew import Crew, simulate

SLOTS, STEP_SECONDS = 4, 2.0


@dataclass(frozen=True)
class Temper:
    slowness: float = 1
    failure_rate: float = 0
    fails_fast: bool = False
    """It fails at once, so it always looks idle."""


SOUND, SLOW, FLAKY, BROKEN = Temper(), Temper(4), Temper(1, 0.4), Temper(1, 0.9, fails_fast=True)
FLEETS = {
    "even": [SOUND] * 8,
    "slow": [SOUND] * 6 + [SLOW] * 2,
    "flaky": [SOUND] * 6 + [FLAKY] * 2,
    "broken": [SOUND] * 7 + [BROKEN],
    "mixed": [SOUND] * 4 + [Temper(2), SLOW, FLAKY, Temper(2, 0.2)],
    "shifting": [SOUND] * 6 + [SLOW, FLAKY],
}
"""In "shifting", the faults move to other workers halfway through."""


def round_robin(candidate: Candidate) -> float:
    """Ties go to the agent that has gone longest without work."""
    return 0


def least_loaded(candidate: Candidate) -> float:
    return -candidate.agent.ours / candidate.agent.capacity


POLICIES = {"score": ranking.score_of, "round-robin": round_robin, "least-loaded": least_loaded}


@dataclass(frozen=True)
class Case:
    fleet: str
    load: float
    policy: str
    seed: int
    tasks: int


@dataclass(frozen=True)
class Outcome:
    success: float
    first_try: float
    p95_seconds: float
    """Of the tasks that succeeded, retries included."""


def worker_app(tempers: list[Temper], place: int, chance: Random, attempts: list[int]) -> App:
    app = App("fleet")

    @app.agent(skills="work", capacity=SLOTS)
    async def labourer(number: int, seconds: float) -> int:
        temper = tempers[place]
        attempts[number] += 1
        fails = chance.random() < temper.failure_rate
        await asyncio.sleep(0 if fails and temper.fails_fast else seconds * temper.slowness)
        if fails:
            raise ConnectionError("the line dropped")
        return number

    return app


async def seconds_to_succeed(client: Client, number: int, seconds: float) -> float | None:
    clock = asyncio.get_running_loop().time
    start = clock()
    task = await client.submit(skills="work", parameters={"number": number, "seconds": seconds})
    try:
        assert await task.result() == number
    except TaskFailed:
        return None
    return clock() - start


async def story(case: Case, crew: Crew) -> Outcome:
    tempers, attempts = list(FLEETS[case.fleet]), [0] * case.tasks
    arrivals, faults = Random(f"arrivals {case.seed}"), Random(f"faults {case.seed}")
    arrivals.shuffle(tempers)
    client = await crew.open(partitions=1)
    crew.broker.watch = crew.database.watch = lambda *_: None  # Checking the promises is the tests' job, and slow.
    for place in range(len(tempers)):
        await crew.worker(worker_app(tempers, place, faults, attempts))
    await crew.supervisor()
    await asyncio.sleep(3)  # Until it has heard each worker.
    per_second = case.load * sum(SLOTS * (1 - it.failure_rate) / (STEP_SECONDS * it.slowness) for it in tempers)
    tasks = []
    for number in range(case.tasks):
        if case.fleet == "shifting" and number == case.tasks // 2:
            tempers[:] = tempers[3:] + tempers[:3]
        await asyncio.sleep(arrivals.expovariate(per_second))
        seconds = arrivals.gammavariate(4, STEP_SECONDS / 4)
        tasks.append(asyncio.create_task(seconds_to_succeed(client, number, seconds)))
    latencies = [seconds for seconds in await asyncio.gather(*tasks) if seconds is not None]
    p95 = statistics.quantiles(latencies, n=20)[-1]
    return Outcome(len(latencies) / case.tasks, attempts.count(1) / case.tasks, p95)


def run(case: Case) -> Outcome:
    with patch.object(ranking, "score_of", POLICIES[case.policy]):
        outcome: Outcome = simulate(partial(story, case), case.seed)
    return outcome


def summary(outcomes: list[Outcome]) -> str:
    success, first_try = (statistics.mean(getattr(it, name) for it in outcomes) for name in ("success", "first_try"))
    p95s = [outcome.p95_seconds for outcome in outcomes]
    return f"{success:.2%}, {first_try:.1%}, {statistics.mean(p95s):.1f} s ({min(p95s):.1f} to {max(p95s):.1f})"


def main(options: argparse.Namespace) -> None:
    policies = options.policy or list(POLICIES)
    print(f"{options.seeds} seeds of {options.tasks:,} tasks, on 8 workers of {SLOTS} slots, with the default retries.")
    print("Each cell: tasks that succeeded, those that needed one attempt, and the mean p95 with its range over seeds.")
    head("Fleet", "Load", *policies)
    with ProcessPoolExecutor(options.processes) as pool:
        for fleet in options.fleet or FLEETS:
            for load in options.load or (0.3, 0.6, 0.85):
                runs = [
                    pool.map(run, [Case(fleet, load, policy, seed, options.tasks) for seed in range(options.seeds)])
                    for policy in policies
                ]
                row(fleet, f"{load:.0%}", *(summary(list(outcomes)) for outcomes in runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoring", description=__doc__)
    parser.add_argument("--fleet", action="append", choices=FLEETS, help="default: each")
    parser.add_argument("--policy", action="append", choices=POLICIES, help="default: each")
    parser.add_argument("--load", action="append", type=float, help="default: 0.3, 0.6 and 0.85")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--processes", type=int, help="default: one for each core")
    main(parser.parse_args())
