"""The tables that operators care for: `[kafka]`, `[web]`, `[audit]`, `[telemetry]` and `[degradation]`."""

import ipaddress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from jitney_core.settings.section import Section

Role = Literal["view", "submit", "operate"]
"""Each may do all that those before it may."""

_NAME = r"^[^\x00-\x1f\x7f-\x9f]{1,64}$"
_SHORTEST_SECRET = 16


class TokenSettings(Section):
    """A `[web.tokens.NAME]` table."""

    secret: SecretStr
    role: Role
    tenant: str | None = Field(default=None, pattern=_NAME)

    @field_validator("secret")
    @classmethod
    def _fit_for_a_header(cls, secret: SecretStr) -> SecretStr:
        text = secret.get_secret_value()
        if len(text) < _SHORTEST_SECRET or not all("!" <= character <= "~" for character in text):
            raise ValueError(f"give {_SHORTEST_SECRET} or more ASCII characters with no space: openssl rand -hex 24")
        return secret


class WebSettings(Section):
    """The `[web]` table."""

    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=5486, ge=0, le=65_535)
    hosts: list[str] = Field(default_factory=list)
    """The names by which it is reached, besides `localhost` and IP addresses."""
    max_body_bytes: int = Field(default=4 * 1024 * 1024, ge=1_024)
    requests_per_second: float = Field(default=200, gt=0)
    tokens: dict[Annotated[str, Field(pattern=_NAME)], TokenSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> Self:
        if not self.tokens and not _is_loopback(self.host):
            raise ValueError(f"on {self.host!r} other machines could steer the crew; add a [web.tokens.NAME] table")
        if len({token.secret for token in self.tokens.values()}) < len(self.tokens):
            raise ValueError("two tokens have one secret, so nobody could tell who acted; give each its own")
        return self


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


_FOR_SASL = ("user", "password", "token_file", "token_url", "scope", "extensions")
_FOR_TLS = ("ca_file", "certificate_file", "key_file", "key_password")

_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]  # RFC 7628, 3.1.
_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class KafkaSettings(Section):
    """The `[kafka]` table: how a process and the brokers know each other, and how topics are made."""

    replicas: int | None = Field(default=None, ge=1, le=32_767)
    """For the topics that Jitney makes. Unset, it is three, or fewer on a cluster that is configured to be smaller."""

    tls: bool | None = None
    """Unset, it is on if anything below is set. So a password travels in the clear only where that was asked."""
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None

    sasl: Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"] | None = None
    user: str | None = Field(default=None, min_length=1)
    password: SecretStr | None = None
    token_file: Path | None = None
    token_url: str | None = Field(
        default=None, pattern=r"^(https://[^@]+|http://(localhost|127\.0\.0\.1)([:/][^@]*)?)$"
    )
    scope: str | None = None
    extensions: dict[_ExtensionName, _ExtensionValue] | None = None
    """Sent with an OAuth token, such as Confluent Cloud's `logicalCluster` and `identityPoolId`."""

    @property
    def encrypted(self) -> bool:
        return bool(self.sasl or self._given(_FOR_TLS)) if self.tls is None else self.tls

    @field_validator("sasl", mode="before")
    @classmethod
    def _in_either_case(cls, name: object) -> object:
        return name.lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.encrypted and (unused := self._given(_FOR_TLS)):
            raise ValueError(f"tls is false, so {unused[0]} would have no effect")
        if (self.key_file or self.key_password) and not self.certificate_file:
            raise ValueError("a key needs its certificate_file")
        given = set(self._given(_FOR_SASL))
        if self.sasl is None and given:
            raise ValueError(f'{min(given)} needs a mechanism, such as sasl = "scram-sha-512"')
        if self.sasl == "oauthbearer":
            if "auth" in (self.extensions or {}):
                raise ValueError("no extension may be called auth, which carries the token")
            given.discard("extensions")
            if given != {"token_file"} and given - {"scope"} != {"token_url", "user", "password"}:
                raise ValueError("oauthbearer takes either token_file, or token_url with user and password")
        elif self.sasl and given != {"user", "password"}:
            raise ValueError(f"{self.sasl} takes user and password, and no token or extensions")
        return self

    def _given(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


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
