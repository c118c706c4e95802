"""The crew's halt after a loss of data.

Whoever finds a loss stores it before doing anything else. While it is stored, no write starts and no supervisor runs,
through any number of restarts. It has a name, and only an operator who gives that name can clear it. If the store's
latest data is brought back instead, the row goes with the copy that it was written to.
"""

import hashlib
import time
from collections.abc import Mapping
from enum import StrEnum

import msgspec
from msgspec import Struct, field

from jitney_core.errors import JitneyError
from jitney_core.process import clock
from jitney_core.store import Change, Store, Table
from jitney_core.store.rows import update

_TABLE = Table("crew", "losses")
_HALT = "halt"
_EVICTIONS = "evictions"


class Cause(StrEnum):
    ROLLED_BACK = "rolled_back"
    EVICTED = "evicted"
    RECREATED = "recreated"
    EXPIRED = "expired"
    ACCEPTANCE_LOST = "acceptance_lost"


class Loss(Struct):
    name: str = ""
    findings: dict[Cause, str] = field(default_factory=dict)
    """The first evidence of each cause, as a sentence."""

    @property
    def evidence(self) -> str:
        return " ".join(self.findings.values())

    @property
    def remedy(self) -> str:
        return (
            "No write starts until what was lost is brought back, or the loss is accepted. "
            f"To accept it, run: jitney serve supervisor --accept-data-loss {self.name}"
        )

    def __str__(self) -> str:
        return f"{self.evidence} {self.remedy}"


class Halted(JitneyError):
    """Going on would repeat work or lose it, so only an operator can decide."""


def rolled_back(evidence: str) -> dict[Cause, str]:
    return {Cause.ROLLED_BACK: f"The store has lost data: {evidence}."}


class Losses:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._evictions: dict[str, int] | None = None
        """The counts at the last look. They stand in for the stored ones if that row is itself evicted."""

    async def stored(self) -> Loss | None:
        """The loss that nobody has accepted yet, for a reader that must change nothing."""
        [halt] = await self._store.get([(_TABLE, _HALT)])
        return _decode(halt)

    async def current(self) -> Loss | None:
        """The loss that nobody has accepted yet. It also looks whether the store has evicted anything."""
        halt, counted = await self._store.get([(_TABLE, _HALT), (_TABLE, _EVICTIONS)])
        loss = _decode(halt)
        before = msgspec.json.decode(counted, type=dict[str, int]) if counted else self._evictions
        evictions = await self._store.evictions()
        if before is not None and any(count > before.get(server, 0) for server, count in evictions.items()):
            loss = await self.record({Cause.EVICTED: "The store has lost data: it evicted keys to make room."})
        if evictions and (evictions != before or not counted):
            change = Change(_TABLE.shard).expect(_TABLE, _EVICTIONS, counted)
            await self._store.commit(change.put(_TABLE, _EVICTIONS, msgspec.json.encode(evictions)))
        self._evictions = evictions
        return loss

    async def record(self, findings: Mapping[Cause, str]) -> Loss:
        """A new cause gives the loss a new name, so that nobody accepts more than they were told of."""

        def extend(loss: Loss) -> Loss:
            return loss if findings.keys() <= loss.findings.keys() else _named({**findings, **loss.findings})

        _, loss = await update(self._store, _TABLE, _HALT, Loss(), extend)
        return loss

    async def clear(self, accepted: Loss) -> None:
        await update(self._store, _TABLE, _HALT, Loss(), lambda loss: Loss() if loss.name == accepted.name else loss)


def _decode(halt: bytes | None) -> Loss | None:
    return msgspec.json.decode(halt, type=Loss) if halt else None


def _named(findings: dict[Cause, str]) -> Loss:
    now = clock.now()
    suffix = hashlib.blake2b(msgspec.json.encode([now, findings]), digest_size=3).hexdigest()
    return Loss(f"{time.strftime('%Y%m%d-%H%M', time.gmtime(now))}-{suffix}", findings)
