"""The tables that operators care for: `[audit]`, `[telemetry]` and `[degradation]`."""

from pydantic import Field, SecretStr

from jitney_core.settings.section import Section


class AuditSettings(Section):
    key: SecretStr | None = Field(default=None, min_length=16)
    """Keys the hash chain. Supervisors and `jitney audit` need it, and no other role does."""
    old_keys: list[SecretStr] = Field(default_factory=list)
    """Keys that `verify` also accepts. An empty one accepts what was sealed before there was a key."""
    secret_fields: list[str] = Field(default_factory=list)
    """Names whose values are secret wherever they stand, in any case of letters."""

    @property
    def sealing_key(self) -> bytes:
        return self.key.get_secret_value().encode() if self.key else b""

    @property
    def accepted_keys(self) -> list[bytes]:
        return [self.sealing_key, *(key.get_secret_value().encode() for key in self.old_keys)]


class TelemetrySettings(Section):
    port: int | None = Field(default=None, ge=1, le=65_535)
    """Serves /livez, /readyz and /metrics. Unset: nothing listens, and nothing is counted."""
    host: str = "127.0.0.1"
    otlp_url: str | None = Field(default=None, pattern=r"^https?://[^/]")
    """An OTLP/HTTP receiver, such as `http://localhost:4318`. Unset: no spans are made."""
    otlp_headers: dict[str, SecretStr] = Field(default_factory=dict)
    sample: float = Field(default=1, ge=0, le=1)
    """The share of tasks to trace, of those that come without a trace of their own."""


class DegradationSettings(Section):
    automatic: bool = True
    cpu: float = Field(default=0.8, gt=0)
    """The share of one core at which a supervisor's process counts as loaded."""
    queue: int = Field(default=1_000, ge=1)
    """The fewest waiting steps that count as load, if their number is growing."""
    load_seconds: float = Field(default=300, gt=0)
    """How long load must last before level 1."""
    outage_seconds: float = Field(default=30, ge=0)
    """How long a component, or every model, must keep failing before level 2 or 3."""
    calm_seconds: float = Field(default=60, gt=0)
    """How long its cause must be gone before a level is left."""
