"""Reading long stretches of the bus, a batch at a time."""

from collections.abc import AsyncIterator, Mapping

from jitney_core.bus import Bus, Lane, Record
from jitney_core.errors import Unreachable

_RECORDS_AT_ONCE = 1_000
_SILENCE_SECONDS = 10.0


async def records_between(bus: Bus, extents: Mapping[Lane, range]) -> AsyncIterator[Record]:
    ends = {lane: offsets.stop for lane, offsets in extents.items() if offsets}
    reader = await bus.reader()
    try:
        reader.follow({lane: extents[lane].start for lane in ends})
        while unread := [lane for lane, end in ends.items() if reader.position(lane) < end]:
            if not (records := await reader.read(_RECORDS_AT_ONCE, _SILENCE_SECONDS)):
                raise Unreachable(f"The bus stopped answering before '{unread[0].topic}' was read to its end.")
            for record in records:
                if record.offset < ends[record.lane]:
                    yield record
    finally:
        await reader.close()
