"""Secrets come from the environment, and are masked in whatever leaves the service."""

import os
import re

from jitney_core.errors import DefinitionError
from jitney_core.values import Json
from jitney_core.values.environment import MASK, SECRET_NAME, SHORTEST, URL_PASSWORD, mask

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class Secrets:
    """The variables that one tool or server has been given."""

    def __init__(self) -> None:
        self._all: set[str] = set()
        self._credentials: set[str] = set()

    def expand(self, text: str, place: str = "") -> str:
        """Fill in each `${VARIABLE}`. `place` is the header or parameter that the text is for."""

        def read(match: re.Match[str]) -> str:
            value = os.environ.get(match[1], "").strip()  # A secret read from a file often ends in a newline.
            if not value:
                raise DefinitionError(f"The environment variable {match[1]} is not set.")
            passwords = URL_PASSWORD.findall(value)
            self._all.update([value, *passwords])
            self._credentials.update(passwords)
            if SECRET_NAME.search(f"{place} {match[1]} {text[max(match.start() - 12, 0) : match.start()]}"):
                self._credentials.add(value)
            return value

        return _VARIABLE.sub(read, text)

    def note_header(self, name: str, value: str) -> None:
        """For a header that code has filled in, and so has no variable by which its credential is known."""
        if SECRET_NAME.search(name):
            self._all.update(credential := value.split()[-1:])
            self._credentials.update(credential)

    def mask_error(self, text: str) -> str:
        """A short credential is masked only where it stands alone, and not as a part of a longer word."""
        text = mask(text, self._all)
        for secret in self._credentials:
            if len(secret) < SHORTEST:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        return text

    def mask_result(self, value: Json) -> Json:
        """Only credentials, since a result may rightly hold a base URL or a version that came from a variable."""
        if not self._credentials:
            return value
        match value:
            case str():
                return mask(value, self._credentials)
            case list():
                return [self.mask_result(item) for item in value]
            case dict():
                return {self.mask_result(key): self.mask_result(item) for key, item in value.items()}
        return value
