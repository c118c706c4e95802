from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from jitney_core.settings.section import Section

_FOR_SASL = ("user", "password", "token_file", "token_url", "scope")
_FOR_TLS = ("ca_file", "certificate_file", "key_file", "key_password")


class KafkaSettings(Section):
    """The `[kafka]` table: how a process and the brokers know each other."""

    tls: bool | None = None
    """Unset, it is on if anything else here is set. So a password travels in the clear only where that was asked."""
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
            if given != {"token_file"} and given - {"scope"} != {"token_url", "user", "password"}:
                raise ValueError("oauthbearer takes either token_file, or token_url with user and password")
        elif self.sasl and given != {"user", "password"}:
            raise ValueError(f"{self.sasl} takes user and password, and no token")
        return self

    def _given(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]
