"""What a retained row of a workbook preserves when rows above it are removed."""

import io
import re
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

from simindex import PageError, dedupe
from simindex.deduplication.writers.xlsx_references import RowShift, shift_formula
from tests.support.samples import generate_text

TEXTS = [generate_text(seed, 40) for seed in (1, 1, 2, 3)]
"""These are in rows 2 to 5. Row 3 is removed, so rows 4 and 5 become 3 and 4."""
PNG_IMAGE = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010800000000"
    "3a7e9b550000000a49444154789c636000000002000148afa4710000000049454e44ae426082"
)
SHEET_PART = "xl/worksheets/sheet1.xml"


@pytest.fixture
def workbook(tmp_path):
    workbook = xlsxwriter.Workbook(tmp_path / "in.xlsx")
    sheet = workbook.add_worksheet("My rows")
    sheet.write_row("A1", ["text", "amount", "extra"])
    sheet.write_column("A2", TEXTS)
    sheet.write_column("B2", [10, 20, 30, 40])
    yield workbook
    if not workbook.fileclosed:
        workbook.close()


@pytest.fixture
def sheet(workbook):
    return workbook.worksheets()[0]


@pytest.fixture
def run_dedupe(workbook, tmp_path):
    """A function that saves `workbook`, applies `edit_xml` to each part, and returns the path of the output."""

    def save_and_dedupe(edit_xml=lambda xml: xml):
        workbook.close()
        parts = read_parts(tmp_path / "in.xlsx")
        with ZipFile(tmp_path / "in.xlsx", "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, edit_xml(content))
        dedupe(tmp_path / "in.xlsx", tmp_path / "out.xlsx", removed=tmp_path / "removed.xlsx")
        return tmp_path / "out.xlsx"

    return save_and_dedupe


def read_parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def load_sheet(path, **options):
    return openpyxl.load_workbook(path, **options).active


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("B4*2+$B$5", "B3*2+$B$4"),
        ("SUM(B2:B5,B3:B4,4:5,B:B,B2:B1048576)", "SUM(B2:B4,B3:B3,3:4,B:B,B2:B1048576)"),
        ("'It''s'!B4+Other!B4:B5+[1]Rows!B4", "'It''s'!B3+Other!B4:B5+[1]Rows!B4"),
        ('LOG10(B4)&"B4"&Table[B4]&1E5&TAX_B4', 'LOG10(B3)&"B4"&Table[B4]&1E5&TAX_B4'),
        ("SUM('Q4 A4'!B:B)", "SUM('Q4 A4'!B:B)"),
        ("B3", "#REF!"),
    ],
)
def test_shift_formula_adjusts_only_references(formula, expected):
    shifts_by_sheet = {"Rows": RowShift([3]), "It's": RowShift([3]), "Other": RowShift()}

    assert shift_formula(formula, shifts_by_sheet, "Rows") == (expected, "#REF!" in expected)


def test_formula_is_preserved_with_or_without_stored_result(sheet, run_dedupe):
    sheet.write_formula("C4", "=B4*2", None, 60)
    sheet.write_formula("C5", "=B5*2", None, "")

    output_path = run_dedupe()

    assert [cell.value for cell in load_sheet(output_path)["C"][2:]] == ["=B3*2", "=B4*2"]
    assert load_sheet(output_path, data_only=True)["C3"].value == 60


def test_shared_formula_outlives_its_first_cell(sheet, run_dedupe):
    sheet.write_formula("C3", "=FIRST")
    sheet.write_formula("C4", "=NEXT")

    output_path = run_dedupe(
        lambda xml: xml.replace(b"<f>FIRST", b'<f t="shared" ref="C3:C4" si="0">B3*2').replace(
            b"<f>NEXT", b'<f t="shared" si="0">'
        )
    )

    assert load_sheet(output_path)["C3"].value == "=B3*2"


def test_formula_on_removed_row_becomes_its_value(sheet, run_dedupe, caplog):
    sheet.write_formula("C4", "=B3+1", None, 21)

    assert load_sheet(run_dedupe())["C3"].value == 21
    assert "My rows!C4" in caplog.text


def test_formula_on_removed_row_without_value_is_refused(sheet, run_dedupe, tmp_path):
    sheet.write_formula("C4", "=B3+1", None, "")

    with pytest.raises(PageError, match="My rows!C4 refer to removed rows"):
        run_dedupe()

    assert list(tmp_path.iterdir()) == [tmp_path / "in.xlsx"]


