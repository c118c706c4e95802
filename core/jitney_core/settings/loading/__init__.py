"""Gathers settings from the file, the environment and arguments."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from jitney_core.errors import InputError, SettingsError
from jitney_core.settings.loading.entries import FILE, FROM_ARGUMENT, FROM_FILE, PREFIX, Entry, flatten, merge
from jitney_core.settings.loading.faults import explain
from jitney_core.settings.loading.shapes import types_at
from jitney_core.settings.root import Settings
from jitney_core.values.files import read_text

# Kubernetes sets the second and third kinds for every service whose name starts with "jitney".
_NOT_SETTINGS = re.compile(r"TEST_.*|(.+_)?SERVICE_(HOST|PORT.*)|(.+_)?PORT(_\d+_.+)?")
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
        raise SettingsError("\n".join(explain(fault, Settings, entries, text) for fault in error.errors())) from None


def _read_file() -> str:
    try:
        return read_text(FILE) if os.path.lexists(FILE) else ""
    except InputError as error:
        raise SettingsError(str(error)) from None


def _from_file(text: str) -> Iterator[Entry]:
    try:
        return flatten(tomllib.loads(text), FROM_FILE)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        hint = next((hint for sign, hint in _TOML_HINTS.items() if sign in line), 'Write key = 5 or key = "text".')
        raise SettingsError(f"{FILE} is not valid TOML: {error}. {hint}") from None


def _from_environment() -> Iterator[Entry]:
    # Sorted, so that JITNEY_MEMORY__VECTOR_WEIGHT comes after, and wins over, a whole table in JITNEY_MEMORY.
    for variable, text in sorted(os.environ.items()):
        if not variable.startswith(PREFIX) or not text.strip():
            continue
        name = variable.removeprefix(PREFIX)
        keys = tuple(name.lower().split("__"))
        if keys[0] not in Settings.model_fields and _NOT_SETTINGS.fullmatch(name):
            continue
        yield from (Entry(keys[:length], {}, variable) for length in range(1, len(keys)))
        yield from flatten(_parse_variable(text.strip(), types_at(Settings, keys)), variable, keys)


def _parse_variable(text: str, types: list[Any]) -> Any:
    if text.startswith(("[", "{")) and str not in types:
        with suppress(ValueError):
            return json.loads(text)
    if any(get_origin(kind) is Literal and text.lower() in get_args(kind) for kind in types):
        return text.lower()
    return text
