"""A tool's contract: all that the service and a prompt know of a tool, whatever its source."""

import dataclasses
import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, get_args

import msgspec

from jitney_core import limits
from jitney_core.errors import nearest
from jitney_core.plans.manifest import Effect, ToolExample, ToolSpec
from jitney_core.plans.parsing import Malformed
from jitney_core.services.tools import EVERY_ARGUMENT
from jitney_core.values import Schema
from jitney_core.values.rules import Rule

_ALWAYS_KNOWN = ("caller", "tenant", "arguments")


class Rate(NamedTuple):
    calls: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Contract:
    """`ToolOptions` explains the fields. If they do not fit together, making one raises `DefinitionError`."""

    name: str
    description: str = ""
    not_for: str = ""
    input: Schema = field(default_factory=dict)
    output: Schema = field(default_factory=dict)
    examples: list[ToolExample] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    effect: Effect = "write"
    owner: str = ""
    essential: bool = True
    usual_seconds: float | None = None

    rules: list[tuple[Rule, str]] = field(default_factory=list)
    allow: Rule | None = None
    needs_approval: Rule | bool = False
    corroborate: dict[str, int] = field(default_factory=dict)
    review: Rule | bool = False
    escalate: bool = False
    queue: str = "default"
    once: str | None = None
    undo: str | None = None

    timeout_seconds: float | None = None
    retries: int = 2
    breaker: int = 5
    rate: Rate | None = None
    concurrency: int | None = None
    fallback: str | None = None
    stale_seconds: float = 0
    """0: no result is kept, and none stands in."""

    keys: tuple[str, ...] = field(default=(), compare=False)
    """From `Keys.of`, once a service has the tool. They are no part of what it promises."""

    def __post_init__(self) -> None:
        name = self.name
        if (
            not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.NAME_CHARACTERS)
            or " " in name
        ):
            raise self._fault("name", f"a name is 1 to {limits.NAME_CHARACTERS} characters with no spaces.")
        for rule, _ in self.rules:
            self._check_rule("rules", rule)
        self._check_rule("allow", self.allow)
        self._check_rule("needs_approval", self.needs_approval)
        self._check_rule("review", self.review, also=["result"])
        if self.once is not None:
            if self.effect != "write":
                raise self._fault("once", f"once= limits writes, and its effect is {self.effect!r}. Remove one.")
            self._check_names("once", [self.once])
        if self.corroborate and self.effect == "read":
            raise self._fault("corroborate", "corroborate= holds writes, and it only reads. Remove one.")
        self._check_names("corroborate", self.corroborate.keys() - {EVERY_ARGUMENT})
        if self.stale_seconds and self.effect != "read":
            raise self._fault("stale", f"only a read's old result can stand in, and its effect is {self.effect!r}.")
        if self.undo and self.effect == "read":
            raise self._fault("undo", "a read changes nothing, so it has no undo. Remove undo=, or change its effect.")
        if self.undo == name:
            raise self._fault("undo", "it cannot be its own undo.")
        if self.fallback == name:
            raise self._fault("fallback", "it cannot be its own fallback.")

    @property
    def key(self) -> str:
        """What the store knows the tool by. Another app's tool may have the same name, but never the same key."""
        return self.keys[0] if self.keys else self.name

    @property
    def parameters(self) -> dict[str, Schema]:
        parameters: dict[str, Schema] = self.input.get("properties", {})
        return parameters

    @cached_property
    def spec(self) -> ToolSpec:
        """The part that other roles need."""
        whole = [getattr(self, part.name) for part in dataclasses.fields(self) if part.compare]
        encoded = msgspec.json.encode(whole, enc_hook=lambda rule: rule.source, order="sorted")
        return ToolSpec(
            self.name,
            self.effect,
            self.description,
            self.input,
            self.output,
            not_for=self.not_for,
            examples=self.examples,
            errors=self.errors,
            usual_seconds=self.usual_seconds,
            timeout_seconds=self.timeout_seconds,
            fallback=self.fallback or "",
            owner=self.owner,
            essential=self.essential,
            allow=self.allow.source if self.allow else "",
            stale_seconds=self.stale_seconds,
            digest=hashlib.blake2b(encoded, digest_size=8).hexdigest(),
        )

    def objection_to(self, fallback: "Contract") -> str:
        """Why another tool cannot stand in for this one, if it cannot. It runs under this one's gate and ledger."""
        effects = get_args(Effect)
        if effects.index(fallback.effect) > effects.index(self.effect):
            return f"its effect is {fallback.effect!r}, which is more than {self.effect!r}"
        if fallback.effect != "read" and fallback.undo != self.undo:
            return f"its undo is not that of {self.name!r}, and the ledger does not keep which of the two wrote"
        if any(self.corroborate.get(name, 0) < needed for name, needed in fallback.corroborate.items()):
            return f"it asks for corroboration that {self.name!r} does not"
        if fallback.once not in (None, self.once):
            return f"it runs once for each {fallback.once}, and {self.name!r} does not"
        return ""

    def _check_rule(self, option: str, rule: Rule | bool | None, also: Collection[str] = ()) -> None:
        if not isinstance(rule, Rule):
            return
        for name in _ALWAYS_KNOWN:
            if (name,) in rule.paths and name in self.input.get("properties", ()):
                other = ", or caller.tenant for the task's own" if name == "tenant" else ""
                raise self._fault(option, f"in {option}, {name!r} is ambiguous. Write arguments.{name}{other}.")
        self._check_names(option, rule.names, [*_ALWAYS_KNOWN, *also])

    def _check_names(self, option: str, names: Collection[str], also: Collection[str] = ()) -> None:
        declared = self.input.get("properties")
        if self.input.get("additionalProperties", not declared) is not False:
            return  # It takes any argument.
        known = [*(declared or ()), *also]
        if unknown := min(set(names).difference(known), default=None):
            raise self._fault(
                option, f"{option} names {unknown!r}, which is not an argument. {nearest(unknown, known)}"
            )

    def _fault(self, option: str, reason: str) -> Malformed:
        return Malformed(f"Tool {self.name!r}: {reason}", (option,))
