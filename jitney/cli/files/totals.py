"""Rows that only sum other rows. As tasks they would pay everything a second time.

Arithmetic finds them, so the language does not matter. But 10, 20 and 30 are also three honest refunds. So a row is
left out only if it is called a total too. One that merely may be a total is a bad row, and the user decides.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from jitney.cli.display.text import note
from jitney.cli.files.cells import amount_readings
from jitney.cli.files.rows import Row, Table
from jitney_core.spellings import DECIMAL_MARKS
from jitney_core.values import Json

_WORDS = (
    r"(?:grand |sub-? ?|sous-)?tota(?:l|ls|le|les|ux|al|lt)|sum|summe|summa|somme|somma|suma|soma|"
    r"(?:gesamt|zwischen|end)(?:summe|betrag|ergebnis)|(?:ins)?gesamt|razem|celkem|összesen|yhteensä|toplam|"
    r"итого|всего|разом|σύνολο|[合总總小共][计計]|합계|총계|المجموع"
)
_WORD = re.compile(rf"\b(?:{_WORDS})\b", re.IGNORECASE)
_LABEL = re.compile(rf"(?:{_WORDS})\W*(?:\(.*\))?", re.IGNORECASE)
_ROUNDING = Decimal("0.011")  # The rows may each be shown rounded to a cent.

_Amounts = dict[tuple[str, str], Decimal]
"""By heading and decimal mark. The columns' marks are not settled yet, because a row of totals must have no say."""


def without_totals(table: Table, headings: Sequence[str]) -> Table:
    """`headings` are the columns that could hold amounts."""
    if table.is_json or len(table.rows) < 2:
        return table
    amounts = [{(it, mark): n for it in headings for mark, n in _readings(row.cells.get(it))} for row in table.rows]
    look = _Look(table)
    everything, above, group = _Sum(), _Sum(), _Sum()
    for each in amounts[1:]:
        everything.add(each)
    kept = []
    for position, (row, own) in enumerate(zip(table.rows, amounts, strict=True)):
        sums = [everything] if position == 0 else [above, group]
        summed = {heading: it.rows for it in sums for heading in it.matches(own)}
        labels = [str(cell) for cell in row.cells.values() if isinstance(cell, str)]
        is_edge = position in (0, len(amounts) - 1)
        if summed and any(_is_label(label, loosely=max(summed.values()) > 1) for label in labels):
            note(f"{table.source}, line {row.line}: This is a row of totals, and no task.")
        elif summed and look.is_suspect(row, summed, is_edge=is_edge):
            problem = f"Its {next(iter(summed))} is the sum of other rows, so it looks like a row of totals."
            kept.append(replace(row, fault=f"{problem} Remove it or, if it is data, put it among the others."))
        elif position == len(amounts) - 1 and own and any(_is_label(it) and look.is_unique(it) for it in labels):
            kept.append(replace(row, fault="This is called a total, but is not the sum of the rows. Check them."))
        else:
            kept.append(row)
            above.add(own)
            group.add(own)
            continue
        group = _Sum()
    return replace(table, rows=kept)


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
        return [
            key[0]
            for key, it in amounts.items()
            if it and abs(self._amounts.get(key, 0) - it) < min(_ROUNDING, abs(it))
        ]


class _Look:
    """What the rows of a table usually look like."""

    def __init__(self, table: Table) -> None:
        cells = [(heading, str(cell)) for row in table.rows for heading, cell in row.cells.items()]
        self._others = len(table.rows) - 1
        self._texts = Counter(text for _, text in cells)
        self._filled = Counter(heading for heading, _ in cells)
        self._with_digits = Counter(heading for heading, text in cells if _has_digit(text))

    def is_unique(self, text: str) -> bool:
        return self._texts[text] == 1

    def is_suspect(self, row: Row, summed: dict[str, int], *, is_edge: bool) -> bool:
        """`summed` has the number of rows that the row sums, under each heading where it does."""
        rest = {heading: str(row.cells.get(heading, "")) for heading in self._filled if heading not in summed}
        rows = max(summed.values())
        # It lacks what nearly every other row has: a value in some column, or a code in a column of codes.
        usual = max(2, self._others * 0.6)
        if rows > 1 and any(
            (not text and self._filled[heading] >= (self._others if not is_edge else usual))
            or (text and not _has_digit(text) and self._with_digits[heading] >= usual)
            for heading, text in rest.items()
        ):
            return True
        has_code = any(
            _has_digit(text) and self.is_unique(text) and self._with_digits[heading] > self._others
            for heading, text in rest.items()
        )
        return is_edge and not has_code and rows > (1 if rest else 2)


def _is_label(text: str, *, loosely: bool = False) -> bool:
    return bool(_LABEL.fullmatch(text) or (loosely and len(text.split()) <= 3 and _WORD.search(text)))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _readings(cell: Json) -> list[tuple[str, Decimal]]:
    if type(cell) in (int, float):
        return [(mark, Decimal(str(cell))) for mark in DECIMAL_MARKS]
    return list(amount_readings(cell).items()) if isinstance(cell, str) else []
