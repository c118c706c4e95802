"""Tool calls that a model wrote as text: JSON in its many layouts, tags, or Python. They are parsed, and never run."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, field

from jitney_core.models import Action
from jitney_core.models.reading import Unreadable, end_of, expression, literal, read_value, why_not_json
from jitney_core.plans.manifest import ToolSpec
from jitney_core.values import Json, schemas
from jitney_workers.agent_loop.tool_names import ToolNames

_NAME_KEYS = ("name", "tool", "function", "func", "action", "tool_name", "function_name", "recipient_name")
_ARGUMENT_KEYS = ("parameters", "arguments", "params", "args", "input", "action_input", "tool_input")
_LIST_KEYS = ("actions", "tool_calls", "tool_uses", "function", "function_call", "action")

_NAME = r"(?<![\w.\\-])[A-Za-z_][\w.\\-]{0,200}+"
_START = re.compile(
    rf"(?P<called>{_NAME})[\"']?\(|(?P<named>{_NAME})[`>]?\s{{0,8}}(?:Action Input)?:?\s{{0,8}}(?=\{{)|[\[{{]"
)
_OBJECT = re.compile(r"""\[?\s*\{\s*["']?[\w.]+["']?\s*:""")
_TAG = re.compile(r"<\|?(tool_call|function_call|function=|python_tag)|\[TOOL_CALLS\]")
_WRAPPING = re.compile(r"```\w*|</?\w+>|print\(|\W")
_MOST_STARTS = 200


@dataclass(slots=True)
class TextCalls:
    actions: list[Action] = field(default_factory=list)
    in_prose: bool = False
    """They stand among other words, so they may be only mentioned."""
    leading: bool = False
    """The text opens with the first of them."""


def calls_in(text: str, names: ToolNames) -> TextCalls:
    """Raises `Unreadable` if the text is plainly meant as a call and cannot be read as one."""
    written, faults, rest = TextCalls(), list[Unreadable](), list[str]()
    position = kept = 0
    tagged = bool(_TAG.search(text))
    for _ in range(_MOST_STARTS):
        if not (start := _START.search(text, position)):
            break
        meant = tagged or (start.start() - kept < 200 and not _has_words("".join(rest) + text[kept : start.start()]))
        try:
            actions, position = _read_at(text, start, names, meant)
        except Unreadable as fault:
            if meant:
                faults.append(fault)
            actions, position = [], end_of(text, start.end() - 1) or len(text)
        if actions:
            written.leading |= meant and not written.actions
            written.actions += actions
            rest.append(text[kept : start.start()])
            kept = position
    if faults:
        raise faults[0]
    if tagged and not written.actions:
        raise Unreadable("Its tag holds no call. Give a tool's name and its parameters.")
    written.in_prose = not tagged and _has_words("".join(rest) + text[kept:])
    return written


def action_of(tool: ToolSpec, arguments: Json) -> Action:
    if isinstance(arguments, str):
        try:
            arguments = read_value(arguments or "{}")
        except Unreadable as error:
            raise Unreadable(f"The parameters of {tool.name} cannot be read. {error}") from None
    if not isinstance(arguments, dict | None):
        raise Unreadable(f"The parameters of {tool.name} must be a JSON object, not {schemas.show(arguments)}.")
    return Action(tool.name, arguments or {})


def actions_in(value: Json, names: ToolNames) -> list[Action]:
    """The calls that a piece of data stands for, if any."""
    match value:
        case [str(name), dict(arguments)] if tool := names.find(name):
            return [action_of(tool, arguments)]
        case list():
            return [action for item in value for action in actions_in(item, names)]
        case str() if (start := _START.match(value.strip())) and start["called"]:
            return _read_at(value.strip(), start, names, meant=False)[0]
        case dict():
            return _actions_in_object(value, names)
    return []


def _actions_in_object(value: dict[str, Json], names: ToolNames) -> list[Action]:
    name_key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in value), None)
    if name_key and arguments_key:
        return [action_of(names.require(value[name_key]), value[arguments_key])]
    if name_key and (tool := names.find(value[name_key])):
        return [Action(tool.name, {key: item for key, item in value.items() if key not in (name_key, "thought")})]
    if len(value) == 1 and (tool := names.find(next(iter(value)))):
        return [action_of(tool, *value.values())]
    inner = next((value[key] for key in _LIST_KEYS if isinstance(value.get(key), list | dict)), None)
    return actions_in(inner, names)


def _read_at(text: str, start: re.Match[str], names: ToolNames, meant: bool) -> tuple[list[Action], int]:
    """The calls that begin here, and where to go on from."""
    if name := start["called"]:
        tool, end = names.find(name), end_of(text, start.end() - 1)
        if tool is None and meant and end and re.match(r"\s*\w+=", text[start.end() : end]):
            names.require(name)
        if tool is None:
            return [], start.end()
        if end is None:
            raise Unreadable(f"The call to {tool.name} has a bracket or a quote that is never closed.")
        return [_python_call(tool, text[start.end() - 1 : end])], end
    if name := start["named"]:
        if (tool := names.find(name)) is None:
            return [], start.end()
        end = end_of(text, start.end()) or len(text)
        return [action_of(tool, text[start.end() : end])], end

    is_object, end = bool(_OBJECT.match(text, start.start())), end_of(text, start.start())
    value = None
    with suppress(Unreadable):
        value = read_value(text[start.start() : end], mend=is_object) if end else None
    if value is not None and end:
        return actions_in(value, names), end
    if is_object:  # Part of a broken object must not be taken for the whole.
        raise Unreadable(why_not_json(text[start.start() : end]))
    return [], start.end()


def _python_call(tool: ToolSpec, brackets: str) -> Action:
    try:
        call = expression(f"tool{brackets}")
    except Unreadable:  # Some models escape each underscore, as if for Markdown.
        call = expression(f"tool{brackets}".replace("\\_", "_"))
    assert isinstance(call, ast.Call)
    positional, fields = [literal(node) for node in call.args], list(tool.input.get("properties", ()))
    if len(positional) == 1 and isinstance(positional[0], dict) and positional[0].keys() <= set(fields):
        arguments: dict[str, Json] = positional[0]
    else:
        arguments = dict(zip(fields, positional, strict=False))
    named = {keyword.arg: literal(keyword.value) for keyword in call.keywords if keyword.arg}
    if len(named) == 1 and (key := next(iter(named))) in _ARGUMENT_KEYS and fields and key not in fields:
        named = named[key] if isinstance(named[key], dict) and named[key] else named
    if len(positional) > len(fields) or len(named) < len(call.keywords) or arguments.keys() & named.keys():
        raise Unreadable(f"Give each parameter of {tool.name} once, by name.")
    return Action(tool.name, arguments | named)


def _has_words(text: str) -> bool:
    return bool(_WRAPPING.sub("", text))
