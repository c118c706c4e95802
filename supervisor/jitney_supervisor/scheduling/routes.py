"""Routes: rules that send some tasks to another playbook, planning mode, app version or pool of workers."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from jitney_core.errors import InputError
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.requests import Choice, Request
from jitney_core.values.rules import Rule

SplitKey = Literal["task", "tenant", "user", "conversation"]

VARIABLES = ("labels", "parameters", "playbook", "tenant", "user", "text")


class Versioned(Protocol):
    @property
    def app(self) -> str: ...
    @property
    def version(self) -> str: ...


V = TypeVar("V", bound=Versioned)


@dataclass(frozen=True, slots=True)
class RouteRule:
    choice: Choice
    when: Rule | None = None
    percent: float = 100.0
    by: SplitKey = "task"
    shadow: bool = False

    def holds(self, request: Request, playbook: str) -> bool:
        if (self.choice.playbook or self.choice.mode) and (request.plan is not None or request.skills is not None):
            return False  # Its sender wrote the steps.
        if self.choice.mode and not request.text.strip():
            return False
        facts = request.labels, request.parameters, playbook, request.tenant, request.user, request.text
        try:
            return self.when is None or self.when.holds(dict(zip(VARIABLES, facts, strict=True)))
        except InputError:
            return False  # Most often a label that this task lacks.

    def position(self, task_id: str, request: Request) -> float:
        """From 0 to 100, and the same on every supervisor. So raising `percent` only ever adds to those inside."""
        key = (task_id if self.by == "task" else getattr(request, self.by)) or task_id
        digest = hashlib.blake2b(f"{self.choice.route}\0{key}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) * 100 / 2**48


class Routes:
    def __init__(self, rules: Sequence[RouteRule] = ()) -> None:
        self.rules = rules
        self.read_playbook = any(rule.when and "playbook" in rule.when.names for rule in rules)
        versioned = [rule for rule in rules if rule.choice.version]
        self._canaries = {(it.choice.app, it.choice.version) for it in versioned if it.when or it.percent < 100}
        self._shadows = {(it.choice.app, it.choice.version) for it in versioned if it.shadow}
        self.name_versions = bool(versioned)

    def eligible(self, choice: Choice, options: Iterable[V]) -> list[V]:
        """Of workers or manifests, those that may serve a task.

        A version that gets only some tasks serves the others only if nothing else can, and a shadow's never does.
        """
        usual, last_resort = list[V](), list[V]()
        for option in options:
            if choice.version and option.app == choice.app:
                if option.version == choice.version:
                    usual.append(option)
            elif (version := (option.app, option.version)) not in self._shadows:
                (last_resort if version in self._canaries else usual).append(option)
        return usual or last_resort


def in_pool(choice: Choice, app: str, pool: str) -> bool:
    return pool == choice.pool or app == BUILT_IN_APP


def in_words(choice: Choice) -> str:
    parts = (
        choice.playbook and f"playbook {choice.playbook}",
        choice.mode and f"the planner in {choice.mode} mode",
        choice.version and f"version {choice.version} of {choice.app}",
        choice.pool and f"pool {choice.pool}",
    )
    return " and ".join(filter(None, parts)) or "no change"
