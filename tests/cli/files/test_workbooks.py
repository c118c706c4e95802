import io
import zipfile
from datetime import date, datetime, time

import pytest
import xlwt

from jitney_core.errors import InputError
from tests.cli.files.samples import ods, parameters, xlsx, zipped

ROWS = [("Order", "Amount"), ("A-1", 24.5), ("A-2", 1.25)]
PAID = [{"order": "A-1", "amount": 24.5}, {"order": "A-2", "amount": 1.25}]


def number(value, shown="", kind="float", more=""):
    return f'office:value-type="{kind}" office:value="{value}" {more}', shown or value


@pytest.mark.parametrize(
    ("heading", "value", "pattern", "expected"),
    [
        ("day", date(2025, 4, 3), "mm/dd/yy", "2025-04-03"),
        ("at", datetime(2025, 4, 3, 9, 30), "d.m.yyyy h:mm", "2025-04-03T09:30:00"),
        ("hour", time(9, 30), "h:mm", "09:30:00"),
        ("number", 1.125, '#,##0.00 "€"', 1.125),
        ("number", 0.1 + 0.2, "General", 0.3),
        ("number", 0.01125, "0.0%", 0.01125),
        ("number", 15, '0"%"', 15),
        ("vat_percent", 0.19, "0%", 19),
        ("code", 123, "00000", "00123"),
        ("code", 123456789012345, "General", "123456789012345"),
        ("code", 42, '"A-"0000', "A-0042"),
        ("code", 12345678, r"000\-0000", "1234-5678"),
        ("whole", 123, "00000", 123),
        ("flag", False, "General", False),
    ],
)
def test_a_cell_gives_its_value_whatever_its_format(tmp_path, heading, value, pattern, expected):
    data = xlsx([heading], [value], change=lambda sheet: setattr(sheet["A2"], "number_format", pattern))
    assert parameters(tmp_path, data, "typed") == [{heading: expected}]


def test_a_title_margins_and_totals_are_no_tasks(tmp_path):
    rows = [["Refunds, March"], [], *([None, *row] for row in ROWS), [], [None, "Total", 25.75]]
    assert parameters(tmp_path, xlsx(*rows, change=lambda sheet: sheet.merge_cells("A1:C1"))) == PAID


def test_a_formula_gives_its_saved_result_even_an_empty_one(tmp_path):
    archive = zipfile.ZipFile(io.BytesIO(xlsx(("order", "amount", "dry_run"), ("A-1", "=49/2", "=T(1)"))))
    members = {name: archive.read(name).decode() for name in archive.namelist()}
    before, _, after = members["xl/worksheets/sheet1.xml"].partition('<c r="B2"')
    cells = '<c r="B2"><f>49/2</f><v>24.5</v></c><c r="C2" t="str"><f>T(1)</f><v></v></c>'
    members["xl/worksheets/sheet1.xml"] = before + cells + after[after.index("</row>") :]
    assert parameters(tmp_path, zipped(members)) == PAID[:1]


def test_a_merged_amount_is_not_paid_twice_even_as_text(tmp_path):
    data = xlsx(ROWS[0], ("A-1", "24,50 €"), ("A-2",), change=lambda sheet: sheet.merge_cells("B2:B3"))
    assert parameters(tmp_path, data, skip_bad=True) == PAID[:1]


def test_a_merged_label_holds_for_each_of_its_rows(tmp_path):
    data = xlsx(*ROWS, change=lambda sheet: sheet.merge_cells("A2:A3"))
    assert [row["order"] for row in parameters(tmp_path, data)] == ["A-1", "A-1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.merge_cells("B2:B3"), "merged with the number above"),
        (lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True), "hidden or filtered"),
        (lambda sheet: sheet.cell(3, 2, "=B2*2"), "a formula, and no result"),
        (lambda sheet: sheet.cell(3, 2, "#DIV/0!"), "spreadsheet's error"),
        (lambda sheet: sheet.cell(3, 1, 4111111111111111), "has rounded"),
    ],
)
def test_a_row_that_is_not_what_it_seems_is_a_bad_row(tmp_path, change, message):
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        parameters(tmp_path, xlsx(*ROWS, change=change))
    assert parameters(tmp_path, xlsx(*ROWS, change=change), skip_bad=True) == PAID[:1]


