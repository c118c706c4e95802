"""A place in the supervisors' group that is held only while this supervisor can work.

One that is cut off leaves the group, so that the others are given its partitions and fence it. It keeps its tasks in
memory meanwhile. If the outage was everyone's, nobody takes them, and it goes on where it was.
"""

from collections.abc import Collection, Mapping
from functools import partial

from jitney_core.bus import Bus, Lane, Membership, Topic
from jitney_core.crew.health import Health
from jitney_core.process.upkeep import retry_until_reachable


class HealthyMembership:
    def __init__(self, bus: Bus, member_id: str, joined: Membership, health: Health) -> None:
        self.is_assigned = False
        """Whether the group still stands by what `changed` last returned. If not, no partition may be taken."""
        self._join = partial(bus.join, member_id)
        self._latest = joined
        self._has_left = False
        self._health = health

    async def changed(self) -> frozenset[int]:
        """It also leaves and joins the group, so it must be awaited for as long as the supervisor runs."""
        while True:
            if self._health.fault:
                await self.leave()
                await self._health.recovered()
            elif self._has_left:
                self._latest, self._has_left = await retry_until_reachable(self._join), False
            elif (assigned := await self._health.unless_cut_off(self._latest.changed())) is not None:
                self.is_assigned = True
                return assigned

    async def mark(self, positions: Mapping[Lane, int]) -> None:
        await self._latest.mark(positions)

    async def marks(self, lanes: Collection[Lane]) -> dict[Lane, int]:
        return await self._latest.marks(lanes)

    async def leave(self) -> None:
        self.is_assigned = False
        if not self._has_left:
            self._has_left = True
            await self._latest.leave()


async def read_own_heartbeats(bus: Bus, supervisor_id: str, health: Health) -> None:
    """A supervisor has no inbox, so its own heartbeats are its proof that it can read.

    They are read beside the loop. A long takeover holds the loop up, and must not cost the partitions being taken.
    """
    lane, key = Lane(Topic.PRESENCE, 0), supervisor_id.encode()
    extents = await retry_until_reachable(partial(bus.extents, [lane]))
    reader = await retry_until_reachable(bus.reader)
    try:
        reader.follow({lane: extents[lane].stop})
        while True:
            if any(record.key == key for record in await reader.read(500, 30)):
                health.note_read()
    finally:
        await reader.close()
