"""Workbooks that are encrypted, have hidden sheets, or are HTML or XML with a workbook's extension."""

import io
from html import escape

import pytest
import xlsxwriter

from tests.formats.helpers import SAVED_DIRECTORY, TABLE, TABLE_PAGE_FIELDS, build_zip, get_page_fields

XLS_BOF_PREFIX = b"\x09\x08\x10\0\0\x06\x05\0"
XLS_BOF_BYTES = 20
HTML_TABLE = "<table>{}</table>".format(
    "".join("<tr>" + "".join(f"<td>\n {escape(cell).replace('\n', '<br>')}" for cell in row) for row in TABLE)
)
XML_ROWS = "".join(
    "<Row>" + "".join(f"<Cell><Data>{escape(cell)}</Data></Cell>" for cell in row) + "</Row>" for row in TABLE
)


def build_xml_workbook(rows_xml):
    namespace = "urn:schemas-microsoft-com:office:spreadsheet"
    return (
        f'<?xml version="1.0"?><Workbook xmlns="{namespace}" xmlns:ss="{namespace}">'
        f'<Worksheet ss:Name="稿件"><Table>{rows_xml}</Table></Worksheet></Workbook>'
    )


MARKUP_WORKBOOKS = {
    "fragment": HTML_TABLE,
    "document": f"<html><h1>三月稿件</h1>{HTML_TABLE}</html>",
    "utf-16": HTML_TABLE.encode("utf-16"),
    "layout table": f"<table><tr><td>三月稿件<tr><td>{HTML_TABLE}</table>",
    "title row": HTML_TABLE.replace("<table>", "<table><thead><tr><th colspan=5>三月稿件</thead>"),
    "excel 2003 xml": build_xml_workbook(XML_ROWS),
}


def test_markup_workbook_in_gbk_is_decoded(read_items):
    # Encoding detection needs natural text, not the random characters of TABLE.
    text = "河边那座空了二十年的粮仓，上个月改成了镇里的第一座图书馆。施工队保留了原来的木梁和青砖。"
    html = f'<html><meta charset="gbk"><table><tr><th>标题<th>正文<tr><td>粮仓改成图书馆<td>{text}</table></html>'

    (page,) = read_items(html.encode("gbk"), "a.xls")

    assert page.content == text


@pytest.mark.parametrize("variant", MARKUP_WORKBOOKS)
def test_markup_workbook_yields_page_for_each_row(read_items, variant):
    assert get_page_fields(read_items(MARKUP_WORKBOOKS[variant], "a.xls")) == TABLE_PAGE_FIELDS


def test_html_workbook_spans_do_not_shift_columns(read_items):
    rows = "<tr><td>desk<td>id<td>text<tr><td rowspan=2>a<td>1<td>one<tr><td>2<td>two<tr><td colspan=2>b<td>three"
    pages = read_items(f"<table>{rows}</table>", "a.xls")
    assert [(page.record_id, page.content) for page in pages] == [("1", "one"), ("2", "two"), (None, "three")]


def test_html_workbook_nested_table_is_text_of_its_cell(read_items):
    cell = "<p>The <b>m</b>ill<script>x()</script></p><table><tr><td>a<td>b</table>"
    [page] = read_items(f"<table><tr><td>id<td>text<tr><td>1<td>{cell}</table>", "a.xls")
    assert page.content == "The mill\na b"


def test_xml_workbook_cell_index_skips_columns(read_items):
    header = "".join(f"<Cell><Data>{name}</Data></Cell>" for name in ("id", "text", "date"))
    row = (
        '<Cell ss:Index="2"><Data>one</Data></Cell><Cell><Data ss:Type="DateTime">2024-03-25T00:00:00.000</Data></Cell>'
    )
    [page] = read_items(build_xml_workbook(f"<Row>{header}</Row><Row>{row}</Row>"), "a.xls")
    assert (page.content, page.date) == ("one", "2024-03-25")


@pytest.mark.parametrize(
    ("data", "expected_code"),
    [
        ("<html><p>Please log in.</p></html>", "not-a-page"),
        ("<table><tr><td colspan=999999999>a</table>", "over-limit"),
        (build_xml_workbook(XML_ROWS)[:-40], "damaged"),
    ],
    ids=["no table", "huge span", "truncated xml"],
)
def test_markup_workbook_reports_cause_of_failure(read_items, data, expected_code):
    [failure] = read_items(data, "a.xls")
    assert failure.code == expected_code


def test_workbook_very_hidden_sheet_is_not_read(read_items):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        for name in "visible", "hidden", "very hidden":
            workbook.add_worksheet(name).write_column(0, 0, ["text", name])
        workbook.get_worksheet_by_name("hidden").hide()
        workbook.get_worksheet_by_name("very hidden").very_hidden()
    assert [page.content for page in read_items(buffer.getvalue(), "a.xlsx")] == ["visible", "hidden"]


def test_workbook_encrypted_xls_needs_password(read_items):
    data = bytearray((SAVED_DIRECTORY / "articles.xls").read_bytes())
    second_record_offset = data.index(XLS_BOF_PREFIX) + XLS_BOF_BYTES
    # A FilePass record that declares RC4 encryption.
    data[second_record_offset : second_record_offset + 6] = b"\x2f\0\x02\0\x01\0"
    [failure] = read_items(bytes(data), "a.xls")
    assert failure.code == "encrypted"


def test_workbook_encrypted_ods_needs_password(read_items):
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>",
        "content.xml": bytes(range(256)),
    }
    [failure] = read_items(build_zip(members), "a.ods")
    assert failure.code == "encrypted"
