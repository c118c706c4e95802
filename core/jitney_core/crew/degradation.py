"""The levels of degradation, how a crew agrees on them, and what a result says of them.

Each level has its own cause and its own measures, so several can hold at once, and none implies another. Supervisors
read them from the store. Every other role is told with each step, and so needs no store for it.
"""

from enum import IntEnum

import msgspec
from msgspec import Struct, field

from jitney_core.process import clock
from jitney_core.store import Change, Store, Table


class Level(IntEnum):
    LOAD = 1
    COMPONENT_DOWN = 2
    NO_MODEL = 3


SHARE_UNDER_LOAD = 0.5
"""Of the length of a generation, and of the model-planned tasks that run at once."""

_CAUSES = Table("crew", "degradation")
_BY_HAND = "by-hand"


class Cause(Struct, frozen=True):
    level: int
    reason: str
    since: float
    by: str = ""
    """The person who set it, or the supervisor that saw it."""


class Degradation(Struct, frozen=True):
    level: int = 0
    """The highest that holds. 0 is normal service."""
    by_hand: bool = False
    causes: list[Cause] = field(default_factory=list)


class _CausesRow(Struct):
    causes: list[Cause]
    until: float | None = None
    """A supervisor's row expires unless it is renewed, so that a dead supervisor cannot keep the crew degraded."""


async def read_degradation(store: Store) -> Degradation:
    [rows] = await store.rows([_CAUSES])
    findings = {name: msgspec.json.decode(row, type=_CausesRow) for name, row in rows.items()}
    if by_hand := findings.get(_BY_HAND):
        return Degradation(by_hand.causes[0].level, True, by_hand.causes)
    now, lapsed = clock.now(), Change(_CAUSES.shard)
    causes = []
    for name, finding in findings.items():
        if (finding.until or 0) > now:
            causes += finding.causes
        else:
            lapsed.expect(_CAUSES, name, rows[name]).delete(_CAUSES, name)
    if lapsed.rows:
        await store.commit(lapsed)
    causes.sort(key=lambda cause: (-cause.level, cause.since))
    return Degradation(causes[0].level if causes else 0, False, causes)


async def set_by_hand(store: Store, level: int | None, reason: str, by: str) -> None:
    """That level alone holds, whatever supervisors find. None returns to automatic levels."""
    await _write(store, _BY_HAND, _CausesRow([] if level is None else [Cause(level, reason, clock.now(), by)]))


async def report_causes(store: Store, supervisor: str, causes: list[Cause], until: float) -> None:
    await _write(store, supervisor, _CausesRow(causes, until))


async def _write(store: Store, name: str, finding: _CausesRow) -> None:
    change = Change(_CAUSES.shard)
    await store.commit(
        change.put(_CAUSES, name, msgspec.json.encode(finding)) if finding.causes else change.delete(_CAUSES, name)
    )
