"""Parsing of the HTML tables and the Excel 2003 XML that web applications export with a workbook's extension."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from simindex.errors import ContentError
from simindex.formats.detection import has_entity_declarations
from simindex.formats.limits import MAX_MARKUP_TAG_COUNT, MAX_TABLE_COLUMN_COUNT
from simindex.formats.streams import HEAD_BYTES
from simindex.text.encoding import decode_text

_SPREADSHEET_NAMESPACE = "{urn:schemas-microsoft-com:office:spreadsheet}"
_XML_WORKBOOK_PATTERN = re.compile(rb"<(?:\w+:)?Workbook\s")
_LINE_BREAK_TAGS = ("br", "p", "div", "li", "tr", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre")
_LINE_BREAK_MARKER = "\u2029"
"""Stands for a line break while the newlines of the HTML source are collapsed."""
_MAX_CELL_COUNT = 20_000_000
"""The number of cells in all rows, including the empty ones that spans and indexes imply."""

type _Rows = Iterator[list[str]]


def iter_markup_sheets(data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield the name and the rows of each sheet in `data`. HTML tables are named by their 1-based numbers.

    Raises:
        ContentError: If `data` is malformed XML, has no table, or exceeds a limit.
    """
    if has_entity_declarations(data[:HEAD_BYTES]):
        raise ContentError("over-limit", "XML that declares entities is not read")
    if data.count(b"<") > MAX_MARKUP_TAG_COUNT:
        raise ContentError("over-limit", f"a workbook with more than the limit of {MAX_MARKUP_TAG_COUNT:,} tags")
    iter_sheets = _iter_xml_sheets if _XML_WORKBOOK_PATTERN.search(data, 0, HEAD_BYTES) else _iter_html_sheets
    cell_count = 0
    for sheet_name, rows in iter_sheets(decode_text(data).lstrip().encode()):
        sheet_rows = []
        for row in rows:
            cell_count += len(row)
            if cell_count > _MAX_CELL_COUNT:
                raise ContentError("over-limit", f"a workbook with more than the limit of {_MAX_CELL_COUNT:,} cells")
            sheet_rows.append(row)
        yield sheet_name, sheet_rows


def _iter_xml_sheets(utf8_data: bytes) -> Iterator[tuple[str, _Rows]]:
    try:
        root = etree.fromstring(utf8_data, etree.XMLParser(encoding="utf-8", resolve_entities=False, huge_tree=True))
    except etree.XMLSyntaxError as error:
        raise ContentError("damaged", f"the workbook is damaged or truncated ({error.msg})") from None
    for sheet_number, sheet in enumerate(root.iterfind("{*}Worksheet"), 1):
        if sheet.findtext("{*}WorksheetOptions/{*}Visible") != "SheetVeryHidden":
            rows = map(_parse_xml_row, sheet.iterfind("{*}Table/{*}Row"))
            yield sheet.get(f"{_SPREADSHEET_NAMESPACE}Name") or str(sheet_number), rows


def _parse_xml_row(row: Any) -> list[str]:
    """Return the cells of `row`, with an empty one for each column that an index or a merged cell skips."""
    cells: list[str] = []
    for cell in row.iterfind("{*}Cell"):
        _pad_row(cells, _parse_count(cell, f"{_SPREADSHEET_NAMESPACE}Index") - 1)
        text = "".join(part for value in cell.iterfind("{*}Data") for part in value.itertext())
        is_datetime = cell.find(f"{{*}}Data[@{_SPREADSHEET_NAMESPACE}Type='DateTime']") is not None
        cells.append(text.removesuffix(".000").removesuffix("T00:00:00") if is_datetime else text)
        _pad_row(cells, len(cells) + _parse_count(cell, f"{_SPREADSHEET_NAMESPACE}MergeAcross"))
    return cells


def _iter_html_sheets(utf8_data: bytes) -> Iterator[tuple[str, _Rows]]:
    root = etree.fromstring(utf8_data, etree.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True))
    if root is None or root.find(".//table") is None:
        raise ContentError("not-a-page", "HTML or XML without a table: open it, and save it as .xlsx or CSV")
    etree.strip_elements(root, "script", "style", with_tail=False)
    for table_number, table in enumerate(_iter_data_tables(root), 1):
        yield str(table_number), _iter_html_rows(table)


def _iter_data_tables(parent: Any) -> Iterator[Any]:
    """Yield the outermost tables under `parent`. A single-column table around another is layout, and is entered."""
    for table in _iter_outermost_elements(parent, "table"):
        rows = _iter_outermost_elements(table, "tr")
        is_single_column = all(len(list(_iter_outermost_elements(row, "td", "th"))) <= 1 for row in rows)
        if is_single_column and table.find(".//table") is not None:
            yield from _iter_data_tables(table)
        else:
            yield table


def _iter_outermost_elements(parent: Any, *tags: str) -> Iterator[Any]:
    """Yield the descendants of `parent` that have one of `tags` and are not inside another such descendant."""
    for child in parent:
        if child.tag in tags:
            yield child
        else:
            yield from _iter_outermost_elements(child, *tags)


def _iter_html_rows(table: Any) -> _Rows:
    """Yield the cells of each row of `table`. As in a workbook, a merged cell has its value only at its top left."""
    end_rows_by_column: dict[int, int] = {}
    for row_index, row in enumerate(_iter_outermost_elements(table, "tr")):
        cells: list[str] = []
        for cell in _iter_outermost_elements(row, "td", "th"):
            while end_rows_by_column.get(len(cells), 0) > row_index:
                cells.append("")
            column_index = len(cells)
            cells.append(_extract_cell_text(cell))
            _pad_row(cells, column_index + _parse_count(cell, "colspan"))
            end_row = row_index + _parse_count(cell, "rowspan")
            end_rows_by_column |= dict.fromkeys(range(column_index, len(cells)), end_row)
        yield cells


def _extract_cell_text(cell: Any) -> str:
    """Return the text of the HTML `cell`, with collapsed whitespace and a line for each block."""
    parts = []
    for event, element in etree.iterwalk(cell, events=("start", "end")):
        if element.tag in _LINE_BREAK_TAGS:
            parts.append(_LINE_BREAK_MARKER)
        elif element.tag in ("td", "th"):
            parts.append(" ")
        if event == "start":
            parts.append(element.text or "")
        elif element is not cell:
            parts.append(element.tail or "")
    lines = (" ".join(line.split()) for line in "".join(parts).split(_LINE_BREAK_MARKER))
    return "\n".join(filter(None, lines))


def _parse_count(element: Any, attribute: str) -> int:
    """Return the value of `attribute` if it is a non-negative integer, otherwise 0."""
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() else 0


def _pad_row(cells: list[str], cell_count: int) -> None:
    """Append empty cells until `cells` has `cell_count`. Raise ContentError above MAX_TABLE_COLUMN_COUNT."""
    if cell_count > MAX_TABLE_COLUMN_COUNT:
        raise ContentError("over-limit", f"a row has more than the limit of {MAX_TABLE_COLUMN_COUNT:,} cells")
    cells.extend([""] * (cell_count - len(cells)))
