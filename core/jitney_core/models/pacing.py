"""The rate limit that all processes share. Workers have only the bus, so the memory service keeps it for them.

One row for each model holds the time of its next free turn. A request that is repeated only wastes a turn.
"""

import asyncio
from collections import defaultdict

from msgspec import Struct

from jitney_core.process import clock
from jitney_core.process.countdowns import Countdowns
from jitney_core.services.operations import Handlers, Operation
from jitney_core.store import Store, Table, rows

_TURNS = Table("models", "turns")


class Turn(Struct):
    model: str
    interval_seconds: float
    not_for_seconds: float = 0.0
    """The server's `Retry-After`, which then holds for everyone who asks later."""


TAKE_TURN: Operation[Turn, float] = Operation("memory", "models.turn", Turn, float)
"""Books the next turn, and says how many seconds away it is."""


class Pacer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._booking = asyncio.Lock()
        self._countdowns: defaultdict[str, Countdowns] = defaultdict(Countdowns)

    def handlers(self) -> Handlers:
        return {TAKE_TURN: lambda _, turn: self.take(turn)}

    async def take(self, turn: Turn) -> float:
        countdowns = self._countdowns[turn.model]
        async with self._booking:
            _, first_free = await rows.reserve_slots(
                self._store, _TURNS, turn.model, turn.interval_seconds, countdowns, lead_seconds=turn.not_for_seconds
            )
        return max(first_free - turn.interval_seconds - clock.steady(), 0.0)
