"""The public surface as lines of text: each name, argument, command, flag and setting."""

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args, get_origin

import typer
from pydantic import BaseModel

import jitney
import jitney.testing
from jitney.cli import cli
from jitney.client.dead_letters import DeadLetters
from jitney.client.reviews import Reviews
from jitney.client.tools import Tools
from jitney_core.services.memory_facade import AgentMemory, Memory, WorkingMemory
from jitney_core.settings import Settings

RELEASED = Path(__file__).with_name("released.txt")
"""The lines that the manual of the latest release showed."""

_REACHED = {
    "client.dead_letters": DeadLetters,
    "client.memory": Memory,
    "client.reviews": Reviews,
    "client.tools": Tools,
    "ctx.memory": AgentMemory,
    "ctx.memory.working": WorkingMemory,
}
_MADE_BY_JITNEY = ("Client", "Context", "Review", "Task", *_REACHED)


def surface() -> set[str]:
    exported = {name: getattr(module, name) for module in (jitney, jitney.testing) for name in module.__all__}
    lines = {line for name, value in (exported | _REACHED).items() for line in _names(name, value)}
    for words, command in commands():
        flags = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
        lines |= {f"jitney {words}", *(f"jitney {words} {flag}" for flag in flags)}
    return lines | {f"[{table}] {key}" for table, key in settings()}


def shown(lines: Iterable[str], pages: Iterable[str]) -> set[str]:
    """The lines whose names are all in the code of one page: in its examples, or between backticks."""
    words = [_words(" ".join(re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL))) for page in pages]
    return {line for line in lines if any(_names_in(line) <= page for page in words)}


def announced(lines: Iterable[str], changelog: str) -> set[str]:
    """The lines that an unreleased entry names, and says are removed or renamed."""
    unreleased = changelog.partition("## Unreleased")[2].partition("\n## ")[0]
    return shown(lines, [entry for entry in unreleased.split("\n- ") if re.search("remove|rename", entry, re.I)])


def _names_in(line: str) -> set[str]:
    # The manual writes `task.cancel` for Task.cancel, and a setting's table may have any name.
    return _words(re.sub(r"^[A-Z]\w+\.|^(?:client|ctx)\.|^jitney |\.NAME", "", line))


def _words(code: str) -> set[str]:
    return set(re.findall(r"-{0,2}\w+(?:-\w+)*", code))


def commands(command=None, *words):
    """Each command's words, with the command."""
    command = command or typer.main.get_command(cli)
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *words, name)


def settings(model=Settings, table=""):
    """Each setting's table, with its key."""
    for key, field in model.model_fields.items():
        inner = list(_tables_in(field.annotation, f"{table}.{key}".lstrip(".")))
        if not inner:
            yield table, key
        for name, section in inner:
            yield from settings(section, name)


def _tables_in(annotation, name):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield name, annotation
    for inner in get_args(annotation):
        yield from _tables_in(inner, f"{name}.NAME" if get_origin(annotation) is dict else name)


def _names(name: str, value: object) -> Iterator[str]:
    yield name
    if inspect.isfunction(value):
        for parameter in inspect.signature(value).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and parameter.name != "self":
                yield f"{name}({parameter.name}=)"
    elif isinstance(value, type):
        if name not in _MADE_BY_JITNEY:
            yield from _names(name, value.__init__)
        for kind in (it for it in value.__mro__ if it.__module__.startswith("jitney")):
            for member in (it for it in vars(kind) if not it.startswith("_")):
                yield from _names(f"{name}.{member}", vars(kind)[member])
