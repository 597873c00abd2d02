"""Adjustment of a workbook's cell references after rows are deleted, as Excel itself does it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

LAST_ROW_NUMBER = 1_048_576
REFERENCE_ERROR = "#REF!"

_COLUMN = r"\$?[A-Z]{1,3}"
_ROW_NUMBER_PATTERN = re.compile(r"\d+")
_FORMULA_TOKEN_PATTERN = re.compile(
    rf"""
    "(?:[^"]|"")*+"  # A string.
    | (?<![\w.$])
      (?:(?P<sheet>'(?:[^']|'')++'|(?:\[\d+\])?[\w.]++)!)?
      (?P<range>{_COLUMN}\$?\d+(?::{_COLUMN}\$?\d+)?|\$?\d+:\$?\d+)
      (?![\w.(\[!])
    | '(?:[^']|'')++'  # The sheet of a reference to whole columns.
    | \[[^\[\]]*+\]  # The column of a table.
    """,
    re.VERBOSE,
)


class RowShift:
    """The new row numbers of a sheet after `deleted_rows` are deleted."""

    def __init__(self, deleted_rows: Iterable[int] = ()) -> None:
        self.deleted_rows = frozenset(deleted_rows)
        self._sorted_rows = sorted(self.deleted_rows)

    def shift_row(self, row_number: int) -> int:
        """Return the new number of `row_number`, or if it is deleted, that of the next retained row."""
        return row_number - bisect_left(self._sorted_rows, row_number)

    def count_deleted_rows(self, cell_range: str) -> int:
        """Return the number of deleted rows in `cell_range`, such as A1:B5."""
        first_row, last_row = parse_row_bounds(cell_range)
        return bisect_right(self._sorted_rows, last_row) - bisect_left(self._sorted_rows, first_row)

    def shift_range(self, cell_range: str) -> str | None:
        """Return `cell_range`, such as A1, $A$1:$B$5 or 2:4, with its new rows. Return None if all are deleted."""
        first_row, last_row = parse_row_bounds(cell_range)
        new_first_row = self.shift_row(first_row)
        new_last_row = last_row if last_row == LAST_ROW_NUMBER else self.shift_row(last_row + 1) - 1
        if new_last_row < new_first_row:
            return None
        return _ROW_NUMBER_PATTERN.sub(
            lambda match: str(new_first_row if int(match[0]) == first_row else new_last_row), cell_range
        )

    def shift_range_list(self, cell_ranges: str) -> str:
        """Return the space-separated `cell_ranges` with their new rows, and without the deleted ones."""
        return " ".join(filter(None, map(self.shift_range, cell_ranges.split())))

    def shift_anchor(self, cell_range: str) -> str:
        """Return `cell_range` with its new rows. If all are deleted, it moves to the next retained row."""
        first_row, _ = parse_row_bounds(cell_range)
        return self.shift_range(cell_range) or _ROW_NUMBER_PATTERN.sub(str(self.shift_row(first_row)), cell_range)


def parse_row_bounds(cell_range: str) -> tuple[int, int]:
    """Return the first and the last row number of `cell_range`. A range of whole columns has all rows."""
    row_numbers = [int(digits) for digits in _ROW_NUMBER_PATTERN.findall(cell_range)]
    return min(row_numbers, default=1), max(row_numbers, default=LAST_ROW_NUMBER)


def shift_formula(
    formula: str, shifts_by_sheet: Mapping[str, RowShift], sheet_name: str = "", *, is_rule: bool = False
) -> tuple[str, bool]:
    """Return `formula` with its references adjusted, and whether one became REFERENCE_ERROR as its rows are deleted.

    Args:
        formula: A formula in A1 notation.
        shifts_by_sheet: The RowShift of each sheet, by its name.
        sheet_name: The sheet of the references that name none.
        is_rule: Whether this is a rule for a range, such as a conditional format. Its references are relative to the
            first row of that range, so they move to the next retained row as the range does.
    """
    has_deleted_reference = False

    def shift_token(match: re.Match[str]) -> str:
        nonlocal has_deleted_reference
        name = match["sheet"] or ""
        name = name[1:-1].replace("''", "'") if name.startswith("'") else name
        if not match["range"] or (shift := shifts_by_sheet.get(name or sheet_name)) is None:
            return match[0]
        new_range = shift.shift_anchor(match["range"]) if is_rule else shift.shift_range(match["range"])
        has_deleted_reference |= new_range is None
        return match[0].removesuffix(match["range"]) + (new_range or REFERENCE_ERROR)

    new_formula = _FORMULA_TOKEN_PATTERN.sub(shift_token, formula)
    return new_formula, has_deleted_reference
