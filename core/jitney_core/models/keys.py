"""A model's key: where it comes from, and keeping it out of errors."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jitney_core.models.exchange import ModelError
from jitney_core.settings.models import ModelSettings

OWN_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHORTEST_MASKED = 4


@dataclass(frozen=True, slots=True)
class Key:
    value: str = field(repr=False)
    origin: str
    """What a person must change if it is wrong."""

    def mask(self, text: str) -> str:
        return text.replace(self.value, "***") if len(self.value) >= _SHORTEST_MASKED else text


def is_providers_own(settings: ModelSettings) -> bool:
    own = urlsplit(OWN_URLS[settings.provider])
    return settings.url is None or urlsplit(settings.url)[:2] == own[:2]


def key_for(name: str, settings: ModelSettings) -> Key:
    """The provider's usual variable is sent only to the provider's own API."""
    setting = f"models.{name}.api_key"
    if settings.api_key is not None:
        written = settings.api_key.get_secret_value().strip()
    elif is_providers_own(settings):
        written = f"${{{settings.provider.upper()}_API_KEY}}"
    else:
        return Key("", f"{setting}, which is not set")
    key = Key(written, setting)
    if variable := _VARIABLE.fullmatch(written):
        key = Key(os.environ.get(variable[1], "").strip(), f"the variable {variable[1]} ({setting})")
    if not key.value:
        raise ModelError(f"Model {name!r} has no key. Set {key.origin}.", code="bad_key")
    if not re.fullmatch(r"[!-~]+", key.value):  # An HTTP client would quote it in its error.
        raise ModelError(
            f"The key of model {name!r} holds a space or a stray sign. Check {key.origin}.", code="bad_key"
        )
    return key
