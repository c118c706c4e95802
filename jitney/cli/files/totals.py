"""Rows that only sum other rows. As tasks they would pay everything a second time.

Arithmetic finds them, so the language does not matter. But 10, 20 and 30 are also three honest refunds. So a row is
left out only if it is called a total too. One that merely may be a total is a bad row, and the user decides.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate
from math import isqrt
from typing import Literal

from jitney.cli.display.text import note
from jitney.cli.files.cells import amount_readings
from jitney.cli.files.rows import FileTable, Row
from jitney_core.values import Json
from jitney_core.values.spellings import DECIMAL_MARKS

_WORDS = (
    r"(?:grand |sub-? ?|sous-)?tota(?:l|ls|le|les|ux|al|lt)|sum|summe|summa|somme|somma|suma|soma|"
    r"(?:gesamt|zwischen|end)(?:summe|betrag|ergebnis)|(?:ins)?gesamt|razem|celkem|összesen|yhteensä|toplam|"
    r"итого|всего|разом|σύνολο|[合总總小共][计計]|합계|총계|المجموع"
)
_WORD = re.compile(rf"\b(?:{_WORDS})\b", re.IGNORECASE)
_LABEL = re.compile(rf"(?:{_WORDS})\W*(?:\(.*\))?", re.IGNORECASE)
_SPACED_WORD = re.compile(r"[^\W\d]{2}\s|\s[^\W\d]{2}")
_CENT = Decimal("0.011")
_FAULTS = {
    "called a total": "This is called a total, but does not sum the other rows. Remove it, or check them.",
    "sums others": "This sums other rows, so it looks like a total. Remove it or, if it is data, put it among them.",
    "below a total": "This stands below a total and is unlike the other rows. Remove it, or put it among them.",
}

_Verdict = Literal["task", "total", "called a total", "sums others", "below a total"]
_Amounts = dict[tuple[str, str], Decimal]
"""By heading and decimal mark. The columns' marks are not settled yet, because a row of totals must not affect them."""


def without_totals(table: FileTable, headings: Sequence[str]) -> FileTable:
    """`headings` are the columns that could hold amounts."""
    if table.is_json or len(table.rows) < 2:
        return table
    amounts = [{(it, mark): n for it in headings for mark, n in _readings(row.cells.get(it))} for row in table.rows]
    look = _Look(table)
    below_first = _Sum()
    for each in amounts[1:]:
        below_first.add(each)
    # Of the rows above: all, those since the last subtotal, and those that a filter has not hidden.
    above, group, shown = _Sum(), _Sum(), _Sum()
    subtotals = _subtotals(amounts)
    kept = []
    for position, (row, own) in enumerate(zip(table.rows, amounts, strict=True)):
        sums = [group, shown, above] if position else [below_first]
        summed = {heading: it.rows for it in sums for heading in it.matches(own)}
        if position in subtotals:
            summed[subtotals[position]] = max(2, summed.get(subtotals[position], 0))
        is_edge = position in subtotals or position in (0, len(amounts) - 1)
        verdict = look.judge(row, summed, is_edge=is_edge) if own else "task"
        if verdict == "task" and own and above.rows and not group.rows and look.lacks_code(row):
            verdict = "below a total"  # Such as an average, or the tax.
        if verdict == "total":
            note(f"{table.source}, line {row.line}: This is a row of totals, and no task.")
        else:
            kept.append(row if verdict == "task" else replace(row, fault=_FAULTS[verdict]))
        if verdict == "task":
            for each_sum in (above, group) if row.fault else (above, group, shown):
                each_sum.add(own)
        else:
            group = _Sum()
    return replace(table, rows=kept)


def _subtotals(amounts: Sequence[_Amounts]) -> dict[int, str]:
    """If a whole column falls into groups that each end, or each start, with their sum: its heading, by those rows."""
    found: dict[int, str] = {}
    for key in dict.fromkeys(key for each in amounts for key in each):
        cents = {row: round(each[key] * 100) for row, each in enumerate(amounts) if each.get(key)}
        rows, everything = list(cents), sum(cents.values())
        # With a grand total, the column holds each amount three times: in its row, in a subtotal and in that total.
        for grand in ([], *([row] for row in rows[:1] + rows[-1:] if cents[row] * 3 == everything)):
            body = [row for row in rows if row not in grand]
            for ordered in (body, body[::-1]):
                if ends := _group_ends([cents[row] for row in ordered]):
                    found |= dict.fromkeys([*(ordered[end] for end in ends), *grand], key[0])
    return found