def test_other_sheets_and_defined_names_follow_rows(workbook, run_dedupe):
    workbook.add_worksheet("Totals").write_formula("A1", "=SUM('My rows'!B2:B5)")
    workbook.define_name("Last", "='My rows'!$B$5")

    output = openpyxl.load_workbook(run_dedupe())

    assert output["Totals"]["A1"].value == "=SUM('My rows'!B2:B4)"
    assert output.defined_names["Last"].value == "'My rows'!$B$4"


@pytest.mark.parametrize(("source_range", "expected_range"), [("C3:C5", "C3:C4"), ("C3:C4", "")])
def test_merged_range_retains_value_of_removed_first_row(sheet, run_dedupe, source_range, expected_range):
    sheet.merge_range(source_range, "March")

    output = load_sheet(run_dedupe())

    assert output["C3"].value == "March"
    assert str(output.merged_cells) == expected_range


def test_hidden_row_stays_hidden(sheet, run_dedupe):
    sheet.set_row(4, None, None, {"hidden": True})

    dimensions = load_sheet(run_dedupe()).row_dimensions

    assert [number for number, dimension in dimensions.items() if dimension.hidden] == [4]


def test_notes_follow_rows(sheet, run_dedupe):
    sheet.write_comment("A3", "removed")
    sheet.write_comment("A5", "retained")

    output_path = run_dedupe()

    assert [cell.comment and cell.comment.text for cell in load_sheet(output_path)["A"]] == [None] * 3 + ["retained"]
    assert re.findall(rb"<x:Row>(\d+)", read_parts(output_path)["xl/drawings/vmlDrawing1.vml"]) == [b"3"]


def test_tables_and_rules_follow_rows(workbook, sheet, run_dedupe):
    sheet.add_table("A1:B5", {"columns": [{"header": "text"}, {"header": "amount"}]})
    sheet.conditional_format("B3:B5", {"type": "formula", "criteria": "=$B3>25", "format": workbook.add_format()})
    sheet.data_validation("C3", {"validate": "list", "source": ["a", "b"]})

    output_path = run_dedupe()

    output = load_sheet(output_path)
    assert output.tables["Table1"].ref == "A1:B4"
    assert [(str(item.sqref), item.rules[0].formula) for item in output.conditional_formatting] == [
        ("B3:B4", ["$B3>25"])
    ]
    assert b"dataValidation" not in read_parts(output_path)[SHEET_PART]


def test_chart_follows_rows(workbook, sheet, run_dedupe):
    chart = workbook.add_chart({"type": "bar"})
    chart.add_series({"values": "='My rows'!$B$2:$B$5"})
    sheet.insert_chart("E3", chart)

    assert b"'My rows'!$B$2:$B$4" in read_parts(run_dedupe())["xl/charts/chart1.xml"]


def test_pictures_follow_rows(sheet, run_dedupe):
    for cell in "C3", "C5":
        sheet.insert_image(cell, "dot.png", {"image_data": io.BytesIO(PNG_IMAGE)})

    parts = read_parts(run_dedupe())

    assert parts["xl/media/image1.png"] == PNG_IMAGE
    assert re.findall(rb"<xdr:row>(\d+)", parts["xl/drawings/drawing1.xml"]) == [b"3", b"3"]


def test_styled_cell_in_last_row_adds_no_cells(workbook, sheet, run_dedupe):
    sheet.write_blank("Z1048576", None, workbook.add_format({"bold": True}))

    sheet_xml = read_parts(run_dedupe())[SHEET_PART]

    assert re.findall(rb'<row r="(\d+)"', sheet_xml) == [b"1", b"2", b"3", b"4", b"1048575"]


def test_strict_workbook_stays_strict(run_dedupe):
    def convert_to_strict(xml):
        pattern = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
        return re.sub(pattern, rb"http://purl.oclc.org/ooxml/\1/", xml)

    sheet_xml = read_parts(run_dedupe(convert_to_strict))[SHEET_PART]

    assert b'xmlns="http://purl.oclc.org/ooxml/spreadsheetml/main"' in sheet_xml
    assert re.findall(rb'<c r="B\d"><v>(\d+)', sheet_xml) == [b"10", b"30", b"40"]


def test_cells_without_coordinates_are_numbered(run_dedupe):
    output_path = run_dedupe(lambda xml: re.sub(rb' r="[A-Z]?\d+"', b"", xml))

    assert [cell.value for cell in load_sheet(output_path)["B"]] == ["amount", 10, 30, 40]


def test_output_has_no_text_of_removed_row(sheet, run_dedupe):
    sheet.write("C3", "only in the removed row")

    assert b"only in the removed row" not in b"".join(read_parts(run_dedupe()).values())
