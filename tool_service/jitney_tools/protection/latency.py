"""How long each tool's tries take, and how many fail: a histogram to which every instance adds."""

import math
from collections import Counter, defaultdict
from functools import partial

import msgspec
from msgspec import Struct, field

from jitney_core.store import Store, Table, rows

_HISTOGRAMS = Table("tools", "latency")
_SHORTEST_SECONDS = 0.0001
_STEP = 1.1
_REMEMBERED_TRIES = 10_000


class LatencyHistogram(Struct):
    buckets: dict[int, int] = field(default_factory=dict)
    failures: int = 0

    @property
    def tries(self) -> int:
        return sum(self.buckets.values())

    def quantile(self, share: float) -> float | None:
        """In seconds, up to a tenth too high."""
        remaining = share * self.tries
        for bucket, count in sorted(self.buckets.items()):
            remaining -= count
            if remaining <= 0:
                return round(_SHORTEST_SECONDS * _STEP**bucket, 4)
        return None


class Latencies:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: defaultdict[str, LatencyHistogram] = defaultdict(LatencyHistogram)

    def record(self, tool: str, seconds: float, *, failed: bool) -> None:
        histogram = self._unsaved[tool]
        bucket = math.ceil(math.log(max(seconds / _SHORTEST_SECONDS, 1), _STEP))
        histogram.buckets[bucket] = histogram.buckets.get(bucket, 0) + 1
        histogram.failures += failed

    async def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, defaultdict(LatencyHistogram)
        for tool, histogram in unsaved.items():
            await rows.update(self._store, _HISTOGRAMS, tool, LatencyHistogram(), partial(_merged, histogram))

    async def read(self) -> dict[str, LatencyHistogram]:
        await self.save()
        [found] = await self._store.rows([_HISTOGRAMS])
        return {tool: msgspec.json.decode(row, type=LatencyHistogram) for tool, row in found.items()}


def _merged(new: LatencyHistogram, old: LatencyHistogram) -> LatencyHistogram:
    fading = 2 if old.tries > _REMEMBERED_TRIES else 1
    kept = Counter({bucket: count // fading for bucket, count in old.buckets.items()})
    return LatencyHistogram(dict(kept + Counter(new.buckets)), old.failures // fading + new.failures)
