from pydantic import Field

from jitney_core.settings.section import Section


class ToolSettings(Section):
    """The `[tools]` table."""

    timeout_seconds: float = Field(60, gt=0)
    """For a tool that sets no timeout of its own."""
