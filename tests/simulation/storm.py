"""One seed: a crew works through a storm of faults, and then has to finish everything in the calm."""

import asyncio
import gc
import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.simulation import endings, keys, models
from tests.simulation.crew import simulate
from tests.simulation.faults import Faults
from tests.simulation.promises import require
from tests.simulation.users import Users
from tests.simulation.waits import Couriers
from tests.simulation.workload import build_app

_CALM_SECONDS = 240


@dataclass
class Summary:
    tally: Counter
    """Of faults, and of events by kind."""
    trace: str
    """A digest of when each record was published, and where."""


def run_seed(seed):
    gc.disable()  # A seed's garbage is small, and is cheaper to collect once, when all of it is unreachable.
    try:
        return simulate(partial(_storm, seed), seed)
    except Exception as error:
        error.add_note(f"Seed {seed} failed. To replay it: python -m tests.simulation --seed {seed}")
        raise
    finally:
        gc.collect(0)
        gc.enable()


async def _storm(seed, crew):
    chance = Random(seed)
    await crew.open(
        partitions=chance.randint(1, 4),
        grace_seconds=600,
        backoff_seconds=0.2,
        drain_seconds=chance.choice([0, 2]),
        ageing_seconds=chance.choice([30, 30, 30, 0.2]),
        max_open_tasks=chance.choice([1_000, 1_000, 1_000, 3]),
        models=models.SETTINGS,
    )
    crew.lifelines = seed % 3 == 0
    weather = crew.weather
    weather.slow, weather.repeat, weather.lost_answer = (chance.choice([0, 0.01, 0.06]) for _ in range(3))
    app = build_app()
    faults, users = Faults(crew, app, chance), Users(crew, chance)
    couriers = Couriers(crew, app, users, Random(f"couriers {seed}"))
    faults.restore()

    if seed % 2:
        crew.beside(couriers.act())
    crew.beside(users.keep_answering())
    for _ in range(chance.choice([12, 16, 16, 20, 45])):
        await asyncio.sleep(chance.expovariate(3))
        crew.beside(users.act())
        if chance.random() < 0.3:
            faults.strike()
        if chance.random() < 0.3:
            faults.restore()
    faults.end()
    await _calm(crew, faults, users)

    if not crew.promises.history_lost:
        wrongs = [*endings.wrong_outcomes(crew, users), *endings.escapes(crew, users), *couriers.wrongs()]
        require(not wrongs, "; ".join(wrongs))
    return _summary(crew)


async def _calm(crew, faults, users):
    """While one healthy process of each role remains, every task ends. Those that are cut off go only after that."""
    if faults.cut_for_good:
        await _settle(crew, faults, users, _open_work, f"beside {[node.name for node in faults.cut_for_good]}")
        for node in faults.cut_for_good:
            node.kill()
    await _settle(crew, faults, users, _loose_ends, "with every process in good health")


async def _settle(crew, faults, users, wrongs_of, how):
    for _ in range(_CALM_SECONDS):
        faults.restore()
        for task in list(crew.promises.tasks.values()):
            if task.open and task.paused_until is not None:
                await users.signal(task.id, "RESUME")
        await asyncio.sleep(1)
        if not (wrongs := await wrongs_of(crew, users)) and not users.busy:
            return
    require(False, f"After {_CALM_SECONDS} s of calm {how}: " + "; ".join(wrongs))


async def _open_work(crew, users):
    return list(endings.open_tasks(crew, users))


async def _loose_ends(crew, users):
    return list(_unfinished(crew, users)) or [leak async for leak in endings.leaks(crew)]


def _unfinished(crew, users):
    yield from endings.open_tasks(crew, users)
    if not crew.promises.history_lost:
        yield from endings.debts(crew, users)
        yield from endings.unasked_doubts(crew)
        yield from keys.lost_runs(crew)  # A run that has only just come due is not a task yet.
    yield from (f"{node.name} has not stopped" for node in crew.nodes if not (node.staying or node.dead))
    yield from (f"{node.name} is frozen" for node in crew.nodes if node.frozen and not node.dead)


def _summary(crew):
    trace = [(*lane, it.at, it.key, len(it.value)) for lane, log in crew.broker.logs.items() for it in log]
    tally = crew.weather.tally + Counter(it.kind for journal in crew.promises.journals.values() for it in journal)
    tally.update(f"task {task.state}" for task in crew.promises.tasks.values() if task.ended)
    tally["dormant"] = crew.promises.dormant.count
    return Summary(tally, hashlib.sha256(repr(trace).encode()).hexdigest())
