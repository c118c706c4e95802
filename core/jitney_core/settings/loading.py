"""Gathers settings from the file, the environment and arguments.

Each source is flattened into entries, and the last entry for a key wins. An entry remembers where it was written, so
that an error can name the line or the variable.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from jitney_core.errors import InputError, SettingsError, nearest, shorten, without_password
from jitney_core.settings.root import Settings
from jitney_core.settings.section import Keys, fields_of, types_at
from jitney_core.values.files import read_text

FILE = Path("jitney.toml")
PREFIX = "JITNEY_"
FROM_FILE, FROM_ARGUMENT = "file", "argument"


class _Entry(NamedTuple):
    keys: Keys
    value: Any
    source: str
    """`FROM_FILE`, `FROM_ARGUMENT`, or the name of a variable."""


def flatten(value: Any, source: str, keys: Keys = ()) -> Iterator[_Entry]:
    if isinstance(value, Mapping):
        yield _Entry(keys, {}, source)
        for key, inner in value.items():
            yield from flatten(inner, source, (*keys, key))
    elif isinstance(value, timedelta) and str(keys[-1]).endswith("_seconds"):
        yield _Entry(keys, value.total_seconds(), source)
    elif value is not None:
        yield _Entry(keys, value, source)


def merge(entries: list[_Entry]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for keys, value, _ in entries:
        is_table = isinstance(value, dict)
        table = merged
        for key in keys if is_table else keys[:-1]:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        if not is_table:
            table[keys[-1]] = value
    return merged


# Kubernetes sets the second and third kinds for every service whose name starts with "jitney".
_NOT_SETTINGS = re.compile(r"TOKEN|TEST_.*|(.+_)?SERVICE_(HOST|PORT.*)|(.+_)?PORT(_\d+_.+)?")
_TOML_HINTS = {
    "```": "Leave out the ``` lines of a Markdown block.",
    "\xa0": "The line has a no-break space, as a web page does. Type its spaces again.",
    **dict.fromkeys("“”‘’„", 'Use straight quotes: "text".'),
    "\\": "Put a path with backslashes in single quotes: 'C:\\tools'.",
}


def load_settings(**overrides: Any) -> Settings:
    """The settings in force here. Tables merge key by key, and an override that is None counts as not given."""
    text = _read_file()
    entries = [*_from_file(text), *_from_environment(), *flatten(overrides, FROM_ARGUMENT)]
    try:
        return Settings.model_validate(merge(entries))
    except ValidationError as error:
        raise SettingsError("\n".join(_explain(fault, entries, text) for fault in error.errors())) from None


def _read_file() -> str:
    try:
        return read_text(FILE) if os.path.lexists(FILE) else ""
    except InputError as error:
        raise SettingsError(str(error)) from None


def _from_file(text: str) -> Iterator[_Entry]:
    try:
        return flatten(tomllib.loads(text), FROM_FILE)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        hint = next((hint for sign, hint in _TOML_HINTS.items() if sign in line), 'Write key = 5 or key = "text".')
        raise SettingsError(f"{FILE} is not valid TOML: {error}. {hint}") from None


def _from_environment() -> Iterator[_Entry]:
    # Sorted, so that JITNEY_MEMORY__VECTOR_WEIGHT comes after, and wins over, a whole table in JITNEY_MEMORY.
    for variable, text in sorted(os.environ.items()):
        if not variable.startswith(PREFIX) or not text.strip():
            continue
        name = variable.removeprefix(PREFIX)
        keys = tuple(name.lower().split("__"))
        if keys[0] not in Settings.model_fields and _NOT_SETTINGS.fullmatch(name):
            continue
        yield from (_Entry(keys[:length], {}, variable) for length in range(1, len(keys)))
        yield from flatten(_parse_variable(text.strip(), types_at(Settings, keys)), variable, keys)


def _parse_variable(text: str, types: list[Any]) -> Any:
    if text.startswith(("[", "{")) and str not in types:
        with suppress(ValueError):
            return json.loads(text)
    if any(get_origin(kind) is Literal and text.lower() in get_args(kind) for kind in types):
        return text.lower()
    return text


_SECRET_KEY = re.compile(r"(key|token|secret|password|header|authorization)s?(?![a-z])|\benv\b", re.IGNORECASE)


def _explain(fault: ErrorDetails, entries: list[_Entry], text: str) -> str:
    keys = fault["loc"]
    # Of the entries that give this key, or else the table that lacks it, the last is the one that won.
    entry = max(reversed(entries), key=lambda entry: len(entry.keys) if keys[: len(entry.keys)] == entry.keys else -1)
    name = _dotted(keys)
    if fault["type"] == "extra_forbidden":
        spell = _variable if entry.source.startswith(PREFIX) else _dotted
        known = set(_known_keys(keys[:-1]))
        misplaced = [path for path in known if path[-1] == keys[-1]]
        advice = nearest(spell(keys), map(spell, misplaced or known))
        shown = "" if _has_secrets(keys[:-1]) else _shown(name, fault["input"])  # It may be a misspelt secret.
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


def _origin(entry: _Entry, text: str) -> str:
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


def _known_keys(table: Keys) -> Iterator[Keys]:
    """The keys of the top level, a table, and the tables in either: a key is often right, but in the wrong place."""
    for outer in {(), table}:
        for key in fields_of(types_at(Settings, outer)):
            yield (*outer, key)
            yield from ((*outer, key, inner) for inner in fields_of(types_at(Settings, (*outer, key))))


def _has_secrets(table: Keys) -> bool:
    return any(SecretStr in types_at(Settings, (*table, key)) for key in fields_of(types_at(Settings, table)))
