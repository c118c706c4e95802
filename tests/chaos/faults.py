"""Killing and freezing. Each kind of process meets both in every round, in an order that the seed decides."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping, Sequence

from tests.support.crew import Process
from tests.support.servers.process import ServerProcess

_START_SECONDS = 180

Victim = Process | ServerProcess


class Saboteur:
    """Harms one of its victims at a time. Several saboteurs make faults overlap."""

    def __init__(self, victims: Mapping[str, Sequence[Victim]], rounds: int, lease_seconds: float, seed: str) -> None:
        self._victims = victims
        self._lease_seconds = lease_seconds
        self._random = random.Random(seed)
        each = [(kind, fault) for kind in victims for fault in ("kill", "freeze")]
        self.faults = [fault for _ in range(rounds) for fault in self._random.sample(each, len(each))]
        self.done = 0

    async def run(self, say: Callable[[str], None]) -> None:
        for kind, fault in self.faults:
            await asyncio.sleep(self._random.uniform(0.2, 0.6) * self._lease_seconds)
            victim = self._random.choice(self._victims[kind])
            seconds = self._random.uniform(0.3, 2.2) * self._lease_seconds
            say(f"{fault} {kind} {self._victims[kind].index(victim) + 1} for {seconds:.1f} s")
            await (_kill if fault == "kill" else _freeze)(victim, seconds)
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
