"""Tables in the sheets of a workbook. A cell gives its stored value, and not the rounded one that is displayed."""

import io
from datetime import date, time, timedelta
from decimal import Decimal

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jitney.cli.display.text import note
from jitney.cli.files.appearance import DIGIT, Appearance, read_appearances
from jitney.cli.files.cells import amount_readings
from jitney.cli.files.rows import Columns, FileTable
from jitney.cli.files.tables import SAMPLE_LINES, GridLine, known_header, likely_header, table_of
from jitney_core import values
from jitney_core.errors import InputError, nearest
from jitney_core.values import Json

_DIGITS = 15
"""What a spreadsheet keeps of a number."""


def read_workbook(data: bytes, source: str, columns: Columns, wanted: str | None) -> list[FileTable]:
    """The sheet that is `wanted`, or else each visible one that has a table. A note names each sheet left out."""
    try:
        # This comes first because it refuses a sheet that is too large, for which calamine would run out of memory.
        appearances = read_appearances(data, source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        grids = {
            name: _records(
                workbook.get_sheet_by_name(name, load_merged_cells=False), appearances.get(name, Appearance())
            )
            for name in _sheet_names(workbook, source, wanted)
        }
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook: {error}. Save it as .xlsx or CSV.") from None
    headers = {name: known_header(grid[:SAMPLE_LINES], columns) for name, grid in grids.items()}
    if not (columns.needed and any(headers.values())):
        headers = {name: headers[name] or likely_header(grid[:SAMPLE_LINES]) for name, grid in grids.items()}
    label = "{}, sheet {!r}" if len(workbook.sheet_names) > 1 else "{}"
    tables = {
        name: table_of(label.format(source, name), header, grids[name][header.line :], columns)
        for name, header in headers.items()
        if header
    }
    tables = {name: table for name, table in tables.items() if table.rows}
    unread = [name for name in workbook.sheet_names if name not in tables and grids.get(name, True)]
    if unread and not wanted:
        note(f"{source}: these sheets are hidden or hold no fitting table: {', '.join(unread)}. --sheet reads one.")
    return list(tables.values())


def _sheet_names(workbook: CalamineWorkbook, source: str, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]:
        return names
    raise InputError(f"{source} has no sheet {wanted!r}. {nearest(wanted, workbook.sheet_names)}")


def _records(sheet: CalamineSheet, appearance: Appearance) -> list[GridLine]:
    grid: list[list[object]] = list(sheet.to_python(False, preserve_errors=True, empty_as_none=True))  # type: ignore[arg-type]
    faults: dict[int, str] = {}
    for row, column in appearance.formulas:
        if row >= len(grid) or column >= len(grid[row]) or grid[row][column] is None:
            faults[row] = f"Cell {column + 1} has a formula, and no result. Open the file in a spreadsheet and save it."
    for (top, bottom), column in appearance.merged:
        value = grid[top][column] if top < len(grid) and column < len(grid[top]) else None
        for row in range(top + 1, min(bottom + 1, len(grid))):
            if value is None or all(cell is None for cell in grid[row]):
                continue
            # A label holds for each row that it spans. An amount may be for all of them together.
            if amount_readings(str(value)):
                faults[row] = f"Cell {column + 1} is merged with the number above it. Give each row its own."
            else:
                grid[row][column] = value
    records = []
    for row in range(max(len(grid), max(faults, default=-1) + 1)):
        stored = grid[row] if row < len(grid) else []
        cells = [_cell(value, appearance, (row, column)) for column, value in enumerate(stored)]
        while cells and cells[-1] == "":
            cells.pop()
        if cells and row in appearance.hidden_rows:
            faults[row] = "This row is hidden or filtered out. Show it, or delete it."
        records.append(GridLine(row + 1, cells, faults.get(row, "")))
    return records


def _cell(value: object, appearance: Appearance, place: tuple[int, int]) -> Json:
    match appearance.errors.get(place, value):
        case None:
            return ""
        case str() as text:
            return text.strip()
        case CellError() as error:
            return error.value
        case date() | time() as moment:
            return moment.isoformat()
        case timedelta() | bool():
            return values.to_json(value)
    number = Decimal(f"{value:.{_DIGITS}g}")  # So that the result of 0.1 + 0.2 is 0.3.
    if place in appearance.percentages:
        percent = f"{number.scaleb(2):f}"
        return f"{percent}0%" if percent[-4:-3] == "." else f"{percent}%"  # 1.125 would have a second reading.
    if abs(number) >= 10**_DIGITS:
        return f"{number:E}"  # Its last digits are lost, and in this form it is refused as a code.
    if number % 1:
        return float(number)
    return _code(int(number), appearance.codes[place]) if place in appearance.codes and number >= 0 else int(number)


def _code(number: int, template: str) -> str:
    """Digits beyond those of the template go with its first."""
    before, *others = template.split(DIGIT)
    digits = str(number).zfill(len(others))
    spare = len(digits) - len(others) if others else 0
    return before + digits[:spare] + "".join(map(str.__add__, digits[spare:], others))
