"""What lies between a process and the servers: delay, loss, and moments at which to die."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from random import Random

POINTS = ("before commit", "during commit", "after commit", "during publish", "after publish")


@dataclass
class Weather:
    """The chance of each fault, for one request. The defaults are a calm day."""

    chance: Random = field(default_factory=Random)
    slow: float = 0.0
    repeat: float = 0.0
    lost_answer: float = 0.0
    tally: Counter = field(default_factory=Counter)
    """The faults that have happened."""

    def strikes(self, fault):
        if (odds := getattr(self, fault)) and self.chance.random() < odds:
            self.tally[fault] += 1
            return True
        return False

    def delay(self):
        return self.chance.expovariate(1.5) if self.strikes("slow") else self.chance.uniform(0.001, 0.004)

    def clear(self):
        self.slow = self.repeat = self.lost_answer = 0.0


class Link:
    """One process's connection to one server."""

    def __init__(self, server, process, traps):
        """`traps` holds, by point, what will befall the process when it next passes there."""
        self.weather = server.weather
        self.process = process
        self.cut_until = 0.0
        self.deaf_until = 0.0
        """Until then it reads no records from the bus, though all else works. The store acts, and does not answer."""
        self.mute_until = 0.0
        """Until then nothing that it publishes arrives, though it still reads."""
        self.loop = asyncio.get_running_loop()
        self._server = server
        self._traps = traps

    @property
    def up_at(self):
        return max(self.cut_until, self._server.down_until)

    @property
    def down(self):
        return self.loop.time() < self.up_at

    @property
    def deaf(self):
        return self.loop.time() < self.deaf_until

    @property
    def mute(self):
        return self.loop.time() < self.mute_until

    def later(self, seconds, callback, *arguments):
        """This happens whatever becomes of the process."""
        self.loop.call_later(seconds, callback, *arguments, context=self.loop.outside)

    async def reach(self, point, matters):
        """A trap is kept for a request that matters, which a heartbeat does not."""
        if matters and (trap := self._traps.pop(point, None)):
            self.weather.tally[point] += 1
            trap()
            await asyncio.sleep(0)  # If it is frozen now, this is where it stops.
