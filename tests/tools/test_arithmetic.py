from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import ToolError
from jitney_tools.sources.arithmetic import evaluate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", 0.3),
        (" 1319.43 - 302.67 + 271.89", 1288.65),
        ("2 + 3 × 2^3", 26),
        ("-7 // 2", -4),
        ("-7 % 3", 2),
        ("round(2.675, 2)", 2.68),
        ("max(1, sqrt(16), ceil(2.1))", 4),
    ],
)
def test_a_sum_is_worked_in_decimal(expression, value):
    assert evaluate(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "1/0",
        "9**9**9",
        "sqrt(-1)",
        "ln(0)",
        "max(1,234)",
        "open('x')",
        "(1).real",
        "'a' * 3",
        "1 << 9",
        "-" * 999 + "x",
    ],
)
def test_anything_else_is_refused(expression):
    with pytest.raises(ToolError, match="Cannot calculate"):
        evaluate(expression)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"019.+-*/%^(),e ", "round(", "exp(", "min(", "1e400"]), max_size=12).map("".join))
def test_any_text_gives_a_number_or_a_reason(expression):
    with suppress(ToolError):
        assert isinstance(evaluate(expression), int | float)
