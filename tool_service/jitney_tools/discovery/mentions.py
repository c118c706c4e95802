"""Tools that a prompt's own words name. It errs towards silence, since a false alarm would fail a user's build."""

import difflib
import re
from collections.abc import Iterator, Mapping

from jitney_core.plans.manifest import ToolSpec
from jitney_core.values import Json

_NAME = r"[A-Za-z][\w-]*(?:\.\w[\w-]*)*"
_CODE = re.compile(
    rf"(?<![\w./@{{$-])(?:`(?P<quoted>{_NAME})(?:\([^`]*)?`|(?P<bare>[a-z][a-z0-9]*(?:_[a-z0-9]+)+)\b(?![/@]|\.\w))"
)
_CALLED = re.compile(r"\b(?:call|calling|invoke|invoking|tool(?: called| named)?)(?: the)? ['\"]?$", re.IGNORECASE)
_USED = re.compile(r"\b(?:use|using|run)(?: the)? ['\"]?$", re.IGNORECASE)
_SAID_TO_BE_A_TOOL = re.compile(r"\(|['\"]? tool\b")
_MISSPELLING = 0.85


def unknown_tools(text: str, tools: Mapping[str, ToolSpec], output: Json = None) -> list[str]:
    """Names written as code, in `backticks` or snake_case, that are spoken of as tools or nearly spell one."""
    schemas = [output, *(part for tool in tools.values() for part in (tool.input, tool.output, tool.errors))]
    known = {*tools, *(word for schema in schemas for word in _words(schema))}
    actions = {name.partition("_")[0] for name in tools if "_" in name}
    found = []
    for match in _CODE.finditer(text):
        name, before = match["quoted"] or match["bare"], text[max(match.start() - 30, 0) : match.start()]
        if name not in known and (
            "(" in match[0]
            or _CALLED.search(before)
            or _SAID_TO_BE_A_TOOL.match(text, match.end())
            or (_USED.search(before) and name.partition("_")[0] in actions)
            or difflib.get_close_matches(name, tools, cutoff=_MISSPELLING)
        ):
            found.append(name)
    return list(dict.fromkeys(found))


def _words(schema: Json) -> Iterator[str]:
    """Every key and text in it, and so its fields and the values of its enums."""
    match schema:
        case str():
            yield schema
        case dict():
            yield from _words([*schema, *schema.values()])
        case list():
            for item in schema:
                yield from _words(item)
