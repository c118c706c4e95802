from pydantic import Field

from jitney_core.settings.section import Section


class RoutingSettings(Section):
    """The `[routing]` table."""

    min_confidence: float = Field(default=0.25, ge=0, le=1)
    """Below this, free text fits no playbook."""