def test_of_several_sheets_only_the_one_that_fits_is_read_unasked(tmp_path, capsys):
    def with_sheet(*rows, state="visible"):
        def change(sheet):
            other = sheet.parent.create_sheet("April", 0)
            other.sheet_state = state
            for row in rows:
                other.append(row)

        return xlsx(*ROWS, change=change)

    assert parameters(tmp_path, with_sheet(("Who", "When"), ("Ana", "May"))) == PAID
    assert "April" in capsys.readouterr().err
    assert parameters(tmp_path, with_sheet(*ROWS[:2], state="hidden")) == PAID
    with pytest.raises(InputError, match=r"'April', 'Sheet'\. Choose one with --sheet"):
        parameters(tmp_path, with_sheet(*ROWS[:2]))
    assert parameters(tmp_path, with_sheet(*ROWS[:2]), sheet="april") == PAID[:1]


def test_an_open_document_sheet_is_read_alike(tmp_path):
    day = 'office:value-type="date" office:date-value="2025-04-03"', "03.04.25"
    row = [number(123, "00123"), number(0.19, "19 %", "percentage"), number(1250, "1.250 €", "currency"), day]
    data = ods(["Code", "VAT percent", "Number", "Day"], ('table:number-rows-repeated="2"', row))
    expected = {"code": "00123", "vat_percent": 19, "number": 1250, "day": "2025-04-03"}
    assert parameters(tmp_path, data, "typed") == [expected] * 2


def test_an_open_document_sheet_has_the_same_bad_rows(tmp_path):
    error = 'table:formula="of:=1/0" office:value-type="float" office:value="0"', "#DIV/0!"
    data = ods(["order", "amount"], ('table:visibility="filter"', ["A-1", number(5)]), ["A-2", error])
    with pytest.raises(InputError, match=r"line 2: This row is hidden.*\n.*line 3: The amount is '#DIV/0!'"):
        parameters(tmp_path, data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (xlsx(*ROWS, change=lambda sheet: sheet.cell(1_000_000, 16_000, "x")), "spans over"),
        (xlsx(*ROWS, change=lambda sheet: sheet.merged_cells.add("C1:XFD9999")), "merged cells"),
        (ods(('table:number-rows-repeated="999999999"', ["x"])), "spans over"),
        (xlsx(*ROWS)[:900], "cannot be unpacked"),
        (zipped({"xl/workbook.xml": "<"}), "cannot be read as a workbook"),
        (zipped({"notes.txt": "Hello"}), "cannot be read as a workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read as a workbook"),
        (xlsx(), "has no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_that_cannot_be_read_is_refused_with_the_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        parameters(tmp_path, data)


def test_an_old_xls_is_read_as_it_is_shown(tmp_path, capsys):
    sheet = (book := xlwt.Workbook()).add_sheet("Refunds")
    for row, (order, amount) in enumerate([("Order", "Amount"), (42, 24.5), (43, 7)]):
        sheet.write(row, 0, order, xlwt.easyxf(num_format_str="00000"))
        sheet.write(row, 1, amount)
    sheet.row(2).hidden = True
    book.save(data := io.BytesIO())
    assert parameters(tmp_path, data.getvalue(), name="a.xls", skip_bad=True) == [{"order": "00042", "amount": 24.5}]
    assert "line 3: This row is hidden" in capsys.readouterr().err


def test_a_workbook_whose_hidden_rows_cannot_be_told_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        parameters(tmp_path, zipped({"xl/workbook.bin": ""}), name="a.xlsb")
