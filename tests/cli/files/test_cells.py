from datetime import date

import pytest
from babel.numbers import format_currency, format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney.cli.files.cells import Column
from jitney.cli.files.rows import FileError, Row
from jitney.cli.options import Hints
from jitney_core.errors import InputError
from tests.cli.files.samples import parameters


def read(folder, heading, *cells, **hints):
    content = "\n".join([heading, *(f'"{cell}"' for cell in cells)])
    return [row[heading] for row in parameters(folder, content, "typed", **hints)]


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("number", ["1.250", "24,50"], [1250, 24.5]),
        ("number", ["1.250", "24.5"], [1.25, 24.5]),
        ("number", ["1,250", "0,125"], [1.25, 0.125]),
        ("number", ["1,250", "1,000,000"], [1250, 1_000_000]),
        ("number", ["1 250,5", "1\u202f250", "1.250.000"], [1250.5, 1250, 1_250_000]),
        ("number", ["1'250.50", "1,25,000", "1.5E+3", "−2", "＋３．０"], [1250.5, 125_000, 1500, -2, 3]),
        ("number", ["$1,250.00", "-$5", "($7.50)", "$ (2)", "8"], [1250, -5, -7.5, -2, 8]),
        ("number", ["1.250 €", "24,50\xa0€", "3,10-"], [1250, 24.5, -3.1]),
        ("number", ["Rs.500", "Rs. 7.5", "Rs 2"], [500, 7.5, 2]),
        ("number", ["Fr. 12.-", "1'250.–", "-3.--"], [12, 1250, -3]),
        ("number", ["1.250,- €", "5,-"], [1250, 5]),
        ("number", ["1 250,50 руб.", "3 руб"], [1250.5, 3]),
        ("number", ["١٢٫٥"], [12.5]),
        ("number", ["EUR 5", "6 EUR"], [5, 6]),
        ("number", ["15%", "7.5 %"], [0.15, 0.075]),
        ("vat_percent", ["19%", "7"], [19, 7]),
        ("whole", ["1,250", "7"], [1250, 7]),
        ("whole", ["5,00", "007"], [5, 7]),
        ("money", ["0,10", "12.345.678.901.234.567,89"], ["0.10", "12345678901234567.89"]),
        ("day", ["03/04/2025", "14/03/2025"], ["2025-04-03", "2025-03-14"]),
        ("day", ["3/4/25", "3/14/25"], ["2025-03-04", "2025-03-14"]),
        ("day", ["2025/4/3", "20250403", "3 Apr 2025", "2025年4月3日", "2025-04-03 00:00"], ["2025-04-03"] * 5),
        ("at", ["03.04.2025 09:30", "14.03.2025 9:30 PM"], ["2025-04-03T09:30:00", "2025-03-14T21:30:00"]),
        ("at", ["Fri Mar 14 2025 09:30:00 GMT-0500 (Eastern Time)"], ["2025-03-14T09:30:00-05:00"]),
        ("hour", ["9:30 PM", "07:05"], ["21:30:00", "07:05:00"]),
        ("flag", ["Y", "n", "WAHR", "0"], [True, False, True, False]),
        ("code", ["00123", "1.250", "1E5"], ["00123", "1.250", "1E5"]),
    ],
)
def test_a_column_settles_how_its_cells_are_read(tmp_path, heading, cells, expected):
    assert read(tmp_path, heading, *cells) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "flag", "hint", "expected"),
    [
        ("number", ["7", "1.250"], "--decimal", {"decimal": ","}, [7, 1250]),
        ("whole", ["7", "1.000"], "--decimal", {"decimal": "."}, [7, 1]),
        ("day", ["4/4/2025", "3/4/2025"], "--date-order", {"date_order": "mdy"}, ["2025-04-04", "2025-03-04"]),
        ("day", ["2025-01-01", "25/03/14"], "--date-order", {"date_order": "ymd"}, ["2025-01-01", "2025-03-14"]),
    ],
)
def test_an_ambiguous_column_is_refused_with_the_flag_that_settles_it(tmp_path, heading, cells, flag, hint, expected):
    with pytest.raises(InputError, match=f"line 3: '{cells[1]}' could be .* {flag}"):
        read(tmp_path, heading, *cells, skip_bad=True)
    assert read(tmp_path, heading, *cells, **hint) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("number", ["1.5", "2,5", "1.250"], "written in both ways"),
        ("day", ["14/03/2025", "03/25/2025", "03/04/2025"], "written in both ways"),
        ("number", ["$5", "€5"], r"mixes \$ and €"),
        ("number", ["15%", "20"], "mixes"),
        *(
            ("number", [cell], "Give a number")
            for cell in ("NaN", "5 kg", "$5k", "1,2,3", "1_000", "12 34", "-(5)", "5¢")
        ),
        ("whole", ["2.5"], "Give a whole number"),
        *(("day", [cell], "Give a date") for cell in ("31/02/2025", "March 2025", "45730", "2025-03-14 09:30")),
        ("at", ["14 Mar 2025 09:30 CST"], "Give a date and time"),
        ("flag", ["maybe"], "true or false"),
        ("code", ["#N/A"], "spreadsheet's error"),
        ("code", ["1,23457E+15"], "has rounded"),
        ("whole", ["1.23457E+15"], "has rounded"),
    ],
)
def test_a_cell_is_never_guessed_at(tmp_path, heading, cells, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, heading, *cells)


def test_a_cell_that_contradicts_the_flag_is_a_bad_row(tmp_path):
    with pytest.raises(InputError, match=r"line 2: The number is '24\.50'"):
        read(tmp_path, "number", "24.50", decimal=",")


def column_of(cells):
    return Column("a.csv", "a", [Row(line, {"a": cell}) for line, cell in enumerate(cells)], Hints())


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.decimals(-(10**8), 10**8, places=2) | st.decimals(0, 999, places=3), min_size=1, max_size=4),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "pt_BR", "sv_SE", "nl_NL"]),
    st.booleans(),
)
def test_a_number_of_any_locale_is_read_rightly_or_found_ambiguous(numbers, locale, as_money):
    options = {"locale": locale, "decimal_quantization": False}
    cells = [format_currency(it, "EUR", **options) if as_money else format_decimal(it, **options) for it in numbers]
    try:
        assert list(map(column_of(cells).number, cells)) == numbers
    except FileError as error:
        assert "do not tell which" in str(error)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%Y.%m.%d", "%b %d, %Y"]),
)
def test_a_date_in_any_order_is_read_rightly_or_found_ambiguous(days, pattern):
    cells = [day.strftime(pattern) for day in days]
    try:
        assert [column_of(cells).moment(cell).date() for cell in cells] == days
    except FileError as error:
        assert "do not tell which" in str(error)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0159.,-+/:()%$ eE'T٣²", "2025", "Mar", "GMT", "999"]), max_size=10).map("".join))
def test_no_cell_breaks_the_reader(cell):
    try:
        number = column_of([cell]).number(cell)
        assert number is None or number.is_finite()
        column_of([cell]).moment(cell)
    except FileError as error:
        assert "could be" in str(error)
