"""The faults that only an operator can settle. Going on would repeat work, or lose it, in silence."""

from jitney_core.bus import Lane
from jitney_core.errors import JitneyError

_REMEDY = "To go on regardless, start one supervisor with --accept-data-loss."


class Halted(JitneyError):
    """The supervisor stopped because the store and the bus disagree."""


def data_lost(partition: int, evidence: str) -> Halted:
    return Halted(
        f"The store has lost data in partition {partition}: {evidence}. Restore the store. {_REMEDY} "
        "Tasks will then run again, and a person will be asked about each of their writes."
    )


def topic_recreated(lane: Lane, evidence: str) -> Halted:
    return Halted(
        f"Topic '{lane.topic}' has been recreated or cut short: partition {lane.partition} {evidence}. Point Jitney at "
        f"the original bus, or use a new namespace. {_REMEDY} It will then read that partition from its start."
    )


def ends_early(offset: int, end: int) -> str:
    return f"was read to offset {offset}, and now ends at {end}"


def partitions_changed(stored: int, found: int) -> Halted:
    return Halted(
        f"The store's tasks are spread over {stored} partitions, and the bus now has {found}. The count decides where "
        f"each task lives, so it cannot change: recreate the topics with {stored}, or use a new namespace."
    )
