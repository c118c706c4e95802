"""The workers that a supervisor has heard of, and the slots that its steps hold on them."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from jitney_core.crew.call_waits import waits_in
from jitney_core.plans.manifest import Catalogue
from jitney_core.plans.model import Skill
from jitney_core.plans.names import AmbiguousName
from jitney_core.tasks.calls import TOOL_SKILL, attempt_digest
from jitney_core.tasks.events import StepAssigned
from jitney_core.tasks.requests import Choice
from jitney_core.tasks.state import Step
from jitney_core.tasks.waits import Wait
from jitney_core.wire import Address, Presence
from jitney_supervisor.scheduling.routes import Routes, in_pool
from jitney_supervisor.scheduling.scoring import TrackRecord, UsualTime, skill_fit

_TOOL_SKILLS = ((TOOL_SKILL, Skill()),)


class Need(NamedTuple):
    skills: tuple[tuple[str, Skill], ...]
    suspect: bool
    choice: Choice | None = None
    """Set if a route chose a version or a pool for the task."""
    home: str = ""
    """The app whose plan has the step, and whose agent a bare name therefore means."""
    tool: str = ""


def need_of(step: Step) -> Need:
    choice = step.task.choice
    placed = choice if choice.version or choice.pool else None
    if not step.spec.skills:
        return Need(_TOOL_SKILLS, step.suspect, placed, tool=step.spec.tool or "")
    return Need(tuple(step.spec.skills.items()), step.suspect, placed, home_of(step))


def home_of(step: Step) -> str:
    return step.scope.plan.app if step.scope.plan else ""


_TAKEOVER_GRACE_SECONDS = 3.0


@dataclass(slots=True, eq=False)
class LiveWorker:
    address: Address
    lease_until: float
    app: str = ""
    version: str = ""
    pool: str = ""
    ready: bool = False
    gone: bool = False
    """The worker announced that it was stopping, so it did not crash."""
    cut_off: bool = False
    agents: dict[str, "LiveAgent"] = field(default_factory=dict)
    slots: dict[Step, "Slot"] = field(default_factory=dict)
    suspects: int = 0


@dataclass(slots=True, eq=False)
class LiveAgent:
    """One agent on one worker."""

    worker: LiveWorker
    name: str
    skills: dict[str, float] = field(default_factory=dict)
    capacity: int = 0
    ours: int = 0
    """Slots that this supervisor's steps hold."""
    others: int = 0
    """Slots that other supervisors' steps, and stopped code, held at the last heartbeat."""
    room: int = 0
    """The most slots that this supervisor may hold: its share, or all that others left idle."""
    queued: list[int] = field(default_factory=list)
    """The priorities of the steps, any supervisor's, that waited at the worker at the last heartbeat."""
    by_tool: Counter[str] = field(default_factory=Counter)
    """How many of `ours` each tool's steps hold."""
    used_at: int = 0
    tracks: dict[tuple[str, ...], TrackRecord] = field(default_factory=dict)

    def has_room_for(self, need: Need) -> bool:
        """A tool may hold a third as many slots as are still free. So tools that hang leave some to the others."""
        free = self.room - self.ours
        return free > 3 * self.by_tool[need.tool] if need.tool else free > 0


@dataclass(slots=True, eq=False)
class Slot:
    step: Step
    agent: LiveAgent
    assigned: StepAssigned
    since: float
    suspect: bool
    priority: int
    """The priority that the worker was last told."""
    base: int
    """Its priority when it was assigned."""
    gained: int = 0
    """The levels of priority that ageing added. The step keeps them, or it would yield as soon as it started."""
    held_at: float = 0.0
    """As `since`, by the monotonic clock."""
    missed_beats: int = 0
    recalled: bool = False
    yielding: bool = False
    wait: Wait | None = None
    """What the gate told the step to wait for. It is journaled once the worker has handed the step back."""

    @property
    def rank(self) -> int:
        """It yields only to steps of a higher priority than this."""
        priority = self.step.task.priority
        return priority if priority < self.base else max(priority, self.base + self.gained)

    @property
    def digest(self) -> int:
        return attempt_digest(self.step.task.id, self.step.id, self.assigned.attempt)


@dataclass(slots=True)
class Candidate:
    agent: LiveAgent
    fit: float
    track: TrackRecord


@dataclass
class _CallWaits:
    """What the calls in one process wait for, until its lease ends."""

    presence: Presence
    until: float

    @cached_property
    def by_attempt(self) -> dict[int, Wait]:
        """Decoded only when it is asked for, since most are other supervisors' attempts."""
        return waits_in(self.presence)


