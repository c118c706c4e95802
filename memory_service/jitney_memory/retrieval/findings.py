"""The memories that a person should look at: contradicted, doubted or stale."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from jitney_core.errors import shorten
from jitney_core.services.memory import Finding, Stored
from jitney_core.settings.services import MemorySettings
from jitney_memory.long_term.records import EXPERIENCE
from jitney_memory.ranking.revisions import Statement, statement_of

_FACT_STALE_AFTER = 4
"""In units of `ageing_days`. Experience is stale after one."""


def audit(memories: Sequence[Stored], now: datetime, settings: MemorySettings) -> Iterator[Finding]:
    latest: dict[tuple[str, Statement], Stored] = {}
    for memory in sorted(memories, key=lambda memory: (memory.at, memory.number), reverse=True):
        about = (memory.id, memory.scope, shorten(memory.text, 200))
        if memory.superseded_by:
            if memory.key is not None:
                yield Finding("contradicted", f"{memory.superseded_by} replaced it under key {memory.key!r}", *about)
            continue
        if (claim := statement_of(memory.text)) and len(claim.words) > 1:
            latest.setdefault((memory.scope, claim), memory)
            if newer := latest.get((memory.scope, Statement(claim.words, not claim.denied))):
                yield Finding("contradicted", f"{newer.id} is newer, and says {newer.text!r}", *about)
        if memory.confidence < 2 * settings.min_confidence:
            hidden = ", so it is not recalled" if memory.confidence < settings.min_confidence else ""
            yield Finding("low confidence", f"its confidence is {memory.confidence:.2f}{hidden}", *about)
        days = (now - memory.at).days
        if days > settings.ageing_days * (1 if memory.kind in EXPERIENCE else _FACT_STALE_AFTER):
            yield Finding("stale", f"this {memory.kind} is {days:,} days old", *about)
