"""What a person sees in a sheet that its values do not tell: hidden rows, merged cells, leading zeros and the like.

calamine gives only values. The rest comes from openpyxl for .xlsx, from xlrd for .xls, and from the attributes of the
cells for .ods.
"""

import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from itertools import product
from xml.etree import ElementTree

from jitney.cli.files.opening import XLS_MARK
from jitney_core.errors import InputError

Place = tuple[int, int]
"""A row and a column, counted from 0."""

DIGIT = "\0"

_MOST_CELLS = 20_000_000
_MOST_MERGED_CELLS = 1_000_000
_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
_LITERALS = re.compile(r'"[^"]*"|\\.')
_CODE_PART = re.compile(r'"([^"]+)"|\\(.)|0')
_CODE_FORMAT = re.compile(rf"(?:{_CODE_PART.pattern}|[- ()])+")
_SHOWN_CODE = re.compile(r"[^\d.,]*(?:0\d|\d+-\d)[\d -]*")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"


@dataclass
class Appearance:
    hidden_rows: set[int] = field(default_factory=set)
    merged: list[tuple[tuple[int, int], int]] = field(default_factory=list)
    """The first and last row of each merged range, and its first column."""
    formulas: list[Place] = field(default_factory=list)
    percentages: set[Place] = field(default_factory=set)
    codes: dict[Place, str] = field(default_factory=dict)
    """How a number that is a code is shown, such as 00123 or A-0042. Each `DIGIT` stands for one of its digits."""
    errors: dict[Place, str] = field(default_factory=dict)

    def add_format(self, place: Place, pattern: str) -> None:
        if "%" in _LITERALS.sub("", pattern):
            self.percentages.add(place)
        elif "00" in pattern and _CODE_FORMAT.fullmatch(pattern):
            self.codes[place] = _CODE_PART.sub(lambda it: it[1] or it[2] or DIGIT, pattern)


def read_appearances(data: bytes, source: str) -> dict[str, Appearance]:
    """By the name of the sheet. Any other format, such as .xlsb, is refused: its hidden rows would become tasks."""
    try:
        if data.startswith(XLS_MARK):
            return _of_xls(data)
        archive = zipfile.ZipFile(io.BytesIO(data))
        if "content.xml" in archive.namelist():
            tables = ElementTree.fromstring(archive.read("content.xml")).iter(f"{_TABLE}table")
            return {table.get(f"{_TABLE}name", ""): _of_ods(table, source) for table in tables}
        if "xl/workbook.xml" in archive.namelist():
            return _of_xlsx(data, source)
        raise InputError(f"{source} cannot be read as a workbook. Save it as .xlsx, .ods or CSV.")
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file.
        advice = "Save it again with no password, or as CSV."
        raise InputError(f"{source} cannot be read as a workbook: {error}. {advice}") from None


def _of_xls(data: bytes) -> dict[str, Appearance]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    appearances = {}
    for sheet in book.sheets():
        appearances[sheet.name] = appearance = Appearance(
            hidden_rows={row for row, info in sheet.rowinfo_map.items() if info.hidden},
            merged=[((top, below - 1), column) for top, below, column, _ in sheet.merged_cells],
        )
        for row in range(sheet.nrows):
            for column in range(sheet.row_len(row)):
                style = book.xf_list[sheet.cell_xf_index(row, column)]
                appearance.add_format((row, column), book.format_map[style.format_key].format_str or "")
    return appearances


def _of_xlsx(data: bytes, source: str) -> dict[str, Appearance]:
    import openpyxl
    from openpyxl.worksheet.cell_range import CellRange

    # openpyxl makes an object of every cell in a merged range, so the ranges are measured before it loads them.
    sizes = (CellRange(found[1].decode()).size for found in _MERGED_RANGE.finditer(data))
    if sum(size["rows"] * size["columns"] for size in sizes) > _MOST_MERGED_CELLS:
        raise InputError(f"{source} has over {_MOST_MERGED_CELLS:,} merged cells, which is the limit. Unmerge them.")
    with warnings.catch_warnings(action="ignore"):  # They are about what saving the file would lose.
        workbook = openpyxl.load_workbook(io.BytesIO(data), keep_links=False)
    appearances = {}
    for sheet in workbook.worksheets:
        appearances[sheet.title] = appearance = Appearance(
            hidden_rows={number - 1 for number, row in sheet.row_dimensions.items() if row.hidden},
            merged=[((it.min_row - 1, it.max_row - 1), it.min_col - 1) for it in sheet.merged_cells.ranges],
        )
        height = width = 0
        # The public iterators create each empty cell that they pass, and a styled sheet can have millions.
        for (row, column), cell in sheet._cells.items():
            if cell.value is None:
                continue
            height, width = max(height, row), max(width, column)
            _check_area(height * width, source)
            place = row - 1, column - 1
            if cell.data_type == "f":
                appearance.formulas.append(place)
            appearance.add_format(place, cell.number_format)
    return appearances


def _of_ods(table: ElementTree.Element, source: str) -> Appearance:
    appearance, row, width = Appearance(), 0, 0
    for element in table.iter(f"{_TABLE}table-row"):
        rows, column = range(row, row := row + _count(element, "rows-repeated")), 0
        for cell in element:
            columns = range(column, column := column + _count(cell, "columns-repeated"))
            text, kind = (
                "".join(it for line in cell.findall(_PARAGRAPH) for it in line.itertext()),
                cell.get(_VALUE_TYPE),
            )
            has_formula = f"{_TABLE}formula" in cell.attrib
            if not (text or kind or has_formula):
                continue
            width = max(width, column)
            _check_area(row * width, source)
            if element.get(f"{_TABLE}visibility", "visible") != "visible":
                appearance.hidden_rows.update(rows)
            if (spanned := _count(cell, "rows-spanned")) > 1:
                appearance.merged.append(((rows[0], rows[0] + spanned - 1), columns[0]))
            places = product(rows, columns)
            if has_formula and text.startswith(("#", "Err:")):
                appearance.errors.update(dict.fromkeys(places, text))
            elif has_formula and not kind and cell.find(_PARAGRAPH) is None:
                appearance.formulas += places
            elif kind == "percentage":
                appearance.percentages.update(places)
            elif kind == "float" and _SHOWN_CODE.fullmatch(text):
                appearance.codes.update(dict.fromkeys(places, text))
    return appearance


def _count(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", "1"))


def _check_area(cells: int, source: str) -> None:
    if cells > _MOST_CELLS:
        raise InputError(f"{source} has a sheet that spans over {_MOST_CELLS:,} cells, which is the limit. Split it.")
