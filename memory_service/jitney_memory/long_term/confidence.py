"""How far a memory is trusted, and how experience moves that."""

from collections.abc import Mapping

from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import EXPERIENCE

_GAIN = 0.1
_LOSS = 0.15


def moved(confidence: float, helped: bool, share: float = 1) -> float:
    """Rounded, so that a memory that always helps settles, and stops costing a write."""
    step = _GAIN * (1 - confidence) if helped else -_LOSS * confidence
    return round(confidence + share * step, 3)


async def learn_from_task(edit: Edit, tenant: str, ranks: Mapping[str, int], succeeded: bool) -> None:
    """`ranks` holds the best place, from 1, at which the task recalled each memory. Lower hits mattered less.

    A failure counts only against advice, that is, plans and lessons. It does not show that a fact is untrue.
    """
    for record in await edit.records(list(ranks)):
        if record and record.tenant == tenant and (succeeded or record.kind in EXPERIENCE):
            confidence = moved(record.confidence, succeeded, share=1 / ranks[record.id])
            if confidence != record.confidence:
                record.confidence = confidence
                edit.put(record)
