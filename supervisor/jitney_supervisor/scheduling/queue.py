"""Steps that are ready, in the order that they will run.

1. Priority, plus one level for each `ageing_seconds` that the steps of that priority have been passed over.
2. The tenant that was served longest ago.
3. The oldest task.
4. The step with the longest chain of work behind it.
"""

import bisect
import heapq
import itertools
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from jitney_core.tasks.state import Step
from jitney_supervisor.scheduling.fleet import Need, need_of


class _Entry(NamedTuple):
    admitted_at: float
    task_serial: int
    depth: int
    serial: int
    step: Step
    priority: int
    line: "Line"


@dataclass(slots=True)
class _TenantHeap:
    """One tenant's steps at one priority. The heap may hold entries that have since been removed."""

    heap: list[_Entry] = field(default_factory=list)
    size: int = 0
    in_order: bool = False
    """The heap is sorted, and holds nothing that was removed."""


@dataclass(slots=True)
class _Level:
    priority: int
    served_at: float
    tenants: OrderedDict[str, _TenantHeap] = field(default_factory=OrderedDict)
    size: int = 0


@dataclass(slots=True, eq=False)
class Line:
    """The steps that have one need, by priority."""

    need: Need
    levels: dict[int, _Level] = field(default_factory=dict)

    def count_above(self, priority: int) -> int:
        return sum(level.size for level in self.levels.values() if level.priority > priority)


class ReadyQueue:
    def __init__(self, ageing_seconds: float) -> None:
        self.lines: dict[Need, Line] = {}
        self._ageing_seconds = ageing_seconds
        self._entries: dict[Step, _Entry] = {}
        self._served: dict[str, int] = {}
        self._priorities_served: dict[int, float] = {}
        self._serials = itertools.count(1)

    def __contains__(self, step: Step) -> bool:
        return step in self._entries

    def put(self, step: Step, now: float) -> None:
        """Add a step, or move it to its task's present priority."""
        task, since = step.task, now
        if entry := self._entries.get(step):
            if entry.priority == task.priority:
                return
            if entry.priority < task.priority:  # It keeps its age, or a raise could put it behind those that it left.
                since = max(entry.line.levels[entry.priority].served_at, entry.admitted_at)
            self.discard(step)
        need = need_of(step)
        line = self.lines.get(need) or self.lines.setdefault(need, Line(need))
        level = line.levels.get(task.priority) or line.levels.setdefault(task.priority, _Level(task.priority, now))
        level.served_at = min(level.served_at, since)
        waiting = level.tenants.get(task.request.tenant) or level.tenants.setdefault(task.request.tenant, _TenantHeap())
        entry = self._entries[step] = _Entry(
            task.admitted_at or now, task.serial, -step.height, next(self._serials), step, task.priority, line
        )
        heapq.heappush(waiting.heap, entry)
        waiting.size, waiting.in_order = waiting.size + 1, False
        level.size += 1

    def discard(self, step: Step) -> None:
        if (entry := self._entries.pop(step, None)) is None:
            return
        line, tenant = entry.line, step.task.request.tenant
        level = line.levels[entry.priority]
        waiting = level.tenants[tenant]
        waiting.size, waiting.in_order = waiting.size - 1, False
        level.size -= 1
        if len(waiting.heap) > 2 * waiting.size + 64:
            self._sort(waiting)
        if not waiting.size:
            del level.tenants[tenant]
        if not level.size:
            del line.levels[entry.priority]
        if not line.levels:
            del self.lines[line.need]
        if not self._entries:
            self._served.clear()

    def order_of(self, line: Line, now: float) -> tuple[int, int, int, _Entry]:
        """Of lines that compete for the same slots, the lowest goes first."""
        level = self._next_level(line, now)
        tenant, waiting = next(iter(level.tenants.items()))
        return -self._rank(level, now), level.priority, self._served.get(tenant, 0), self._head(waiting)

    def pop(self, line: Line, now: float) -> tuple[Step, int]:
        """The line's next step, and how many levels of more urgent work ageing has taken it past."""
        level = self._next_level(line, now)
        tenant, waiting = next(iter(level.tenants.items()))
        step, gained = self._head(waiting).step, self._rank(level, now) - level.priority
        if gained:
            passed_it = [priority for priority, at in self._priorities_served.items() if at > level.served_at]
            gained = min(gained, max([*line.levels, *passed_it]) - level.priority)
        level.tenants.move_to_end(tenant)
        level.served_at = self._priorities_served[level.priority] = now
        self._served[tenant] = next(self._serials)
        self.discard(step)
        return step, gained

    def ahead_of(self, step: Step) -> int:
        """How many steps in its line would start first, if nothing aged and nothing else arrived."""
        entry, tenant = self._entries[step], step.task.request.tenant
        heaps = entry.line.levels[entry.priority].tenants
        own = bisect.bisect_left(self._sort(heaps[tenant]), entry)  # A status asks this of thousands of steps.
        ahead, turns = entry.line.count_above(entry.priority) + own, own + 1
        for other, waiting in heaps.items():
            if other == tenant:
                turns = own
            else:
                ahead += min(waiting.size, turns)
        return ahead

    def levels_gained(self, since: float, now: float) -> int:
        return int(max(0.0, now - since) / self._ageing_seconds)

    def _sort(self, waiting: _TenantHeap) -> list[_Entry]:
        if not waiting.in_order:
            waiting.heap, waiting.in_order = sorted(filter(self._is_live, waiting.heap)), True
        return waiting.heap

    def _next_level(self, line: Line, now: float) -> _Level:
        if len(line.levels) == 1:
            return next(iter(line.levels.values()))
        # Of two with the same rank, the one of lower priority has waited for its turn.
        return max(line.levels.values(), key=lambda level: (self._rank(level, now), -level.priority))

    def _rank(self, level: _Level, now: float) -> int:
        level.served_at = min(level.served_at, now)  # Or ageing would stop for as long as a clock was set back.
        return level.priority + self.levels_gained(level.served_at, now)

    def _head(self, waiting: _TenantHeap) -> _Entry:
        while not self._is_live(waiting.heap[0]):
            heapq.heappop(waiting.heap)
        return waiting.heap[0]

    def _is_live(self, entry: _Entry) -> bool:
        return self._entries.get(entry.step) is entry
