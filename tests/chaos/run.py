"""One run: start everything, submit tasks for as long as the faults last, wait for the end, and gather the history."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from aiokafka.errors import KafkaError

import jitney
from benchmarks.crews import make_namespace
from jitney_core.errors import Unreachable
from jitney_core.settings import Settings
from jitney_core.wire import AgentMessage
from tests.chaos import bank
from tests.chaos.checker import History, read_topics
from tests.chaos.faults import Cutter, Saboteur, come_up
from tests.chaos.restores import Restorer
from tests.support.crew import Crew, Process
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.servers.postgres import PostgresServer
from tests.support.servers.proxy import Link
from tests.support.stores import opened_store
from tests.support.waiting import until

_NAMESPACE = "chaos"
_CANCELLED_SHARE = 0.05
_STUCK_SECONDS = 60
_READING_SECONDS = 180

STORES = {"redis": RedisServer, "postgres": PostgresServer}

Troublemaker = Saboteur | Cutter | Restorer


@dataclass(frozen=True)
class Size:
    tasks: int = 2_000
    store: str = "redis"
    brokers: int = 3
    workers: int = 4
    rounds: int = 3
    partitions: int = 12
    lease_seconds: float = 5
    cuts: int = 6
    """In each round. With none, processes reach the servers directly."""
    restores: int = 1
    """After each round."""
    minutes: float = 0
    """If set, rounds go on until this time has passed, each with as many tasks as it would otherwise have."""


async def run(size: Size, seed: int, folder: Path, say: Callable[[str], None]) -> History:
    with KafkaCluster(size.brokers) as kafka, STORES[size.store]() as server:
        settings = {"bus": kafka.url, "store": server.url, "namespace": _NAMESPACE, "partitions": size.partitions}
        await make_namespace(settings)
        history, record = History(), folder / bank.RECORD
        async with AsyncExitStack() as stack:
            crew = Crew(folder, settings | {"lease_seconds": size.lease_seconds}, app=Path(bank.__file__))
            roles, links = await _launch(stack.enter_context(crew), size, stack)
            regulars = list(crew.processes)
            record.touch()
            client = await stack.enter_async_context(jitney.connect(**settings))
            for process in regulars:
                await come_up(process)
            groups = [
                {"broker": kafka.brokers, size.store: [server]},
                {role: roles[role] for role in ("supervisor", "memory")},
                {role: roles[role] for role in ("worker", "tools")},
            ]
            saboteurs = [Saboteur(it, size.lease_seconds, f"{seed}{list(it)}") for it in groups]
            cutter = Cutter(links, size.cuts, size.lease_seconds, f"{seed} cuts")
            store = await stack.enter_async_context(opened_store(Settings(**settings)))
            restorer = Restorer(crew, server, store, history, f"{seed} restores")
            dice = random.Random(seed)
            async with asyncio.TaskGroup() as group:
                reviewer = group.create_task(_settle_doubts(client, record, restorer.approvable))
                for troublemakers, numbers in _stages(size, [*saboteurs, cutter], restorer):
                    for troublemaker in troublemakers:
                        troublemaker.plan()
                        group.create_task(troublemaker.run(say))
                    await _submit(client, numbers, troublemakers, history, dice)
                say("the faults are over")
                await _wait_for_the_end(client, history, say)
                reviewer.cancel()
            ended = [process.log.stem for process in regulars if not process.alive]
            assert not ended, f"These ended by themselves: {ended}"
            for supervisor in roles["supervisor"]:  # So that each has published its last commit.
                assert await supervisor.terminate() == 0
        history.messages = await until(partial(_read_topics, kafka.url, size.partitions), _READING_SECONDS)
        history.writes = record.read_text().split()
        return history


async def _launch(crew: Crew, size: Size, stack: AsyncExitStack) -> tuple[dict[str, list[Process]], dict[str, Link]]:
    """The processes of each role, and the links by which each reaches the bus and the store."""
    roles, links = defaultdict(list), {}
    for role, processes in {"supervisor": 2, "worker": size.workers, "tools": 2, "memory": 1}.items():
        for number in range(1, processes + 1):
            urls = {}
            for server in (["bus"] if role == "worker" else ["bus", "store"]) if size.cuts else []:
                link = await stack.enter_async_context(Link(crew.settings[server]))
                links[f"{role} {number} from the {server}"], urls[server] = link, link.url
            roles[role].append(crew.launch(role, **urls))
    return roles, links


def _stages(
    size: Size, together: Sequence[Troublemaker], restorer: Restorer
) -> Iterator[tuple[Sequence[Troublemaker], range]]:
    """Each round and each restore, with the numbers of its tasks. A restore is short, and has a third as many."""
    deadline, first = time.monotonic() + 60 * size.minutes, 0.0
    share = size.tasks / size.rounds / (3 + size.restores)
    for _ in count() if size.minutes else range(size.rounds):
        for troublemakers, shares in [(together, 3), *[([restorer], 1)] * size.restores]:
            if size.minutes and time.monotonic() >= deadline:
                return
            yield troublemakers, range(round(first), round(first := first + shares * share))


async def _read_topics(url: str, partitions: int) -> list[AgentMessage] | None:
    """None while partitions are still changing leaders after the last fault."""
    with suppress(KafkaError):
        return await read_topics(url, _NAMESPACE, partitions)
    return None


async def _submit(
    client, numbers: range, troublemakers: Sequence[Troublemaker], history: History, dice: random.Random
) -> None:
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

    faults = sum(it.planned for it in troublemakers)
    async with asyncio.TaskGroup() as group:
        for sent, number in enumerate(numbers):
            while sent / len(numbers) > (sum(it.done for it in troublemakers) + 1) / faults:
                await asyncio.sleep(0.05)
            group.create_task(submit(number, dice.uniform(0, 1.5) if dice.random() < _CANCELLED_SHARE else None))
            await asyncio.sleep(0.05)
    while sum(it.done for it in troublemakers) < faults:
        await asyncio.sleep(0.05)


async def _settle_doubts(client, record: Path, approvable: set[str]) -> None:
    """As a careful person would. A payment that is not in the record may still be in a frozen process."""
    while True:
        with suppress(Unreachable):
            for review in await client.reviews.list():
                if review.task_id in record.read_text().split():
                    await review.answer(review.arguments["amount"])
                elif review.task_id in approvable:
                    approvable.remove(review.task_id)
                    await review.approve()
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
