"""How the tasks that a route took compare with those that it left, or with the live runs that it shadowed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median

from msgspec import Struct, field

from jitney_core import values
from jitney_core.tasks.state import Task
from jitney_core.tasks.status import TaskState

_DIFFERENCES_LISTED = 20


class Side(Struct):
    tasks: int = 0
    succeeded: int = 0
    tokens: float = 0.0
    """The mean, as is `money`."""
    money: float = 0.0
    seconds: float = 0.0
    """The median from admission to the end."""
    working_seconds: float = 0.0
    """The median time in steps, which a low priority does not stretch."""


class Difference(Struct):
    task_id: str
    shadow_id: str
    what: str
    live: str
    shadow: str


class Comparison(Struct):
    route: str
    shadow: bool
    baseline: Side
    candidate: Side
    unfinished: int = 0
    agreeing: dict[str, int] = field(default_factory=dict)
    """Of a shadow route: how many pairs have the same `outcome`, the same `writes` and the same `result`."""
    differences: list[Difference] = field(default_factory=list)


def compare(tasks: Iterable[Task], shadows: Mapping[str, Task]) -> list[Comparison]:
    """`shadows` holds the shadow runs of those tasks, by id."""
    taken, left = defaultdict[str, list[Task]](list), defaultdict[str, list[Task]](list)
    pairs = defaultdict[str, list[tuple[Task, Task]]](list)
    for task in tasks:
        if routed := task.routed:
            if routed.choice.route:
                taken[routed.choice.route].append(task)
            for route in routed.passed:
                left[route].append(task)
            if shadow := shadows.get(routed.shadow):
                pairs[shadow.choice.route].append((task, shadow))
    comparisons = [_of_pairs(route, found) for route, found in pairs.items()]
    for route, found in taken.items():
        unfinished = sum(task.open for task in [*found, *left[route]])
        comparisons.append(Comparison(route, False, _side(left[route]), _side(found), unfinished))
    return sorted(comparisons, key=lambda comparison: comparison.route)


def _of_pairs(route: str, pairs: Sequence[tuple[Task, Task]]) -> Comparison:
    ended = [(live, shadow) for live, shadow in pairs if live.ended and shadow.ended]
    sides = _side([live for live, _ in ended]), _side([shadow for _, shadow in ended])
    agreeing = dict.fromkeys(("outcome", "writes", "result"), 0)
    comparison = Comparison(route, True, *sides, len(pairs) - len(ended), agreeing)
    for live, shadow in ended:
        ours, theirs = _traits(live), _traits(shadow)
        differing = [what for what in agreeing if ours[what] != theirs[what]]
        for what in agreeing.keys() - differing:
            agreeing[what] += 1
        if differing and len(comparison.differences) < _DIFFERENCES_LISTED:
            what = differing[0]
            comparison.differences.append(Difference(live.id, shadow.id, what, ours[what][:300], theirs[what][:300]))
    return comparison


def _traits(task: Task) -> dict[str, str]:
    assert task.ended is not None
    writes = sorted(f"{write.tool}({values.canonical(write.arguments).decode()})" for write in task.writes)
    return {
        "outcome": f"{task.ended.state} {task.ended.code}".strip(),
        "writes": ", ".join(writes) or "none",
        "result": values.canonical(task.ended.value).decode(),
    }


def _side(tasks: Sequence[Task]) -> Side:
    ended = [task for task in tasks if task.ended]
    if not ended:
        return Side()
    return Side(
        len(ended),
        sum(task.state is TaskState.SUCCEEDED for task in ended),
        fmean(task.usage.tokens for task in ended),
        fmean(task.usage.money for task in ended),
        median((task.ended_at or 0) - (task.admitted_at or 0) for task in ended),
        median(map(_working_seconds, ended)),
    )


def _working_seconds(task: Task) -> float:
    worked = [step for step in task.steps.values() if step.assigned and not step.children]
    return sum(step.ended_at - step.started_at for step in worked if step.started_at and step.ended_at)
