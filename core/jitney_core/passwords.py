"""Keeps the passwords in URLs out of errors and logs."""

import re

_IN_QUERY = re.compile(r"([?&]\w*password=)[^&]*", re.IGNORECASE)
# Up to the last @, since people do not always escape the ones in a password.
_BEFORE_HOST = re.compile(r"^([\w+.-]+://)?.*@", re.DOTALL)


def without_password(url: str) -> str:
    return _BEFORE_HOST.sub(r"\1***@", _IN_QUERY.sub(r"\1***", url))
