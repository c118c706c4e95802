"""Which of a worker's attempts run, and which wait."""

from collections import Counter
from collections.abc import Iterable

from jitney_core.plans.manifest import AgentSpec
from jitney_core.process import clock
from jitney_core.wire import AgentLoad
from jitney_workers.attempt import Attempt


class Slots:
    """Each agent has its own slots. Only one suspect step runs at a time, so that a crash has one likely cause."""

    def __init__(self, agents: Iterable[AgentSpec], ageing_seconds: float) -> None:
        self._ageing_seconds = ageing_seconds
        self._agents = {agent.name: agent for agent in agents}
        self._running: dict[str, set[Attempt]] = {name: set() for name in self._agents}
        self._suspect: Attempt | None = None
        self.queue: list[Attempt] = []
        """In order of arrival. It is short, since supervisors send a step only where they expect a free slot."""

    def take(self, attempt: Attempt) -> bool:
        """Give the attempt a slot if there is one, and otherwise queue it."""
        if not self._fits(attempt):
            self.queue.append(attempt)
            return False
        self._running[attempt.assignment.agent].add(attempt)
        if attempt.assignment.suspect:
            self._suspect = attempt
        return True

    def free(self, attempt: Attempt) -> list[Attempt]:
        """Returns the queued attempts that have a slot as a result."""
        self._running[attempt.assignment.agent].remove(attempt)
        if attempt is self._suspect:
            self._suspect = None
        promoted = []
        while best := max(filter(self._fits, self.queue), key=self._rank, default=None):
            self.queue.remove(best)
            self.take(best)
            promoted.append(best)
        return promoted

    def loads(self) -> list[AgentLoad]:
        loads = []
        for name, agent in self._agents.items():
            attempts = [*self._running[name], *(queued for queued in self.queue if queued.assignment.agent == name)]
            steps = Counter(attempt.reports.partition for attempt in attempts if not attempt.interrupted)
            lingering = len(attempts) - steps.total()
            load = AgentLoad(name=name, skills=agent.skills, capacity=agent.capacity, steps=steps, lingering=lingering)
            load.all_steps = steps.total()
            load.queued.extend(it.priority for it in attempts[len(self._running[name]) :] if not it.assignment.suspect)
            loads.append(load)
        return loads

    def _rank(self, attempt: Attempt) -> int:
        return attempt.priority + int(max(0.0, clock.monotonic() - attempt.arrived_at) / self._ageing_seconds)

    def _fits(self, attempt: Attempt) -> bool:
        agent = attempt.assignment.agent
        if attempt.assignment.suspect and self._suspect:
            return False
        return len(self._running[agent]) < self._agents[agent].capacity
