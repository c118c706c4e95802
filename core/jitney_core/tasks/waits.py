"""Why a step, or a task that has no plan yet, is not running.

Code tells waits apart by their class. Their wording is only for people, and may change. Waits are stored in events, so
a tag or a field may be added, and none may be renamed.
"""

from datetime import UTC, datetime

from msgspec import Struct


class _Wait(Struct, frozen=True, omit_defaults=True, tag_field="for"):
    pass


class ForSlot(_Wait, frozen=True, tag="slot"):
    needs: str = ""
    ahead: int | None = None
    """How many steps are before it in the queue. Only its supervisor knows."""
    lost: str = ""
    """Why it gave up the slot that it had."""

    def __str__(self) -> str:
        place = "" if self.ahead is None else f": {self.ahead:,} ahead of it"
        return self.lost or f"Waiting for a free slot with {self.needs}{place}."


class ForTurnAtWorker(_Wait, frozen=True, tag="turn_at_worker"):
    def __str__(self) -> str:
        return "Waiting at its worker for a free slot."


class ForSkill(_Wait, frozen=True, tag="skill"):
    needs: str
    where: str = ""
    """The version or the pool that a route chose."""

    def __str__(self) -> str:
        return f"Waiting for a worker with {self.needs}{self.where and f' in {self.where}'}: none is running."


class ForRetry(_Wait, frozen=True, tag="retry"):
    until: float
    attempt: int
    failure: str

    def __str__(self) -> str:
        return f"Backing off before attempt {self.attempt}. The last one failed: {self.failure}"


class ForReview(_Wait, frozen=True, tag="review"):
    questions: tuple[tuple[str, str], ...] = ()
    """The id and the text of each review."""

    def __str__(self) -> str:
        return " ".join(f"Waiting for review {id}: {text}" for id, text in self.questions) or "It waits for a review."


class ForResume(_Wait, frozen=True, tag="resume"):
    def __str__(self) -> str:
        return "The task is paused."


class ForModel(_Wait, frozen=True, tag="model"):
    def __str__(self) -> str:
        return "No model is available, so the task is kept. It goes on by itself when one is back."


class ForPlanner(_Wait, frozen=True, tag="planner"):
    def __str__(self) -> str:
        return "Waiting for its turn with the planner, which has as many tasks as it may."


class ForStart(_Wait, frozen=True, tag="start"):
    until: float

    def __str__(self) -> str:
        return f"Waiting to start at {utc(self.until)}."


class ForKey(_Wait, frozen=True, tag="key"):
    key: str
    holder: str = ""
    """Empty until the key's line has answered. In a journal, it is the task that had the key at that time."""
    conversation: bool = False

    def __str__(self) -> str:
        what = "its turn in the conversation" if self.conversation else "the key"
        return f"Waiting for {what} {self.key!r}{self.holder and f', behind task {self.holder!r}'}."


class ForDefinition(_Wait, frozen=True, tag="definition"):
    """The task names a playbook, skill or tool that no process has announced."""

    obstacle: str

    def __str__(self) -> str:
        return f"{self.obstacle} Waiting in case a process that has it starts."


class ForService(_Wait, frozen=True, tag="service"):
    role: str
    trouble: str = ""
    """Why those that are running cannot serve."""

    def __str__(self) -> str:
        if self.trouble:
            return f"Waiting for a {self.role} service. {self.trouble}"
        return f"No {self.role} service is running. Start one with: jitney serve {self.role}"


class ForLimit(_Wait, frozen=True, tag="limit"):
    limit: str
    of: str
    """The tool or the model that has it."""

    def __str__(self) -> str:
        return f"Waiting for the {self.limit} of {self.of}."


class ForSupervisor(_Wait, frozen=True, tag="supervisor"):
    silent: bool = False
    """Some supervisor is working, but none answered for this task."""

    def __str__(self) -> str:
        if self.silent:
            return "Its supervisor has not answered, so this is only what was last stored."
        return "No supervisor is running, or each is cut off. Start one with: jitney serve supervisor"


class ForOneOf(_Wait, frozen=True, tag="one_of"):
    """The step asked to wait: for a time, for named signals, for playbooks, or for whichever comes first."""

    signals: tuple[str, ...] = ()
    until: float | None = None
    playbooks: tuple[str, ...] = ()

    def __str__(self) -> str:
        until = "" if self.until is None else f" until {utc(self.until)}"
        kinds = {"playbook": self.playbooks, "signal": self.signals}
        if named := [f"{kind} {' or '.join(map(repr, names))}" for kind, names in kinds.items() if names]:
            return f"Waiting for {' or '.join(named)}{until}."
        return f"Sleeping{until}." if until else "Waiting for an answer."


Wait = (
    ForOneOf
    | ForSlot
    | ForTurnAtWorker
    | ForSkill
    | ForRetry
    | ForReview
    | ForResume
    | ForModel
    | ForPlanner
    | ForDefinition
    | ForService
    | ForLimit
    | ForSupervisor
    | ForStart
    | ForKey
)

_FORMAT_1_FOR_MODEL = "No model is available, so the task is kept. It goes on by itself when one is back."


def from_sentence(sentence: str) -> Wait:
    """For an event that has only the words, as those of format 1 do. Just one sentence there changed what was done."""
    return ForModel() if sentence == _FORMAT_1_FOR_MODEL else ForSlot(lost=sentence)


def utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