class Fleet:
    def __init__(self, partitions: int, lease_seconds: float) -> None:
        self.workers: dict[str, LiveWorker] = {}
        self.slots: dict[Step, Slot] = {}
        self.monotonic = 0.0
        """The present, by the clock that leases are measured on."""
        self._call_waits: OrderedDict[str, _CallWaits] = OrderedDict()
        """By process, the one that was heard from longest ago first."""
        self._partitions = partitions
        self._lease_seconds = lease_seconds
        self._usual_times: defaultdict[tuple[str, ...], UsualTime] = defaultdict(UsualTime)
        self._candidates: dict[Need, list[Candidate]] = {}
        self._uses = 0
        self.routes = Routes()
        self._catalogue = Catalogue([])

    def hear(self, presence: Presence, owned: Collection[int], now: float) -> LiveWorker:
        worker = self._worker(presence.address.id, presence.address.partition)
        worker.cut_off = presence.condition == Presence.CUT_OFF
        if not worker.cut_off:
            worker.lease_until = self.monotonic + presence.lease_seconds
        worker.app, worker.version, worker.pool = presence.app, presence.version, presence.pool
        worker.gone = presence.condition == Presence.GONE
        if worker.ready != (presence.condition == Presence.READY):
            worker.ready = not worker.ready
            self._candidates.clear()
        for load in presence.agents:
            agent = self._agent(worker, load.name)
            if not agent.capacity:
                agent.skills, agent.capacity = dict(load.skills), load.capacity
                self._candidates.clear()
            foreign = load.all_steps and load.all_steps - sum(load.steps.get(partition, 0) for partition in owned)
            usable = load.capacity - load.lingering
            share = max(1, usable * len(owned) // self._partitions) if usable > 0 else 0
            agent.others, agent.room = foreign + load.lingering, max(share, usable - foreign)
            agent.queued = list(load.queued)
            for track in agent.tracks.values():
                track.refresh(now)
        return worker

    def hear_waits(self, presence: Presence) -> None:
        """From the heartbeat of any role."""
        heard = self._call_waits
        heard.pop(presence.address.id, None)
        while heard and next(iter(heard.values())).until <= self.monotonic:
            heard.popitem(last=False)
        if presence.waits:
            heard[presence.address.id] = _CallWaits(presence, self.monotonic + presence.lease_seconds)

    def wait_in_call(self, step: Step) -> Wait | None:
        """What a call of a running step waits for."""
        if self._call_waits and (slot := self.slots.get(step)):
            digest, live = slot.digest, (it for it in self._call_waits.values() if it.until > self.monotonic)
            return next((it.by_attempt[digest] for it in live if digest in it.by_attempt), None)
        return None

    def follow(self, routes: Routes) -> None:
        self.routes = routes
        self._candidates.clear()

    def learn(self, catalogue: Catalogue) -> None:
        if catalogue is not self._catalogue:
            self._catalogue = catalogue
            self._candidates.clear()

    def forget(self, worker: LiveWorker) -> None:
        del self.workers[worker.address.id]
        self._candidates.clear()

    def candidates(self, need: Need) -> list[Candidate]:
        """Every agent that qualifies and is taking work, busy or not."""
        if need not in self._candidates:
            if len(self._candidates) > 10_000:  # Plans may ask for any levels, so needs are not a closed set.
                self._candidates.clear()
            app, skills = None, dict(need.skills)
            with suppress(AmbiguousName):  # The step fails with the reason when its turn comes.
                app, skills = self._catalogue.place(skills, need.home)
            qualified = [
                Candidate(agent, fit, self.track(agent, need))
                for worker in self.workers.values()
                if worker.ready and app in (None, worker.app)
                for agent in worker.agents.values()
                if (fit := skill_fit(tuple(skills.items()), agent.skills)) is not None
            ]
            choice = need.choice or Choice()
            pooled = {it.agent.worker for it in qualified if in_pool(choice, it.agent.worker.app, it.agent.worker.pool)}
            eligible = set(self.routes.eligible(choice, pooled))
            self._candidates[need] = [it for it in qualified if it.agent.worker in eligible]
        return self._candidates[need]

    def free(self, need: Need) -> list[Candidate]:
        free = [candidate for candidate in self.candidates(need) if candidate.agent.has_room_for(need)]
        return [candidate for candidate in free if not candidate.agent.worker.suspects] if need.suspect else free

    def track(self, agent: LiveAgent, need: Need) -> TrackRecord:
        skills = tuple(name for name, _ in need.skills)
        return agent.tracks.get(skills) or agent.tracks.setdefault(skills, TrackRecord(self._usual_times[skills]))

    def hold(self, step: Step, now: float) -> Slot:
        """Take the slot of a step's latest attempt. After a takeover, its worker may not have been heard from yet."""
        assigned = step.assigned
        assert assigned is not None
        worker = self._worker(assigned.winner.worker, assigned.inbox)
        agent = self._agent(worker, assigned.winner.agent)
        priority = step.task.priority
        slot = self.slots[step] = worker.slots[step] = Slot(
            step, agent, assigned, now, step.suspect, priority, priority, held_at=self.monotonic
        )
        self._uses += 1
        agent.ours, agent.used_at = agent.ours + 1, self._uses
        worker.suspects += slot.suspect
        if step.spec.tool:
            agent.by_tool[step.spec.tool] += 1
        return slot

    def release(self, step: Step) -> Slot | None:
        if slot := self.slots.pop(step, None):
            worker = slot.agent.worker
            del worker.slots[step]
            slot.agent.ours -= 1
            if step.spec.tool:
                slot.agent.by_tool[step.spec.tool] -= 1
            worker.suspects -= slot.suspect
        return slot

    def observe(self, step: Step, succeeded: bool, now: float) -> None:
        if slot := self.slots.get(step):
            self.track(slot.agent, need_of(step)).observe(succeeded, max(0.0, now - (step.started_at or now)), now)

    def _worker(self, id: str, inbox: int) -> LiveWorker:
        if id not in self.workers:
            lease_until = self.monotonic + self._lease_seconds + _TAKEOVER_GRACE_SECONDS
            self.workers[id] = LiveWorker(Address(id=id, partition=inbox), lease_until)
        return self.workers[id]

    def _agent(self, worker: LiveWorker, name: str) -> LiveAgent:
        return worker.agents.get(name) or worker.agents.setdefault(name, LiveAgent(worker, name))
