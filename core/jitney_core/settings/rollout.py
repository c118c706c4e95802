from pydantic import Field

from jitney_core.settings.section import Section


class RolloutSettings(Section):
    """The `[rollout]` table."""

    routes: str | None = None
    """The path of a YAML or JSON file of routes. Supervisors read it again whenever it changes."""
    pool: str = Field(default="", max_length=200)
    """A worker in a pool takes only the tasks that a route sends there."""
    low_score: float = Field(default=0.5, ge=0, le=1)
    """Feedback below this opens a review, and lowers the confidence of the memories that the task used."""
