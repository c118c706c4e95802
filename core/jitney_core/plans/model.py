"""A plan is plain data: the same whether Python, YAML, JSON or a model wrote it."""

from typing import Literal

from msgspec import Struct, field

from jitney_core.plans.schedule import Schedule
from jitney_core.values import Json, Schema

Confirm = bool | Literal["auto"]
"""Whether a task that was inferred from text is confirmed before it writes. With "auto", a plain request is not."""

Mode = Literal["one_shot", "incremental", "hybrid"]
"""How much of a plan a model writes at a time."""


class Skill(Struct, frozen=True, omit_defaults=True):
    """What a step asks of one skill. Levels above `want` earn no more score, and an agent below `min` is not used."""

    want: float = 1.0
    min: float = 0.0


class StepSpec(Struct, omit_defaults=True):
    """Exactly one of `skills`, `tool`, `playbook`, `sleep` and `wait_for` is set."""

    id: str
    skills: dict[str, Skill] = field(default_factory=dict)
    tool: str | None = None
    playbook: str | None = None
    input: Json = field(default_factory=dict)
    """A template that yields an object."""
    after: list[str] = field(default_factory=list)
    """Every step that this one waits for: those it names, and those that `input`, `when` and `each` use."""
    when: str | None = None
    each: Json = None
    """A template that yields a list."""
    concurrency: int | None = None
    optional: bool = False
    timeout: float | None = None
    retries: int | None = None
    requires: str | None = None
    """A rule that must hold before the step starts, or else it fails."""
    expects: str = ""
    """What it should give, in words."""
    done_when: str | None = None
    """A rule that its value, `result`, must meet."""
    sleep: Json = None
    """A template that yields seconds, a duration or a time."""
    wait_for: Json = None
    """A template that yields the name of a signal. `timeout` is how long the step waits for it."""
    returns: Schema | None = None
    """What that signal's value must fit."""

    @property
    def only_waits(self) -> bool:
        return self.sleep is not None or self.wait_for is not None


class PlanSpec(Struct, omit_defaults=True):
    steps: list[StepSpec]
    result: Json = None
    """A template of the plan's value."""
    app: str = ""
    """The app that declared or returned it, whose own tools, playbooks and agents its bare names mean."""


class Playbook(Struct, omit_defaults=True):
    name: str
    plan: PlanSpec
    parameters: Schema = field(default_factory=dict)
    description: str = ""
    examples: list[str] = field(default_factory=list)
    confirm: Confirm = "auto"
    schedule: Schedule | None = None
