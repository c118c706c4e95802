"""Finding the values in what a model wrote. Nothing is run, and nothing that is unfinished is completed by guessing."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jitney_core import values
from jitney_core.errors import InputError, shorten
from jitney_core.values import Json, Schema, schemas

_MOST_CANDIDATES = 64
_LONGEST_REPAIRED = 50_000
_OPENING = re.compile(r"[\[{]")
_SIGN = re.compile(r""""(?:\\.|[^"\\])*+"|(?<!\w)'(?:\\.|[^'\\]|'(?=\w))*+'|[\[\]{}()]""", re.DOTALL)
_FENCED = re.compile(r"```(?:[A-Za-z_]*\n)?(.*?)```", re.DOTALL)
_CONSTANTS = {"true": True, "false": False, "null": None}
_CUT_SHORT = re.compile(r"[:,]\s*(\.\.\.|…)\s*[,}\]]|:\s*[,}]")


class Unreadable(InputError):
    """Its message is written for the model, which is asked again."""


def read_answer(text: str, schema: Schema) -> Json:
    """The value in a reply that fits a schema, through fences and prose."""
    text = text.strip()
    faults = None
    for value in _candidates(text):
        if not (found := schemas.faults(schema, value)):
            return value
        faults = faults or found
    if not schemas.faults(schema, text):  # A word from a list, say, with no quotes round it.
        return text
    raise Unreadable(f"It does not fit the schema. {' '.join(faults)}" if faults else why_not_json(text))


def why_not_json(text: str) -> str:
    try:
        values.decode(text[opening.start() :] if (opening := _OPENING.search(text)) else text)
    except InputError as error:
        return str(error)
    return "The value is not JSON."


def read_value(text: str, *, mend: bool = True) -> Json:
    """One whole value, as JSON or a Python literal. With `mend`, slips of quoting and commas are put right."""
    text = text.strip()
    with suppress(InputError):
        return values.decode(text)
    if len(text) <= _LONGEST_REPAIRED:
        with suppress(Unreadable):
            return literal(expression(text))
        if mend and text[:1] + text[-1:] in ("{}", "[]") and end_of(text, 0) == len(text):
            import json_repair

            with suppress(ValueError, RecursionError):
                if not _CUT_SHORT.search(text) and (value := json_repair.loads(text)):
                    return values.to_json(value)
    raise Unreadable(why_not_json(text))


def bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost list or object starts and ends. What lies inside an unfinished one does not count."""
    position = 0
    while (opening := _OPENING.search(text, position)) and (end := end_of(text, opening.start())):
        yield opening.start(), end
        position = end


def end_of(text: str, start: int) -> int | None:
    """The position after the bracket that closes the one at `start`."""
    depth = 0
    for sign in _SIGN.finditer(text, start, start + 20 * _LONGEST_REPAIRED):
        if len(sign[0]) == 1:
            depth += 1 if sign[0] in "[{(" else -1
            if not depth:
                return sign.end()
    return None


def expression(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):  # About escapes such as \d.
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Unreadable(
            f"{shorten(text, 200)} cannot be read: {getattr(error, 'msg', 'it is too complex')}."
        ) from None


def literal(node: ast.expr) -> Json:
    try:
        return values.to_json(ast.literal_eval(_JsonConstants().visit(node)))
    except (ValueError, TypeError, RecursionError):
        raise Unreadable("Every value must be written out, with text in quotes.") from None


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_CONSTANTS[node.id]) if node.id in _CONSTANTS else node

    def visit_Set(self, node: ast.Set) -> ast.expr:
        return self.visit(ast.List(node.elts))  # type: ignore[no-any-return]  # A set's order differs between runs.


def _candidates(text: str) -> Iterator[Json]:
    fenced = (match[1] for match in _FENCED.finditer(text))
    for part in (text, *islice(fenced, _MOST_CANDIDATES)):
        with suppress(Unreadable):
            yield read_value(part)
    # The longest first, since prose has its own small brackets, such as [1].
    for start, end in sorted(islice(bracketed(text), _MOST_CANDIDATES), key=lambda span: span[0] - span[1]):
        with suppress(Unreadable):
            yield read_value(text[start:end])
