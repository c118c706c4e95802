from typing import Literal

from pydantic import Field

from jitney_core.plans.model import Mode
from jitney_core.settings.section import Section


class PlannerSettings(Section):
    """The `[planner]` table."""

    model: str = "default"
    """An entry of `[models]`. Without that entry there is no model planner."""
    enabled: bool = True
    mode: Mode = "one_shot"
    max_tasks: int = Field(default=32, ge=1)
    """How many model-planned tasks one supervisor runs at once. Others wait their turn."""
    max_rounds: int = Field(default=10, ge=1)
    """How many times one task's plan may be made or extended."""
    max_replans: int = Field(default=2, ge=0)
    unsure: Literal["refuse", "ask"] = "refuse"
    """What becomes of text that fits no playbook, when there is no model planner."""
    missing_parameter: Literal["refuse", "ask"] = "refuse"
    """What becomes of a parameter that neither the text, the conversation nor the model supplies."""
    reflect_on: Literal["nothing", "planned", "failures", "everything"] = "planned"
    """Which tasks are reflected on once they end. Each choice includes those before it."""
