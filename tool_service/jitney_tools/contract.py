"""A tool's contract: all that the service and a prompt know of a tool, whatever its source."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn, get_args

from jitney_core import limits
from jitney_core.errors import DefinitionError, nearest
from jitney_core.manifest import Effect, ToolSpec
from jitney_core.rules import Rule
from jitney_core.values import Schema


@dataclass(frozen=True, kw_only=True)
class Contract:
    """One that cannot work raises `DefinitionError` when it is made."""

    name: str
    description: str = ""
    input: Schema = field(default_factory=dict)
    output: Schema = field(default_factory=dict)
    effect: Effect = "write"
    timeout_seconds: float | None = None
    """For each try. Unset: the `tools.timeout_seconds` setting."""
    retries: int = 2
    """Further tries after a transient error."""
    needs_approval: Rule | bool = False
    """Over the arguments."""
    review: Rule | bool = False
    """Over the arguments and `result`."""
    once: str | None = None
    """The argument for each value of which a tenant gets one write."""

    def __post_init__(self) -> None:
        name = self.name
        if (
            not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.NAME_CHARACTERS)
            or " " in name
        ):
            self._refuse(f"a name is 1 to {limits.NAME_CHARACTERS} characters with no spaces")
        if self.effect not in get_args(Effect):
            self._refuse(f"effect is {self.effect!r}. Choose one of {', '.join(get_args(Effect))}")
        if self.timeout_seconds is not None and not 0 < self.timeout_seconds < math.inf:
            self._refuse(f"timeout is {self.timeout_seconds!r}. Give a finite number of seconds above 0")
        if type(self.retries) is not int or self.retries < 0:
            self._refuse(f"retries is {self.retries!r}. Give a whole number, 0 or more")
        if isinstance(self.needs_approval, Rule):
            self._check_names("needs_approval", self.needs_approval.names)
        if isinstance(self.review, Rule):
            self._check_names("review", self.review.names, also=["result"])
        if self.once is not None:
            if not isinstance(self.once, str):
                self._refuse(f"once is {self.once!r}. Give the name of one argument")
            if self.effect != "write":
                self._refuse(f"once= limits writes, and its effect is {self.effect!r}. Remove one of the two")
            self._check_names("once", [self.once])

    @property
    def spec(self) -> ToolSpec:
        """The part that other roles need."""
        return ToolSpec(self.name, self.effect, self.description, self.input, self.output)

    def _check_names(self, option: str, names: Collection[str], also: Collection[str] = ()) -> None:
        if self.input.get("additionalProperties") is not False:
            return  # It takes any argument.
        known = [*self.input.get("properties", ()), *also]
        if unknown := min(set(names).difference(known), default=None):
            raise DefinitionError(
                f"Tool {self.name!r}: {option} names {unknown!r}, which is not an argument. {nearest(unknown, known)}"
            )

    def _refuse(self, reason: str) -> NoReturn:
        raise DefinitionError(f"Tool {self.name!r}: {reason}.")
