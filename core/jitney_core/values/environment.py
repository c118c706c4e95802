"""Finding the secrets in a process's environment, and masking them in the text of an error."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from jitney_core import values

SECRET_NAME = re.compile(
    r"key|token|secret|pass(w|phrase)|(?<![a-z])pass(?![a-z])|credential|auth(?!or(?!iz))|bearer|jwt|cookie|signature",
    re.IGNORECASE,
)
URL_PASSWORD = re.compile(r"://[^:/@]*:([^/@]+)@")
SHORTEST = 6  # Masking anything shorter would garble ordinary text.
MASK = "***"


def mask_environment(text: str) -> str:
    """For errors from code that reads the environment by itself."""
    named = [value.strip() for name, value in os.environ.items() if SECRET_NAME.search(name)]
    return mask(text, named + [found for value in os.environ.values() for found in URL_PASSWORD.findall(value)])


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST and secret.isprintable():
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), values.encode(secret).decode()[1:-1]):
                text = text.replace(spelling, MASK)
        elif len(secret) >= SHORTEST:
            text = text.replace(secret, MASK).replace(repr(secret)[1:-1], MASK)
    return text
