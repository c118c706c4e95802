"""Which memories are turns of one dialogue. A turn often makes sense only beside those around it."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta

from jitney_memory.long_term.records import Record

REACH = 2
_PAUSE = timedelta(hours=1)


class Dialogues:
    """Turns were written one after another to a scope, each with its time, by sources that take turns."""

    def __init__(self, records: Mapping[int, Record]) -> None:
        self._records = records
        self._threads: defaultdict[tuple[str, str], list[int]] = defaultdict(list)

    def add(self, record: Record) -> None:
        if _may_be_turn(record):
            insort(self._threads[record.tenant, record.scope], record.row)

    def remove(self, record: Record) -> None:
        if _may_be_turn(record):
            thread = self._threads[record.tenant, record.scope]
            del thread[bisect_left(thread, record.row)]
            if not thread:
                del self._threads[record.tenant, record.scope]

    def around(self, record: Record) -> list[Record]:
        """A turn and its neighbours, in order, or nothing if the memory is not a turn."""
        if not _may_be_turn(record):
            return []
        thread = self._threads[record.tenant, record.scope]
        place = bisect_left(thread, record.row)
        nearby = (self._records[row] for row in thread[max(0, place - REACH) : place + REACH + 1])
        turns = [turn for turn in nearby if abs(turn.at - record.at) <= _PAUSE]
        return turns if 1 < len({turn.source for turn in turns}) < len(turns) else []


def _may_be_turn(record: Record) -> bool:
    return record.dated and bool(record.source) and record.kind == "fact"
