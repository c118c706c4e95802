"""Rules are CEL expressions over JSON values: a step's `when`, a tool's `needs_approval` and `review`.

They run on cel-cpp. A rule that could do too much work is refused before it runs, so none can hold up its process. The
Python binding converts every value that it is given, however large, so it is given only the parts that the rule reads.
"""

import ast
import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, InputError, shorten
from jitney_core.values import Json
from jitney_core.values.rule_costs import KEEP, KEPT, TooCostly, work_of
from jitney_core.values.rule_lookups import Indexes, as_decimal, lookups_in
from jitney_core.values.rule_syntax import KeyPath, Node, tree_of

if TYPE_CHECKING:
    from cel_expr_python import cel

_CHARACTERS = 4_000

_NAME = r"[A-Za-z_]\w*+"
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_SELECTOR = rf"\s*(?:\.\s*({_NAME})(?!\s*\()|\[\s*({_QUOTED})\s*\])"
_LOOP = r"\.\s*(?:all|exists|exists_one|filter|map)\s*\("
_COMMENT_OR_TEXT = rf"""
      //[^\n]*
    | [bB]?[rR](?:"{{3}}.*?"{{3}}|'{{3}}.*?'{{3}}|"[^"]*"|'[^']*')
    | [bB]?(?:"{{3}}(?:\\.|[^\\])*?"{{3}}|'{{3}}(?:\\.|[^\\])*?'{{3}}|{_QUOTED})
"""
_TOKEN = re.compile(
    rf"""
      {_COMMENT_OR_TEXT}
    | \d\w*
    | {_LOOP}\s*(?P<binds>{_NAME})
    | \.\s*{_NAME}
    | (?P<name>{_NAME})(?!\s*\()(?P<selectors>(?:{_SELECTOR})*)
    | {_NAME}
    | [()]
    """,
    re.VERBOSE | re.DOTALL,
)
_PATH = rf"{_NAME}(?:\s*\.\s*{_NAME}|\[\s*(?:{_QUOTED}|\d+)\s*\])*+"
_TERM = rf"(?:(?:double|int|size)\({_PATH}\)|{_PATH}|-?\d++(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_OPERAND = rf"{_TERM}(?:\s*[-+*/%]\s*{_TERM})*+"
# What stands on either side binds more loosely than ==, so the two operands are whole.
_EQUALITY = re.compile(
    rf"""
      (?P<before>(?:\A|(?<=[(&|?:,]))(?:\s|//[^\n]*)*+)
      (?P<left>{_OPERAND})\s*(?P<operator>[=!]=|\bin\b)\s*
      (?P<right>{_OPERAND}|\[[-\d.,\s]*\])
      (?=\s*(?:[)&|?:,]|//|\Z))
    | {_COMMENT_OR_TEXT}
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMA = re.compile(r"\s*,")
_AMONG = "_is_number_among"
_WORTH_AN_INDEX = 32
_CONVERSION = 10
"""How many times slower the binding converts a value than CEL reads it."""
_KEYWORDS = frozenset({"true", "false", "null", "in"})
_TYPES = frozenset({"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"})
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_LONG_INTEGER = re.compile(r"[-+]?\d{16,18}")
_OPERATOR_BEFORE = re.compile(r"""(?P<quote>["'])?\s*(?P<operator>[<>]=?|[=!]=)\s*$""")
_OPERATOR_AFTER = re.compile(r"""\s*(?P<operator>[<>]=?|[=!]=|\.)\s*(?P<quote>["'])?""")

_kept: ContextVar[int] = ContextVar("kept")

Use = Literal["number", "text", "other"]


@dataclass(slots=True)
class Effort:
    """For a caller that evaluates many rules over values that do not change."""

    work: int = 0
    """So far, in the units of `limits.RULE_WORK`."""
    indexes: Indexes = field(default_factory=Indexes)


class _Program(NamedTuple):
    expression: "cel.Expression"
    tree: Node


class Rule:
    """A condition. Making one is cheap, since each source is compiled once."""

    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise DefinitionError(f'A rule is CEL text, such as "amount > 100", not {shorten(repr(source), 80)}.')
        self.source = source
        self._program, self._reads, self._lookups = _compile(source)
        self.paths = frozenset(self._reads)
        """What it reads: `order.lines[0] > 1` reads ("order", "lines")."""
        self.names = frozenset(path[0] for path in self._reads)

    def holds(self, variables: Mapping[str, Json], effort: Effort | None = None) -> bool:
        effort = effort or Effort()
        data: dict[str, Json] = {}
        searched = {path: value for path in self._lookups if (value := self._worth_narrowing(path, variables))}
        for path, numeric in self._reads.items():
            if path not in searched:
                self._copy(path, numeric, variables, data)
        for path, whole in searched.items():
            self._copy(path, False, self._narrowed(path, whole, data, effort), data)
        try:
            outcome = self._evaluate(self._program, data, effort)
            value = outcome.plain_value()
        except RuntimeError as error:
            raise self._failure(str(error), data) from None
        if isinstance(value, bool):
            return value
        if outcome.type().name() == "ERROR":
            raise self._failure(str(value), data)
        raise InputError(f"The rule {_show(self.source)} gives {_show(value)}, not true or false.")

    def _evaluate(self, program: _Program, data: dict[str, Json], effort: Effort) -> "cel.Value":
        try:
            effort.work += _CONVERSION * work_of(program.tree, data)
        except TooCostly:
            effort.work += limits.RULE_WORK
            raise InputError(
                f"The rule {_show(self.source)} could read or make more than {limits.RULE_WORK >> 20} MiB with these "
                "values, which is the limit. Do that work in an agent, and let the rule test its result."
            ) from None
        _kept.set(0)
        outcome = program.expression.eval(data=data)
        effort.work += _CONVERSION * _kept.get() ** 2
        if _kept.get() > KEPT:
            raise InputError(
                f"The rule {_show(self.source)} keeps more than {KEPT:,} members with filter(), which is the limit. "
                "Use exists() or all(), or do that work in an agent."
            )
        return outcome

    def _worth_narrowing(self, path: KeyPath, value: Json) -> Json:
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        if isinstance(value, list) and any(operator != "@in" for operator, _ in self._lookups[path]):
            return None  # A member's place would change.
        return value if isinstance(value, list | dict) and len(value) >= _WORTH_AN_INDEX else None

    def _narrowed(self, path: KeyPath, whole: Json, data: dict[str, Json], effort: Effort) -> Json:
        """Variables that hold, at this path, only the members that the rule could find."""
        sought = []
        for _, program in self._lookups[path]:
            with suppress(RuntimeError):  # The rule itself meets the same error, if it comes that far.
                sought.append(self._evaluate(program, data, effort).plain_value())
        value = effort.indexes.narrow(whole, sought)
        for key in reversed(path):
            value = {key: value}
        return value

    def _copy(self, path: KeyPath, numeric: bool, source: Mapping[str, Json], target: dict[str, Json]) -> None:
        """Copy as much of a path as exists. Shorter paths come first, and nothing in `source` is changed."""
        for depth, key in enumerate(path, 1):
            if key not in source:
                return
            value = source[key]
            if depth < len(path) and isinstance(value, dict):
                target[key] = dict(target.get(key, ()))
                source, target = value, target[key]
                continue
            if isinstance(value, str) and numeric and _NUMBER.fullmatch(value):
                # A Decimal travels as text, in which "9" > "100". A float would round a long id.
                value = int(value) if _LONG_INTEGER.fullmatch(value) else float(value)
            elif isinstance(value, int) and numeric and abs(value) >= 2**63:
                value = float(str(value))  # Past CEL's integers. By way of text, so that no size overflows.
            elif isinstance(value, str | list | dict) and b"\\u0000" in values.encode(value).replace(b"\\\\", b""):
                # The binding cuts text at a NUL, and would take "ann\0x" for "ann".
                raise InputError(f"The rule {_show(self.source)} cannot read {key!r}, which holds a NUL character.")
            target[key] = value
            return

    def _failure(self, reason: str, data: Json) -> InputError:
        reason = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", reason)
        if "SELECT" in reason:
            reason = "it asks for a field of something that has none. If that may be null, test `!= null` first"
        elif "overloads" in reason:
            reason += ". CEL does not mix types: convert with double(), int() or string()"
        elif "Key not found" in reason:
            reason += ". Test for a field that may be absent with has()"
        return InputError(
            f"The rule {_show(self.source)} cannot be evaluated: {shorten(reason, 300)}. It read {_show(data)}."
        )


@functools.cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    # The binding has no overload that takes a value of any type, so the arguments travel as one list.
    among = cel.Overload(_AMONG, return_type=cel.Type.BOOL, parameters=[cel.Type.LIST], impl=_is_number_among)
    keep = cel.Overload(KEEP, return_type=cel.Type.BOOL, parameters=[], impl=_keep)
    functions = [cel.FunctionDecl(_AMONG, [among]), cel.FunctionDecl(KEEP, [keep])]
    return cel.NewEnv(extensions=[ext_strings.ExtStrings()], functions=functions)


def _counting_kept(source: str) -> str:
    """Make each filter's condition call `_keep`, since cel-cpp needs memory for the square of what a filter keeps."""
    parts, done, is_filter = [], 0, []
    for token in _TOKEN.finditer(source):
        if token["binds"] or token[0] == "(":
            comma = re.match(r"\.\s*filter\b", token[0]) and _COMMA.match(source, token.end())
            is_filter.append(bool(comma))
            if comma:
                parts += [source[done : comma.end()], "("]
                done = comma.end()
        elif token[0] == ")" and is_filter.pop():
            parts += [source[done : token.start()], f") && {KEEP}()"]
            done = token.start()
    return "".join(parts) + source[done:]


def _keep() -> bool:
    _kept.set(_kept.get() + 1)
    return _kept.get() <= KEPT


def _by_value(match: re.Match[str]) -> str:
    """An equality that also holds between two spellings of a number, since a Decimal travels as text."""
    left, operator, right = match["left"], match["operator"], match["right"]
    if not operator:
        return match[0]
    if operator == "in":
        if not right.startswith("[") and re.search(_LOOP, match.string):
            return match[0]  # The list may be long, and Python would read all of it in every turn of the loop.
        return f"{match['before']}({left} in {right} || {_AMONG}([{left}, {right}]))"
    negation = "!" if operator == "!=" else ""
    return f"{match['before']}{negation}({left} == {right} || {_AMONG}([{left}, [{right}]]))"


def _is_number_among(arguments: list[Json]) -> bool:
    value, others = arguments
    number = as_decimal(value)
    return number is not None and isinstance(others, list) and number in map(as_decimal, others)


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> tuple[_Program, dict[KeyPath, bool], dict[KeyPath, list[tuple[str, _Program]]]]:
    if len(source) > _CHARACTERS:
        raise DefinitionError(f"The rule {_show(source)} is longer than {_CHARACTERS:,} characters, the limit.")
    if re.search("[\0\ud800-\udfff]", source):
        raise DefinitionError(f"The rule {_show(source)} holds a character that is not text.")
    try:
        written = _environment().compile(source, disable_check=True)  # First, for the place of a fault.
        expression = _environment().compile(_counting_kept(_EQUALITY.sub(_by_value, source)), disable_check=True)
    except RuntimeError as error:
        found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(error))
        fault = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
        raise DefinitionError(
            f"The rule {_show(source)} is not valid CEL: {shorten(fault, 200)}. "
            "Rules look like: amount > 100 && (status == 'open' || !paid)"
        ) from None
    _check_functions(source)
    uses = set(_reads(source))
    reads = {path: (path, "number") in uses and (path, "text") not in uses for path, _ in sorted(uses)}
    lookups = {
        path: [(operator, _Program(_environment().deserialize(node.alone()), node)) for operator, node in searches]
        for path, searches in lookups_in(tree_of(written.serialize())).items()
        if not any(part.kind == "loop" for _, node in searches for part in node.walk())
        and path in reads
        and not any(other[: len(path)] == path != other for other in reads)
    }
    return _Program(expression, tree_of(expression.serialize())), reads, lookups


def _check_functions(source: str) -> None:
    """The type checker reports variables and functions alike as undeclared. Only the functions matter here."""
    try:
        _environment().compile(source)
    except RuntimeError as error:
        for name in re.findall(r"undeclared reference to '(\w+)'", str(error)):
            calls = re.findall(rf"\b{name}\b(\s*\()?", source)
            if all(calls):
                raise DefinitionError(f"The rule {_show(source)} calls {name}(), which CEL does not have.") from None


def _reads(source: str) -> Iterator[tuple[KeyPath, Use]]:
    """Each free variable with the keys that follow it, and how it is used there."""
    reserved = _KEYWORDS | _TYPES if re.search(r"\btype\s*\(", source) else _KEYWORDS
    bound: list[str | None] = []
    for token in _TOKEN.finditer(source):
        if token["binds"] or token[0] == "(":
            bound.append(token["binds"])
        elif token[0] == ")":
            bound.pop()
        elif (name := token["name"]) and name not in reserved and name not in bound:
            keys = [key or ast.literal_eval(quoted) for key, quoted in re.findall(_SELECTOR, token["selectors"])]
            yield (name, *keys), _use(source, *token.span())


def _use(source: str, start: int, end: int) -> Use:
    """A quoted operand or a method marks text. Any other operand of <, <=, > or >= is taken for a number."""
    sides = (_OPERATOR_BEFORE.search(source, max(0, start - 40), start), _OPERATOR_AFTER.match(source, end))
    neighbours = [side for side in sides if side]
    if any(side["quote"] or side["operator"] == "." for side in neighbours):
        return "text"
    return "number" if any(side["operator"][0] in "<>" for side in neighbours) else "other"


def _show(value: object) -> str:
    return shorten(repr(value), 200)
