"""Builders of minimal files in each format, and sample data that several modules share."""

import csv
import io
import zipfile

import xlsxwriter

from tests.support.samples import DATA_DIRECTORY, generate_chinese_text

SAVED_DIRECTORY = DATA_DIRECTORY / "saved"
"""Two articles, in English and in Chinese, as real programs saved them in each format."""

PDF_FULL_PAGE_IMAGE = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n"
"""The content stream of a scanned page."""

EPUB_MEMBERS = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="b/book.opf"/></container>',
    "b/book.opf": (
        "<package><metadata><title>Mills</title><date>2024-03-25</date></metadata><manifest>"
        '<item id="1" href="z%201.html"/><item id="2" href="a.html"/></manifest>'
        '<spine><itemref idref="1"/><itemref idref="2"/></spine></package>'
    ),
    "b/z 1.html": "<html><head><title/></head><body><p>The <b>m</b>ill&nbsp;turns.<p>Again.",
    "b/a.html": "<p><ruby>粮<rt>liang</rt></ruby>仓</p>",
}
"""A book whose spine order is the reverse of the alphabetical order of its chapters."""

MARKDOWN_BODY = "The **mill** [turns](https://town.example/a)\nagain.![wheel](w.png)\n\n- 河边的\n  粮仓\n"
MARKDOWN_PLAIN_TEXT = "The mill turns again.\n河边的粮仓"

TABLE_HEADER = ["编号", "标题", "正文", "发布时间", "栏目"]
"""Chinese column names for id, title, text, date and section."""
TABLE_ROWS = [
    ["007", "粮仓改成图书馆", f'{generate_chinese_text(1)}\n他说："好, 很好; 真好"', "2024-03-25", "本地"],
    ["010", "渡船又开了", generate_chinese_text(2), "2024-04-01", "交通"],
    ["011", "磨坊", generate_chinese_text(3), "2024-04-02", "本地"],
]
TABLE = [TABLE_HEADER, *TABLE_ROWS]
TABLE_PAGE_FIELDS = [(key, title, text, date, {"栏目": section}) for key, title, text, date, section in TABLE_ROWS]
"""The expected result of `get_page_fields` for the pages of TABLE."""


def get_page_fields(pages):
    """Return (url, title, content, date, metadata) for each of `pages`."""
    return [(page.url, page.title, page.content, page.date, page.metadata) for page in pages]


def build_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def build_xlsx(**rows_by_sheet_name):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy/m/d", "strings_to_urls": False}) as workbook:
        for sheet_name, rows in rows_by_sheet_name.items():
            sheet = workbook.add_worksheet(sheet_name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
    return buffer.getvalue()


def build_pdf(*pages, trailer="", forms=()):
    """Return a PDF. Each of `pages` is a content stream, or a list of (y coordinate, text) lines.

    `forms` are the content streams of form XObjects named /F0, /F1 and so on. `trailer` adds trailer entries.
    """
    # Objects 1 to 3 are the catalog, page tree and font. The forms follow, and then two objects for each page.
    first_form_id = 4
    first_page_id = first_form_id + len(forms)
    form_references = "".join(f"/F{index} {first_form_id + index} 0 R " for index in range(len(forms)))
    page_references = " ".join(f"{first_page_id + 2 * index} 0 R" for index in range(len(pages)))
    resources = f"/Resources <</Font <</H 3 0 R>> /XObject <<{form_references}>>>>"

    objects = [
        "<</Type /Catalog /Pages 2 0 R>>",
        f"<</Type /Pages /Kids [{page_references}] /Count {len(pages)}>>",
        "<</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>",
    ]
    for form in forms:
        objects.append(_format_pdf_stream(form, f"/Subtype /Form /BBox [0 0 600 800] {resources}"))
    for page in pages:
        stream_id = len(objects) + 2
        objects.append(f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] {resources} /Contents {stream_id} 0 R>>")
        objects.append(_format_pdf_stream(page if isinstance(page, str) else _format_pdf_lines(page)))

    body = "".join(f"{object_id} 0 obj\n{source}\nendobj\n" for object_id, source in enumerate(objects, start=1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R {trailer}>>\n%%EOF\n".encode()


def _format_pdf_lines(lines):
    return "".join(f"BT /H 10 Tf 50 {y_coordinate} Td ({text}) Tj ET\n" for y_coordinate, text in lines)


def _format_pdf_stream(content, dictionary_entries=""):
    return f"<<{dictionary_entries} /Length {len(content)}>>\nstream\n{content}\nendstream"


def build_zip(content_by_member_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member_name, content in content_by_member_name.items():
            archive.writestr(member_name, content)
    return buffer.getvalue()


def build_docx(body_xml, extra_members=()):
    document_xml = f'<document xmlns="urn:w"><body>{body_xml}</body></document>'
    return build_zip({"[Content_Types].xml": "<Types/>", "word/document.xml": document_xml, **dict(extra_members)})


def build_singlefile_html(body):
    """Return a page as SingleFile would have saved it from https://town.example/a on 2024-03-25."""
    comment = (
        " Page saved with SingleFile \n"
        " url: https://town.example/a?utm_source=x \n"
        " saved date: Mon Mar 25 2024 10:00:00 GMT+0800 (中国标准时间)\n"
    )
    return f"<!DOCTYPE html> <html lang=en><!--\n{comment}--><meta charset=utf-8><title>Mill</title>{body}"
