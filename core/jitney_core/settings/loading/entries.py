"""Settings as a flat list, in which each value still knows where it was written. The last for a key wins."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

FILE = Path("jitney.toml")
PREFIX = "JITNEY_"
FROM_FILE, FROM_ARGUMENT = "file", "argument"

Keys = tuple[str | int, ...]


class Entry(NamedTuple):
    keys: Keys
    value: Any
    source: str
    """`FROM_FILE`, `FROM_ARGUMENT`, or the name of a variable."""


def flatten(value: Any, source: str, keys: Keys = ()) -> Iterator[Entry]:
    if isinstance(value, Mapping):
        yield Entry(keys, {}, source)
        for key, inner in value.items():
            yield from flatten(inner, source, (*keys, key))
    elif isinstance(value, timedelta) and str(keys[-1]).endswith("_seconds"):
        yield Entry(keys, value.total_seconds(), source)
    elif value is not None:
        yield Entry(keys, value, source)


def merge(entries: list[Entry]) -> dict[Any, Any]:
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
