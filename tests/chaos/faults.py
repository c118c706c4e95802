"""Killing, freezing and cutting. Each kind of process is killed and frozen in every round, in an order that the seed
decides.
"""

import asyncio
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from tests.support.crew import Process
from tests.support.servers.process import ServerProcess
from tests.support.servers.proxy import Cut, Link

_START_SECONDS = 180

Victim = Process | ServerProcess


class Saboteur:
    """Harms one of its victims at a time. Several saboteurs make faults overlap."""

    def __init__(self, victims: Mapping[str, Sequence[Victim]], lease_seconds: float, seed: str) -> None:
        self._victims = victims
        self._lease_seconds = lease_seconds
        self._random = random.Random(seed)
        self._faults: list[tuple[str, str]] = []
        self.planned = self.done = 0

    def plan(self) -> None:
        each = [(kind, fault) for kind in self._victims for fault in ("kill", "freeze")]
        self._faults = self._random.sample(each, len(each))
        self.planned, self.done = len(each), 0

    async def run(self, say: Callable[[str], None]) -> None:
        for kind, fault in self._faults:
            await asyncio.sleep(self._random.uniform(0.2, 0.6) * self._lease_seconds)
            victim = self._random.choice(self._victims[kind])
            seconds = self._random.uniform(0.3, 2.2) * self._lease_seconds
            say(f"{fault} {kind} {self._victims[kind].index(victim) + 1} for {seconds:.1f} s")
            await (_kill if fault == "kill" else _freeze)(victim, seconds)
            self.done += 1


class Cutter:
    """Cuts one process at a time from the store, the bus or one broker. The process itself stays up."""

    def __init__(self, links: Mapping[str, Link], cuts: int, lease_seconds: float, seed: str) -> None:
        self._links = links
        self._lease_seconds = lease_seconds
        self._random = random.Random(seed)
        self.planned, self.done = cuts, 0

    def plan(self) -> None:
        self.done = 0

    async def run(self, say: Callable[[str], None]) -> None:
        for _ in range(self.planned):
            await asyncio.sleep(self._random.uniform(0.2, 0.6) * self._lease_seconds)
            name, link = self._random.choice(list(self._links.items()))
            servers = self._random.sample(list(link.ports), self._random.choice([1, len(link.ports)]))
            how = self._random.choice(get_args(Cut))
            seconds = self._random.uniform(0.3, 3.5) * self._lease_seconds
            say(f"cut {name} ({how}, {len(servers)} of {len(link.ports)} servers) for {seconds:.1f} s")
            async with link.cut(how, *servers):
                await asyncio.sleep(seconds)
            self.done += 1


async def _kill(victim: Victim, seconds: float) -> None:
    assert not isinstance(victim, Process) or victim.alive, f"{victim.log.stem} had ended by itself."
    victim.kill()
    await asyncio.sleep(seconds)
    if isinstance(victim, Process):
        victim.launch()
        await come_up(victim)
    else:
        await asyncio.to_thread(victim.restart)


async def _freeze(victim: Victim, seconds: float) -> None:
    victim.freeze()
    try:
        await asyncio.sleep(seconds)
    finally:
        victim.thaw()


async def come_up(process: Process) -> None:
    """A process that finds a server down or slow as it starts exits, and an orchestrator would start it again."""
    deadline = time.monotonic() + _START_SECONDS
    while not await process.started():
        assert time.monotonic() < deadline, f"{process.log.stem} would not start."
        await asyncio.sleep(0.5)
        process.launch()
