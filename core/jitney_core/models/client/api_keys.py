"""A model's key: where it comes from, and keeping it out of errors."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jitney_core.models.exchange import ModelError
from jitney_core.settings.models import ModelSettings

OWN_URLS = {
    **dict.fromkeys(("openai", "openai-chat", "openai-responses"), "https://api.openai.com/v1"),
    "anthropic": "https://api.anthropic.com",
}

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHORTEST_MASKED = 4


@dataclass(frozen=True, slots=True)
class Key:
    value: str = field(repr=False)
    origin: str
    """What a person must change if it is wrong."""

    def mask(self, text: str) -> str:
        """Some servers quote only the ends of a key, with stars or dots between them."""
        if len(self.value) < _SHORTEST_MASKED:
            return text
        start, end = re.escape(self.value[:3]), re.escape(self.value[-3:])
        abridged = rf"{start}[\w-]{{0,40}}(?:[*…]|\.\.\.)[\w*.…-]*|[*…][\w-]{{0,40}}{end}"
        return re.sub(abridged, "***", text.replace(self.value, "***"))


def is_providers_own(settings: ModelSettings) -> bool:
    own = urlsplit(OWN_URLS.get(settings.provider, ""))
    return settings.url is None or urlsplit(settings.url)[:2] == own[:2]


def key_for(name: str, settings: ModelSettings, variables: Sequence[str]) -> Key:
    """The provider's usual `variables` are sent only to its own API. One that has none finds its own credentials."""
    setting = f"models.{name}.api_key"
    if settings.api_key is not None:
        written = settings.api_key.get_secret_value().strip()
    elif variables and is_providers_own(settings):
        written = f"${{{next(filter(os.environ.get, variables), variables[0])}}}"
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
