"""The rows, cells and formulas in the XML of one worksheet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from simindex.deduplication.writers.xlsx_package import append_child, remove_element
from simindex.deduplication.writers.xlsx_references import RowShift, shift_formula


class BrokenFormula(NamedTuple):
    """A formula in a retained row that depends on a deleted row."""

    location: str
    """Its sheet and cell in the source, such as News!C7."""
    has_value: bool
    """Whether the workbook stores its result, which then replaces the formula."""


class WorksheetCells:
    """The cells of the sheet `name`, whose XML has the root element `root`.

    Only the cells that are in the XML are visited, so a stray cell in the last row of a sheet costs nothing.
    """

    def __init__(self, name: str, root: Any) -> None:
        self._name = name
        self._root = root
        self._rows_by_number: dict[int, Any] = {}
        row_number = 0
        # The position of a row or a cell is optional if it follows the previous one.
        for row in root.iterfind("{*}sheetData/{*}row"):
            row_number = int(row.get("r", row_number + 1))
            self._rows_by_number[row_number] = row
            previous_cell = None
            for cell in row.iterchildren("{*}c"):
                if cell.get("r") is None:
                    column_number = 1 if previous_cell is None else _get_column_number(previous_cell) + 1
                    cell.set("r", _format_coordinate(row_number, column_number))
                previous_cell = cell

    def iter_shared_string_indexes(self) -> Iterator[int]:
        """Yield the index in the workbook's shared strings of each cell that has one."""
        return (int(value.text) for value in self._root.iterfind(".//{*}c[@t='s']/{*}v") if value.text)

    def append_columns(self, values_by_row: Mapping[int, Sequence[str | float]]) -> None:
        """Add the cells in `values_by_row` to the right of the last column that has a value."""
        filled_cells = (cell for cell in self._root.iter("{*}c") if len(cell))
        first_column_number = max(map(_get_column_number, filled_cells), default=0) + 1
        for row_number, values in values_by_row.items():
            for column_number, value in enumerate(values, start=first_column_number):
                cell = append_child(self._rows_by_number[row_number], "c")
                if isinstance(value, str):
                    # An inline string is never evaluated, even if it starts with "=".
                    cell.set("t", "inlineStr")
                    append_child(append_child(cell, "is"), "t").text = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
                else:
                    append_child(cell, "v").text = str(value)
                self._insert_cell(cell, row_number, column_number)
        # Some readers ignore the cells outside this optional element's range.
        for dimension in self._root.findall("{*}dimension"):
            remove_element(dimension)

    def delete_rows(self, shifts_by_sheet: Mapping[str, RowShift]) -> list[BrokenFormula]:
        """Delete this sheet's rows in `shifts_by_sheet`, adjust its formulas, and return those that could not be."""
        shift = shifts_by_sheet[self._name]
        self._expand_shared_formulas()
        self._move_merged_values(shift)
        broken_formulas = []
        for row_number, row in sorted(self._rows_by_number.items()):
            if row_number in shift.deleted_rows:
                remove_element(row)
                continue
            for formula in row.findall("{*}c/{*}f"):
                if broken_formula := self._shift_cell_formula(formula, shifts_by_sheet):
                    broken_formulas.append(broken_formula)
            new_row_number = shift.shift_row(row_number)
            row.set("r", str(new_row_number))
            if new_row_number != row_number:
                for cell in row.iterchildren("{*}c"):
                    cell.set("r", f"{cell.get('r').rstrip('0123456789')}{new_row_number}")
        return broken_formulas

    def _expand_shared_formulas(self) -> None:
        """Give each cell of a shared formula a formula of its own, since only the first cell has its text."""
        translators_by_id = {}
        for formula in self._root.iterfind(".//{*}c/{*}f[@t='shared']"):
            coordinate = formula.getparent().get("r")
            if formula.get("ref") and formula.text:
                translators_by_id[formula.get("si")] = Translator(f"={formula.text}", coordinate)
            elif translator := translators_by_id.get(formula.get("si")):
                formula.text = translator.translate_formula(coordinate).removeprefix("=")
            for attribute in "t", "si", "ref":
                formula.attrib.pop(attribute, None)

    def _move_merged_values(self, shift: RowShift) -> None:
        """Move the first row of each merged range, which holds its value, to the first row that is retained."""
        for merged_range in self._root.iter("{*}mergeCell"):
            column_number, first_row, _, last_row = range_boundaries(merged_range.get("ref"))
            if first_row not in shift.deleted_rows:
                continue
            retained_row = next((row for row in range(first_row, last_row + 1) if row not in shift.deleted_rows), None)
            coordinate = _format_coordinate(first_row, column_number)
            cell = self._rows_by_number[first_row].find(f"{{*}}c[@r='{coordinate}']")
            if retained_row and cell is not None:
                self._insert_cell(cell, retained_row, column_number)

    def _insert_cell(self, cell: Any, row_number: int, column_number: int) -> None:
        """Move `cell` to `row_number` and `column_number`, where it replaces any other cell."""
        if row_number not in self._rows_by_number:
            previous_row = self._rows_by_number[max(number for number in self._rows_by_number if number < row_number)]
            self._rows_by_number[row_number] = previous_row.makeelement(previous_row.tag)
            previous_row.addnext(self._rows_by_number[row_number])
        row = self._rows_by_number[row_number]
        row.attrib.pop("spans", None)
        remove_element(cell)
        cell.set("r", _format_coordinate(row_number, column_number))
        for other_cell in row.findall(f"{{*}}c[@r='{cell.get('r')}']"):
            remove_element(other_cell)
        row.insert(sum(_get_column_number(other) < column_number for other in row.iterchildren("{*}c")), cell)

    def _shift_cell_formula(self, formula: Any, shifts_by_sheet: Mapping[str, RowShift]) -> BrokenFormula | None:
        """Adjust the element `formula`. If it depends on a deleted row, return it, and keep only its stored result."""
        cell = formula.getparent()
        shift = shifts_by_sheet[self._name]
        new_text, is_broken = shift_formula(formula.text or "", shifts_by_sheet, self._name)
        formula.text = new_text or None
        # An array formula or a data table fills the range "ref", and a data table has the inputs "r1" and "r2".
        for attribute in {"ref", "r1", "r2"}.intersection(formula.keys()):
            is_broken |= shift.count_deleted_rows(formula.get(attribute)) > 0
            formula.set(attribute, shift.shift_anchor(formula.get(attribute)))
        if not is_broken:
            return None
        stored_result = cell.findtext("{*}v")
        has_value = bool(stored_result) or (stored_result is not None and cell.get("t") == "str")
        if has_value:
            remove_element(formula)
            cell.attrib.pop("cm", None)  # This marks a dynamic array formula.
        return BrokenFormula(f"{self._name}!{cell.get('r')}", has_value)


def _get_column_number(cell: Any) -> int:
    column_number: int = coordinate_to_tuple(cell.get("r"))[1]
    return column_number


def _format_coordinate(row_number: int, column_number: int) -> str:
    return f"{get_column_letter(column_number)}{row_number}"
