"""A limit on calls running at once, which all instances share.

One row lists the seats that each instance holds and the best of its calls that wait. Free seats go to the best calls
of all. A dead instance's seats are freed when its lease is.
"""

from msgspec import Struct, field

from jitney_core.store import Store, Table, rows
from jitney_tools.protection.instance_leases import LEASES

_SEATING = Table("tools", "seats")

Rank = tuple[int, float]
"""The negated priority and the time of arrival, so that the least goes first."""


class _Party(Struct):
    seats: int
    waiting: list[Rank]


class _Seating(Struct):
    parties: dict[str, _Party] = field(default_factory=dict)


class Seats:
    def __init__(self, store: Store, tool: str, instance: str) -> None:
        self._store = store
        self._tool = tool
        self._instance = instance
        self._dead: set[str] = set()

    async def claim(self, limit: int, running: int, waiting: list[Rank]) -> int:
        """Keep a seat for each running call, give up the others, and return how many waiting calls may start."""

        def seat(seating: _Seating) -> _Seating:
            parties = {name: party for name, party in seating.parties.items() if name not in self._dead}
            parties.pop(self._instance, None)
            free = max(limit - running - sum(party.seats for party in parties.values()), 0)
            queue = [(rank, name) for name, party in parties.items() for rank in party.waiting]
            queue += [(rank, self._instance) for rank in waiting]
            won = sum(name == self._instance for _, name in sorted(queue)[:free])
            if running or waiting:
                parties[self._instance] = _Party(running + won, waiting[won:])
            return _Seating(parties)

        _, after = await rows.update(self._store, _SEATING, self._tool, _Seating(), seat)
        own = after.parties.get(self._instance, _Party(0, []))
        others = [name for name in after.parties if name != self._instance] if own.waiting else []
        leases = await self._store.get([(LEASES, name) for name in others]) if others else []
        self._dead = {name for name, lease in zip(others, leases, strict=True) if lease is None}
        return own.seats - running
