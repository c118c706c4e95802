"""Replays the calls of an agent's concurrent branches in the order in which they ended.

Identical calls are told apart by how many came before them. If a replayed call returned at once, the first branch would
run ahead of the others and take their calls for its own: it would skip a sleep, or get another branch's signal.
"""

import asyncio
import heapq
from collections.abc import Iterable

_QUIET_TURNS = 8
"""The turns of the loop that a branch gets to reach its next call, which may be through several nested `gather`s."""


class ReplayOrder:
    def __init__(self, recorded: Iterable[str] = ()) -> None:
        self._places = {id: place for place, id in enumerate(recorded)}
        """Those of the checkpoints that no call has asked for yet."""
        self._replayed: list[tuple[int, asyncio.Event]] = []
        self._caught_up = asyncio.Event()
        self._next_look: asyncio.Handle | None = None

    async def wait_for_turn(self, checkpoint_id: str) -> None:
        """A new call comes after all that can be replayed now. No call waits for one that is not being made."""
        turn = self._caught_up
        if checkpoint_id in self._places:
            turn = asyncio.Event()
            heapq.heappush(self._replayed, (self._places.pop(checkpoint_id), turn))
        elif not (self._places or self._next_look):
            return
        if self._next_look is None:
            self._look(_QUIET_TURNS)
        await turn.wait()

    def skip(self, checkpoint_id: str) -> None:
        """The call was replayed at once, since the agent had no other branch."""
        self._places.pop(checkpoint_id, None)

    def _look(self, turns: int) -> None:
        loop = asyncio.get_running_loop()
        if turns:
            self._next_look = loop.call_soon(self._look, turns - 1)
        elif self._replayed:
            heapq.heappop(self._replayed)[1].set()
            self._look(_QUIET_TURNS)
        else:
            self._caught_up.set()
            self._caught_up, self._next_look = asyncio.Event(), None
