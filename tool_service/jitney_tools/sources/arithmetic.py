"""`calculate`: arithmetic that is parsed and walked, never run. It works in decimal, so 0.1 + 0.2 is 0.3."""

import ast
import decimal
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from jitney_core.errors import ToolError, shorten

LONGEST = 1_000

_CONTEXT = decimal.Context(prec=50, Emax=300, Emin=-300, rounding=decimal.ROUND_HALF_UP)
_CONSTANTS = {"pi": Decimal("3.14159265358979323846264338327950288"), "e": Decimal(1).exp(_CONTEXT)}
_SIGNS = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**", "\n": " "})


def _floor(number: Decimal) -> Decimal:
    return number.to_integral_value(decimal.ROUND_FLOOR)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: lambda left, right: _floor(left / right),
    ast.Mod: lambda left, right: left - right * _floor(left / right),
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "round": lambda number, places=0: number.quantize(Decimal(1).scaleb(-places)),
    "floor": _floor,
    "ceil": lambda number: -_floor(-number),
    "sqrt": lambda number: number.sqrt(),
    "exp": lambda number: number.exp(),
    "ln": lambda number: number.ln(),
    "log10": lambda number: number.log10(),
}


def evaluate(expression: str) -> int | float:
    text = expression.translate(_SIGNS).strip()
    if re.search(r"\d,\d{3}(?!\d)", text):
        raise _refusal(expression, "a comma between digits has two readings. Write 1234, or 1, 234")
    try:
        with decimal.localcontext(_CONTEXT):
            value = +_value(ast.parse(text, mode="eval").body, text)
            if not value.is_finite():
                raise decimal.Overflow
            return int(value) if value == _floor(value) and abs(value) < 2**63 else float(value)
    except ZeroDivisionError:
        raise _refusal(expression, "it divides by zero") from None
    except ArithmeticError:
        raise _refusal(expression, "its value is undefined or too large") from None
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        allowed = f"numbers, + - * / // % **, brackets, {', '.join([*_CONSTANTS, *_FUNCTIONS])}"
        raise _refusal(expression, f"it may hold only {allowed}") from None


def _value(node: ast.expr, text: str) -> Decimal:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return Decimal(number)
        case ast.Constant(float()):
            return Decimal(ast.get_source_segment(text, node) or "")
        case ast.Name(name):
            return _CONSTANTS[name]
        case ast.UnaryOp(sign, operand):
            return Decimal(_OPERATORS[type(sign)](_value(operand, text)))
        case ast.BinOp(left, sign, right):
            return Decimal(_OPERATORS[type(sign)](_value(left, text), _value(right, text)))
        case ast.Call(ast.Name(name), arguments, []):
            return Decimal(_FUNCTIONS[name](*(_value(argument, text) for argument in arguments)))
    raise SyntaxError


def _refusal(expression: str, reason: str) -> ToolError:
    return ToolError(f"Cannot calculate {shorten(expression, 80)!r}: {reason}.", code="bad_expression")
