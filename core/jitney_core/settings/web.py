import ipaddress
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
