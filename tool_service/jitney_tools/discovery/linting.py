"""What `jitney check` verifies about tools: that a prompt names only real ones, and that examples fit contracts."""

import difflib
import re
from collections.abc import Iterator, Mapping

from jitney_core.errors import InputError
from jitney_core.plans.manifest import ToolSpec
from jitney_core.services.operations import Caller
from jitney_core.services.tools import ToolCall
from jitney_core.values import Json, schemas
from jitney_tools.contracts.tool import Tool
from jitney_tools.invocation.checked_call import CheckedCall

_NAME = r"[A-Za-z][\w-]*(?:\.\w[\w-]*)*"
_CODE = re.compile(
    rf"(?<![\w./@{{$-])(?:`(?P<quoted>{_NAME})(?:\([^`]*)?`|(?P<bare>[a-z][a-z0-9]*(?:_[a-z0-9]+)+)\b(?![/@]|\.\w))"
)
_CALLED = re.compile(r"\b(?:call|calling|invoke|invoking|tool(?: called| named)?)(?: the)? ['\"]?$", re.IGNORECASE)
_USED = re.compile(r"\b(?:use|using|run)(?: the)? ['\"]?$", re.IGNORECASE)
_SAID_TO_BE_A_TOOL = re.compile(r"\(|['\"]? tool\b")
_MISSPELLING = 0.85


def unknown_tools(text: str, tools: Mapping[str, ToolSpec], output: Json = None) -> list[str]:
    """Names written as code, in `backticks` or snake_case, that are spoken of as tools or nearly spell one.

    A doubtful name is left out, since a false alarm would fail a user's build.
    """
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


def example_faults(tool: Tool) -> Iterator[str]:
    """How the examples break their own contract. A model copies what it is shown."""
    contract = tool.contract
    for number, example in enumerate(contract.examples, 1):
        label = f"Tool {contract.name!r}, example {number}:"
        if faults := schemas.faults(contract.input, example.arguments):
            yield f"{label} its arguments break the input schema. {' '.join(faults)}"
        else:
            try:
                if broken := CheckedCall.checked(
                    Caller(), ToolCall("", contract.name, example.arguments), tool
                ).broken_rule():
                    yield f"{label} {broken.message}"
            except InputError as error:
                yield f"{label} {error}"
        if example.result is not None and (faults := schemas.faults(contract.output, example.result)):
            yield f"{label} its result breaks the output schema. {' '.join(faults)}"
