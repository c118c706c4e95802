"""What a supervisor knows of an open task that is out of memory: one that only waits, or is yet to be loaded."""

import hashlib
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from jitney_core.plans.model import Playbook
from jitney_core.plans.names import Names
from jitney_core.tasks.state import Phase, Task
from jitney_core.tasks.waits import ForKey, ForOneOf, ForStart
from jitney_core.wire import Selector


class Traits(Struct, array_like=True, gc=False):
    """All that a bulk signal can select a task by."""

    partition: int
    offset: int
    """Where on `tasks` it was published."""
    tenant: str
    playbook: str
    app: str | None
    """That of its plan, or until it has one, of the playbook that it names. None if that is not known."""
    labels: bytes
    """A digest of each, since the labels themselves can take kilobytes."""

    @classmethod
    def of(cls, task: Task, playbooks: Names[Playbook]) -> "Traits":
        """A task may wait for days before it is planned, and either name of its playbook must reach it meanwhile."""
        app, playbook = task.planned.plan.app if task.planned else None, task.playbook
        if not task.planned and len(meanings := playbooks.meanings(task.request.playbook)) == 1:
            app, playbook = meanings[0]
        return cls(*task.origin, task.request.tenant, playbook, app, b"".join(_digests(task.request.labels)))

    def match(self, selector: Selector) -> bool:
        return (
            self.offset < selector.before.get(self.partition, 0)
            and (not selector.HasField("tenant") or selector.tenant == self.tenant)
            and (not selector.playbook or self._runs(selector.playbook))
            and all(digest in self.labels for digest in _digests(selector.labels))
        )

    def _runs(self, playbook: str) -> bool:
        """The task has its playbook's full name only if another app had the bare one when it was planned."""
        if self.app:
            return playbook in (self.playbook, f"{self.app}.{self.playbook}")
        planned = self.app is not None
        return playbook == self.playbook or bool(planned and self.playbook and playbook.endswith(f".{self.playbook}"))


class Rank(Struct, array_like=True, gc=False):
    """Where a task that has no running step stands in the queue."""

    priority: int | None
    """None while it is paused."""
    admitted_at: float
    needs: bytes
    """What its next steps need of a worker, as the supervisor packs it."""


class Dormancy(Struct, array_like=True, gc=False):
    """It is stored, so a field may only be added at the end, with a default."""

    due_at: float | None
    """Its earliest timer. None if only a message can move it on."""
    traits: Traits
    lost_at: float
    """The latest loss of data in its partition that it has been told of."""
    rank: Rank | None = None
    """Set if the task belongs in memory. A new owner then loads it in the background, whether or not it is due."""


decode_dormancy = msgspec.json.Decoder(Dormancy).decode


def only_waits(task: Task) -> bool:
    """For its start or key, a time or a signal. Other waits end by changes that are not addressed to the task."""
    if not task.open or task.running or task.reviews or task.request.beside:
        return False
    if isinstance(task.wait, ForKey) and not task.wait.holder:
        return False  # The key's line is about to answer.
    if task.turn and task.turn.awaits_verdict:
        return False
    if isinstance(task.wait, ForStart | ForKey):
        return True
    if not task.waiting:
        return False
    if any(it.phase is Phase.EXPANDED and not (it.children and it.children.unfinished) for it in task.steps.values()):
        return False  # Its result has yet to be put together.
    unblocked = (step for step in task.steps.values() if step.phase is Phase.PENDING and not step.blockers)
    return all(isinstance(step.wait, ForOneOf) and step.id in task.waiting for step in unblocked)


def _digests(labels: Mapping[str, str]) -> list[bytes]:
    return [hashlib.blake2b(f"{key}\0{value}".encode(), digest_size=8).digest() for key, value in labels.items()]