def _group_ends(cents: list[int]) -> list[int]:
    """Empty unless every amount is in a group. It takes two groups of several rows to rule out chance."""
    before = list(accumulate(cents, initial=0))
    starts = {0: 0}  # Where a group can start, by the sum of all before it.
    start_of: dict[int, int] = {}
    for end, amount in enumerate(cents):
        if (start := starts.get(before[end] - amount)) is not None:
            start_of[end], starts[before[end + 1]] = start, end + 1
    ends, end = [], len(cents) - 1
    while end in start_of:
        ends.append(end)
        end = start_of[end] - 1
    return ends if sum(end - start_of[end] > 1 for end in ends) > 1 else []


class _Sum:
    def __init__(self) -> None:
        self.rows = 0
        self._amounts: _Amounts = {}

    def add(self, amounts: _Amounts) -> None:
        self.rows += 1
        for key, amount in amounts.items():
            self._amounts[key] = self._amounts.get(key, 0) + amount

    def matches(self, amounts: _Amounts) -> list[str]:
        """The headings under which these amounts are the sum."""
        slack = _CENT * isqrt(self.rows)  # Each row may be shown rounded.
        return [
            key[0] for key, it in amounts.items() if abs(self._amounts.get(key, 0) - it) < min(slack, abs(it) / 100)
        ]


class _Look:
    """What the rows of a table usually look like."""

    def __init__(self, table: FileTable) -> None:
        cells = [(heading, str(cell)) for row in table.rows for heading, cell in row.cells.items()]
        self._others = len(table.rows) - 1
        self._texts = Counter(text for _, text in cells)
        self._filled = Counter(heading for heading, _ in cells)
        self._with_digits = Counter(heading for heading, text in cells if _has_digit(text))
        self._most = max(2, self._others / 2)
        shapes = Counter((heading, _shape(text)) for heading, text in cells if _has_digit(text))
        self._code_shapes = {heading: shape for (heading, shape), rows in shapes.items() if rows >= self._most}
        self._lengths = Counter((heading, len(text)) for heading, text in cells)

    def judge(self, row: Row, summed: dict[str, int], *, is_edge: bool) -> _Verdict:
        """`summed` has the number of rows that the row sums, under each heading where it does."""
        rows = max(summed.values(), default=0)
        labels = [cell for cell in row.cells.values() if isinstance(cell, str) and _is_label(cell, loosely=rows > 1)]
        if not (labels or rows > 1):
            return "sums others" if rows and self.lacks_code(row) else "task"
        rest = {heading: str(row.cells.get(heading, "")) for heading in self._filled if heading not in summed}
        codes = sum(text not in labels and self._is_code(heading, text) for heading, text in rest.items())
        is_odd = any(self._is_odd(*cell, rows, strictly=is_edge or not codes) for cell in rest.items())
        if not is_odd and codes > (0 if summed else 1):  # An amount that sums nothing looks like a code too.
            return "task"
        if labels and (rows > 1 or (rows and is_odd)):
            return "total"
        if labels:
            return "called a total" if is_odd or is_edge else "task"
        # With no other column to go by, the sum of two is too likely a coincidence.
        return "sums others" if is_odd or (is_edge and (rest or rows > 2)) else "task"

    def lacks_code(self, row: Row) -> bool:
        heading, cell = next(iter(row.cells.items()))
        return self._is_wording(heading, str(cell))

    def _is_wording(self, heading: str, text: str) -> bool:
        """Whether the cell has words, where most rows have a code."""
        if not _has_digit(text):
            return self._with_digits[heading] >= self._most
        return _shape(text) > self._code_shapes.get(heading, _shape(text))

    def _is_odd(self, heading: str, text: str, rows_summed: int, *, strictly: bool) -> bool:
        """Whether the cell lacks what those of the other rows have: a value, or a code in a column of codes."""
        if not text:
            return self._filled[heading] >= (self._most if strictly else self._others)
        is_count = text == str(rows_summed) and self._lengths[heading, len(text)] == 1 < self._others
        return is_count or self._is_wording(heading, text)

    def _is_code(self, heading: str, text: str) -> bool:
        return _has_digit(text) and self._texts[text] == 1 and self._with_digits[heading] > self._others


def _is_label(text: str, *, loosely: bool) -> bool:
    return bool(_LABEL.fullmatch(text) or (loosely and len(text.split()) <= 3 and _WORD.search(text)))


def _shape(text: str) -> int:
    """How far it is from a number: `1001` is 0, `A-1` is 1, and `Week 1` is 2."""
    return any(map(str.isalpha, text)) + bool(_SPACED_WORD.search(text))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _readings(cell: Json) -> list[tuple[str, Decimal]]:
    if type(cell) in (int, float):
        return [(mark, Decimal(str(cell))) for mark in DECIMAL_MARKS]
    return list(amount_readings(cell).items()) if isinstance(cell, str) else []
