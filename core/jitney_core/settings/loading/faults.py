"""A bad setting in words, traced back to where it was written."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import ErrorDetails

from jitney_core.errors import nearest, shorten, without_password
from jitney_core.settings.loading.entries import FILE, FROM_ARGUMENT, FROM_FILE, PREFIX, Entry, Keys, flatten
from jitney_core.settings.loading.shapes import fields_of, types_at

_SECRET_KEY = re.compile(r"(key|token|secret|password|header|authorization)s?(?![a-z])|\benv\b", re.IGNORECASE)


def explain(fault: ErrorDetails, root: type[BaseModel], entries: list[Entry], text: str) -> str:
    keys = fault["loc"]
    # Of the entries that give this key, or else the table that lacks it, the last is the one that won.
    entry = max(reversed(entries), key=lambda entry: len(entry.keys) if keys[: len(entry.keys)] == entry.keys else -1)
    name = _dotted(keys)
    if fault["type"] == "extra_forbidden":
        spell = _variable if entry.source.startswith(PREFIX) else _dotted
        known = set(_known_keys(root, keys[:-1]))
        misplaced = [path for path in known if path[-1] == keys[-1]]
        advice = nearest(spell(keys), map(spell, misplaced or known))
        shown = "" if _has_secrets(root, keys[:-1]) else _shown(name, fault["input"])  # It may be a misspelt secret.
        problem = f"{name}{shown} is not a setting. {advice}"
    elif fault["type"] == "missing":
        problem = f"{name} is missing. Give it a value."
    else:
        reason = "it should be a table" if fault["type"] == "model_type" else fault["msg"].removeprefix("Value error, ")
        subject = f"{name}{_shown(name, fault['input'])}" if keys else "The settings"
        problem = f"{subject} cannot be used: {reason.rstrip('.')}."
    return f"{_origin(entry, text)}: {problem}" if keys else problem


def _shown(name: str, value: Any) -> str:
    """The value as part of a message, unless it might hold a secret."""
    if _SECRET_KEY.search(name) or isinstance(value, dict | list):
        return ""
    return f" = {shorten(repr(without_password(value) if isinstance(value, str) else value), 200)}"


def _origin(entry: Entry, text: str) -> str:
    if entry.source == FROM_FILE:
        return f"{FILE}, line {_line_of(entry.keys, text)}"
    if entry.source == FROM_ARGUMENT:
        return f"Argument {entry.keys[0]}"
    return f"Variable {entry.source}"


def _line_of(keys: Keys, text: str) -> int:
    """tomllib keeps no positions, so find the longest start of the file that parses and lacks the key."""
    lines = text.split("\n")
    without = 0
    for length in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):
            if any(entry.keys == keys for entry in flatten(tomllib.loads("\n".join(lines[:length])), FROM_FILE)):
                break
            without = length
    return without + 1


def _dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


def _variable(keys: Keys) -> str:
    return PREFIX + "__".join(map(str, keys)).upper()


def _known_keys(root: type[BaseModel], table: Keys) -> Iterator[Keys]:
    """The keys of the top level, a table, and the tables in either: a key is often right, but in the wrong place."""
    for outer in {(), table}:
        for key in fields_of(types_at(root, outer)):
            yield (*outer, key)
            yield from ((*outer, key, inner) for inner in fields_of(types_at(root, (*outer, key))))


def _has_secrets(root: type[BaseModel], table: Keys) -> bool:
    return any(SecretStr in types_at(root, (*table, key)) for key in fields_of(types_at(root, table)))
