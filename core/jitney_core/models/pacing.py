"""The rate limit that all processes share. Workers have only the bus, so the memory service keeps it for them.

One row for each model holds the time of its next free turn. A request that is repeated only wastes a turn.
"""

import asyncio

from msgspec import Struct

from jitney_core.process import clock
from jitney_core.services.operations import Caller, Handlers, Operation
from jitney_core.store import Change, Store, Table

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

    def handlers(self) -> Handlers:
        async def handle(caller: Caller, turn: Turn) -> float:
            return await self.take(turn)

        return {TAKE_TURN: handle}

    async def take(self, turn: Turn) -> float:
        async with self._booking:
            while True:
                [row] = await self._store.get([(_TURNS, turn.model)])
                at = max(float(row or 0), clock.now() + turn.not_for_seconds)
                change = Change(_TURNS.shard).expect(_TURNS, turn.model, row)
                if all(await self._store.commit(change.put(_TURNS, turn.model, b"%f" % (at + turn.interval_seconds)))):
                    return max(at - clock.now(), 0.0)
