"""What a tool is told about the call that it serves."""

from dataclasses import dataclass


@dataclass(slots=True)
class ToolContext:
    """A tool receives this in the parameter that has this type. It is no part of the tool's schema."""

    id: str
    """Unique across tasks, and the same on every attempt. Pass it downstream as an idempotency key."""
    tenant: str = ""
    user: str = ""
    cancelled: bool = False
    """Turns true when the call is cancelled or times out. A long sync tool should look, as nothing can stop it."""
    traceparent: str = ""
    """The W3C trace context, to pass downstream."""
