"""Counts what the core holds. It changes nothing."""

from collections import Counter

from jitney_supervisor.decisions.interface import (
    Census,
)
from jitney_supervisor.decisions.state import State


def take_census(state: State) -> Census:
    queued, servable = Counter[str](), 0
    for need, line in state.queue.lines.items():
        size = sum(level.size for level in line.levels.values())
        queued.update({skill: size for skill, _ in need.skills})
        servable += size if state.fleet.candidates(need) else 0
    workers, unplanned = state.fleet.workers.values(), state.planning.unplanned
    return Census(
        open_tasks=state.tasks.open_by_tenant.total(),
        dormant_tasks=len(state.dormant) - len(state.dormant.unloaded),
        unplanned_tasks=len(unplanned),
        unrouted_tasks=sum(not (route or it.wait or it.consultations) for it, route in unplanned.items()),
        open_reviews=sum(len(task.reviews) for task in state.tasks.with_reviews),
        queued=queued,
        servable=servable,
        running=Counter(skill for step in state.fleet.slots for skill in step.spec.skills),
        taken_slots=sum(agent.ours for worker in workers for agent in worker.agents.values()),
        levels=state.degraded,
        partitions=len(state.partitions.owned),
        skipped_runs={name: it.status.skipped for name, it in state.timetable.by_name.items() if not it.removed},
    )
