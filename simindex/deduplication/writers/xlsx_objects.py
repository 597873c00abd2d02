"""The objects of a workbook that refer to rows: merged ranges, links, rules, tables, notes, pictures and charts."""

from collections.abc import Mapping
from typing import Any

from simindex.deduplication.writers.xlsx_package import XlsxPackage, get_local_name, remove_element
from simindex.deduplication.writers.xlsx_references import RowShift, shift_formula

_RULE_FORMULA_TAGS = frozenset({"formula", "formula1", "formula2", "f", "calculatedColumnFormula", "totalsRowFormula"})
_STRUCTURAL_RANGE_TAGS = frozenset({"dimension", "table", "autoFilter", "location", "selection"})
"""The elements that must remain even if all rows of their range are deleted."""
_LIST_TAGS = frozenset(
    {
        *("mergeCells", "hyperlinks", "dataValidations", "conditionalFormattings", "ignoredErrors", "protectedRanges"),
        *("sparklines", "sparklineGroup", "sparklineGroups", "ext", "extLst"),
    }
)
"""The elements that are invalid without a child."""
_SHEET_PART_KINDS = ("table", "pivotTable", "comments", "threadedComment", "drawing")
_NOTE_ANCHOR_ROW_INDEXES = (2, 6)
"""The top and the bottom row among the comma-separated numbers of a note's anchor."""


def shift_sheet_objects(
    package: XlsxPackage, sheet_name: str, sheet_part: str, shifts_by_sheet: Mapping[str, RowShift]
) -> None:
    """Adjust everything but the cells of the sheet `sheet_name`, in `sheet_part` and in the parts related to it."""
    shift = shifts_by_sheet[sheet_name]
    sections = [section for section in package.load_part(sheet_part) if get_local_name(section) != "sheetData"]
    sections += map(package.load_part, package.list_related_parts(sheet_part, *_SHEET_PART_KINDS))
    for element in [element for section in sections for element in section.iter("{*}*")]:
        _shift_element_formulas(element, sheet_name, shifts_by_sheet)
        if shift.deleted_rows:
            _shift_element_ranges(element, shift)

    for drawing_part in package.list_related_parts(sheet_part, "drawing"):
        for chart_part in package.list_related_parts(drawing_part, "chart", "chartEx"):
            for formula in package.load_part(chart_part).iter("{*}f"):
                formula.text, _ = shift_formula(formula.text or "", shifts_by_sheet)
    if shift.deleted_rows:
        for notes_part in package.list_related_parts(sheet_part, "vmlDrawing"):
            _shift_note_shapes(package.load_part(notes_part), shift)


def shift_workbook_objects(package: XlsxPackage, shifts_by_sheet: Mapping[str, RowShift]) -> None:
    """Adjust the defined names and the sources of pivot tables, and have formulas calculated on the next load."""
    workbook = package.load_part(package.workbook_part)
    for defined_name in workbook.iter("{*}definedName"):
        defined_name.text, _ = shift_formula(defined_name.text or "", shifts_by_sheet)
    for cache_part in package.list_related_parts(package.workbook_part, "pivotCacheDefinition"):
        for source in package.load_part(cache_part).iter("{*}worksheetSource"):
            if source.get("ref") and (shift := shifts_by_sheet.get(source.get("sheet"))):
                source.set("ref", shift.shift_anchor(source.get("ref")))
    # The calculation chain lists cells by position. Excel rebuilds a missing one, but rejects a wrong one.
    package.remove_related_parts(package.workbook_part, "calcChain")
    for properties in workbook.iter("{*}calcPr"):
        properties.set("fullCalcOnLoad", "1")


def _shift_element_formulas(element: Any, sheet_name: str, shifts_by_sheet: Mapping[str, RowShift]) -> None:
    """Adjust the formula of a rule, a table column or a link within the workbook, if `element` has one."""
    tag = get_local_name(element)
    if tag in _RULE_FORMULA_TAGS and element.text:
        element.text, _ = shift_formula(element.text, shifts_by_sheet, sheet_name, is_rule=True)
    elif tag == "hyperlink" and element.get("location") and not any(name.endswith("}id") for name in element.attrib):
        location, _ = shift_formula(element.get("location"), shifts_by_sheet, sheet_name, is_rule=True)
        element.set("location", location)


def _shift_element_ranges(element: Any, shift: RowShift) -> None:
    """Adjust the rows that `element` applies to, and remove it if all of them are deleted."""
    tag = get_local_name(element)
    if tag == "sqref":
        element.text = shift.shift_range_list(element.text or "")
        if not element.text:
            _remove_list_item(element.getparent())
    elif tag == "brk" and get_local_name(element.getparent()) == "rowBreaks":
        element.set("id", str(_shift_row_index(element.get("id", "0"), shift)))
    elif tag in ("twoCellAnchor", "oneCellAnchor") and _is_deleted_picture(element, shift):
        remove_element(element)
    elif tag == "row" and element.text:  # A corner of a picture, a chart or a control.
        element.text = str(_shift_row_index(element.text, shift))
    if element.get("activeCell"):
        element.set("activeCell", shift.shift_anchor(element.get("activeCell")))
    for attribute in {"ref", "sqref"}.intersection(element.keys()):
        cell_ranges = element.get(attribute)
        if tag in _STRUCTURAL_RANGE_TAGS:
            element.set(attribute, " ".join(map(shift.shift_anchor, cell_ranges.split())))
            continue
        element.set(attribute, new_ranges := shift.shift_range_list(cell_ranges))
        first_cell, _, last_cell = new_ranges.partition(":")
        if not new_ranges or (tag == "mergeCell" and first_cell == last_cell):
            _remove_list_item(element)


def _is_deleted_picture(anchor: Any, shift: RowShift) -> bool:
    """Return whether `anchor` holds a picture that lies within one deleted row, and so is part of that row."""
    row_indexes = {int(row.text) for row in anchor.iterfind("{*}*/{*}row")}
    if anchor.find("{*}pic") is None or len(row_indexes) != 1:
        return False
    return row_indexes.pop() + 1 in shift.deleted_rows


def _shift_row_index(row_index: str, shift: RowShift) -> int:
    """Return the new value of `row_index`, which counts from 0."""
    return shift.shift_row(int(row_index) + 1) - 1


def _remove_list_item(element: Any) -> None:
    """Remove `element`, and then each of its ancestors in _LIST_TAGS that has become empty."""
    parent = element.getparent()
    if parent is None:  # It is part of an element that was removed.
        return
    parent.remove(element)
    if parent.get("count"):
        parent.set("count", str(len(parent)))
    is_empty = not len(parent) or get_local_name(element) == "sparklines"
    if is_empty and get_local_name(parent) in _LIST_TAGS:
        _remove_list_item(parent)


def _shift_note_shapes(drawing: Any, shift: RowShift) -> None:
    """Move the boxes of the notes in the legacy VML `drawing` with their cells."""
    for client_data in list(drawing.iter("{*}ClientData")):
        row = client_data.find("{*}Row")
        if row is not None and int(row.text) + 1 in shift.deleted_rows:
            remove_element(client_data.getparent())
            continue
        if row is not None:
            row.text = str(_shift_row_index(row.text, shift))
        for anchor in client_data.iterfind("{*}Anchor"):
            numbers = anchor.text.split(",")
            for index in _NOTE_ANCHOR_ROW_INDEXES:
                numbers[index] = f" {_shift_row_index(numbers[index], shift)}"
            anchor.text = ",".join(numbers)
