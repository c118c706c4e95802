from typing import Any, Literal

from pydantic import Field, field_validator

from jitney_core.settings.section import Section


class BudgetSettings(Section):
    """The agent calls no model once its task, all steps together, has spent this."""

    tokens: int | None = Field(default=None, ge=1)
    money: float | None = Field(default=None, gt=0)


class GuardSettings(Section):
    enabled: bool = True
    """Off, it also stops watching for loops and progress. Limits, schemas and the list of tools always hold."""
    max_input_characters: int = Field(default=50_000, ge=1)
    refuse_input: list[str] = Field(default_factory=list)
    """CEL rules over `text` and `input`."""
    refuse_output: list[str] = Field(default_factory=list)
    """CEL rules over those and `answer`."""
    safe_reply: Any = None
    citations: bool = False


class AgentSettings(Section):
    """One `[agents.NAME]` table, or the arguments of `app.model_agent`."""

    instructions: str = Field(pattern=r"\S")
    skills: Any = None
    capacity: int = 8
    model: str = "default"
    tools: list[str] = Field(default_factory=list)
    """Names, in which `*` stands for anything."""
    output: dict[str, Any] | None = None
    """A JSON Schema. Unset: text."""
    verify: str | None = None
    """A CEL rule over `text`, `input` and `answer`."""
    max_rounds: int = Field(default=20, ge=1, le=1_000)
    max_seconds: float = Field(default=1_800, gt=0)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    on_limit: Literal["fail", "ask"] = "fail"
    recall: int = Field(default=5, ge=0, le=100)
    """How many memories it is shown."""
    scope: str = ""
    """Of those memories. `*` is every shared scope. Both it and "" include the task's user's own."""
    guards: GuardSettings = Field(default_factory=GuardSettings)

    @field_validator("guards", mode="before")
    @classmethod
    def _switch(cls, guards: object) -> object:
        return {"enabled": guards} if isinstance(guards, bool) else guards
