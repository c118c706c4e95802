"""One run: start everything, submit tasks for as long as the faults last, wait for the end, and gather the history."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aiokafka.errors import KafkaError

import jitney
from benchmarks.crews import make_namespace
from jitney_core.errors import Unreachable
from jitney_core.wire import AgentMessage
from tests.chaos import bank
from tests.chaos.checker import History, read_topics
from tests.chaos.faults import Saboteur, come_up
from tests.support.crew import Crew
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.waiting import until

_NAMESPACE = "chaos"
_CANCELLED_SHARE = 0.05
_STUCK_SECONDS = 60
_READING_SECONDS = 180


@dataclass(frozen=True)
class Size:
    tasks: int = 2_000
    brokers: int = 3
    workers: int = 4
    rounds: int = 3
    partitions: int = 12
    lease_seconds: float = 5


async def run(size: Size, seed: int, folder: Path, say: Callable[[str], None]) -> History:
    with KafkaCluster(size.brokers) as kafka, RedisServer() as redis:
        settings = {"bus": kafka.url, "store": redis.url, "namespace": _NAMESPACE, "partitions": size.partitions}
        await make_namespace(settings)
        with Crew(folder, settings | {"lease_seconds": size.lease_seconds}, app=Path(bank.__file__)) as crew:
            counts = {"supervisor": 2, "worker": size.workers, "tools": 2, "memory": 1}
            record = folder / bank.RECORD
            record.touch()
            async with jitney.connect(**settings) as client:
                roles = {role: [crew.launch(role) for _ in range(count)] for role, count in counts.items()}
                for process in crew.processes:
                    await come_up(process)
                groups = [
                    {"broker": kafka.brokers, "redis": [redis]},
                    {role: roles[role] for role in ("supervisor", "memory")},
                    {role: roles[role] for role in ("worker", "tools")},
                ]
                saboteurs = [Saboteur(it, size.rounds, size.lease_seconds, f"{seed}{list(it)}") for it in groups]
                history = History()
                async with asyncio.TaskGroup() as group:
                    for saboteur in saboteurs:
                        group.create_task(saboteur.run(say))
                    reviewer = group.create_task(_settle_doubts(client, record))
                    await _submit(client, size.tasks, saboteurs, history, random.Random(seed))
                    say("the faults are over")
                    await _wait_for_the_end(client, history, say)
                    reviewer.cancel()
            ended = [process.log.stem for process in crew.processes if not process.alive]
            assert not ended, f"These ended by themselves: {ended}"
            for supervisor in roles["supervisor"]:  # So that each has published its last commit.
                assert await supervisor.terminate() == 0
        history.messages = await until(partial(_read_topics, kafka.url, size.partitions), _READING_SECONDS)
        history.writes = record.read_text().split()
        return history


async def _read_topics(url: str, partitions: int) -> list[AgentMessage] | None:
    """None while partitions are still changing leaders after the last fault."""
    with suppress(KafkaError):
        return await read_topics(url, _NAMESPACE, partitions)
    return None


async def _submit(client, tasks: int, saboteurs: list[Saboteur], history: History, dice: random.Random) -> None:
    """In step with the faults, so that each of them finds work under way however slow the machine is."""

    async def submit(number: int, cancel_after_seconds: float | None) -> None:
        id = f"payout-{number}"
        task = await client.submit(playbook="payout", parameters={"account": number}, task_id=id)
        history.expected[id] = 7 * number + 1
        if cancel_after_seconds is not None:
            await asyncio.sleep(cancel_after_seconds)
            history.cancelled.add(id)
            while True:
                with suppress(Unreachable):
                    await task.cancel()
                    return

    faults = sum(len(saboteur.faults) for saboteur in saboteurs)
    async with asyncio.TaskGroup() as group:
        for number in range(tasks):
            while number / tasks > (sum(saboteur.done for saboteur in saboteurs) + 1) / faults:
                await asyncio.sleep(0.05)
            group.create_task(submit(number, dice.uniform(0, 1.5) if dice.random() < _CANCELLED_SHARE else None))
            await asyncio.sleep(0.05)
    while sum(saboteur.done for saboteur in saboteurs) < faults:
        await asyncio.sleep(0.05)


async def _settle_doubts(client, record: Path) -> None:
    """As a careful person would. A payment that is not in the record may still be in a frozen process."""
    while True:
        with suppress(Unreachable):
            for review in await client.reviews.list():
                if review.task_id in record.read_text().split():
                    await review.answer(review.arguments["amount"])
                else:
                    await review.reject()
        await asyncio.sleep(0.5)


async def _wait_for_the_end(client, history: History, say: Callable[[str], None]) -> None:
    """Or until nothing has ended for a long time. The checker then finds which tasks were lost."""
    unfinished, moved_at = len(history.expected), time.monotonic()
    while unfinished and time.monotonic() - moved_at < _STUCK_SECONDS:
        await asyncio.sleep(0.5)
        with suppress(Unreachable):
            ended = sum(task.state.final for task in await client.tasks(limit=len(history.expected)))
            if len(history.expected) - ended < unfinished:
                unfinished, moved_at = len(history.expected) - ended, time.monotonic()
    say(f"{unfinished} tasks are stuck" if unfinished else "every task has ended")
