"""The writer for Excel workbooks. It deletes rows from the XML of the sheets, and copies everything else."""

import logging
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from openpyxl.formula.tokenizer import TokenizerError
from openpyxl.formula.translate import TranslatorError

from simindex.deduplication.writers.base import (
    TableWriteJob,
    build_duplicate_cells,
    build_duplicate_column_names,
    open_seekable_source,
    open_source_chunks,
)
from simindex.deduplication.writers.xlsx_cells import BrokenFormula, WorksheetCells
from simindex.deduplication.writers.xlsx_objects import shift_sheet_objects, shift_workbook_objects
from simindex.deduplication.writers.xlsx_package import XlsxPackage, append_child
from simindex.deduplication.writers.xlsx_references import RowShift
from simindex.errors import ContentError
from simindex.formats.tables import parse_table
from simindex.formats.workbooks import iter_workbook_sheets
from simindex.models.matches import Duplicate

logger = logging.getLogger(__name__)

_MAX_LISTED_CELL_COUNT = 5


class _SheetOffset(NamedTuple):
    """A sheet's name, and the offset that converts its row numbers to workbook-wide row numbers."""

    row_offset: int
    name: str


class _SheetTable(NamedTuple):
    """The records of one sheet. Row numbers are those that Excel shows."""

    column_names: Sequence[str]
    header_row: int | None
    retained_rows: list[int]
    duplicates_by_row: dict[int, Duplicate]


def write_workbook(job: TableWriteJob) -> None:
    """Write the retained and the removed rows of `job` as .xlsx workbooks.

    Raises:
        ContentError: The workbook is malformed, or a retained row has something that cannot be preserved.
    """
    tables_by_sheet = _read_sheet_tables(job)
    with _open_package(job) as package:
        removed_rows = {name: list(table.duplicates_by_row) for name, table in tables_by_sheet.items()}
        if any(removed_rows.values()):
            _report_broken_formulas(_delete_rows(package, removed_rows))
            if package.list_related_parts("", "origin"):
                logger.warning("the digital signature of the workbook is not valid for the output")
        package.save_archive(job.output_file)
    if job.removed_rows_file:
        with _open_package(job) as package:
            _append_duplicate_columns(package, tables_by_sheet)
            _delete_rows(package, {name: table.retained_rows for name, table in tables_by_sheet.items()})
            package.save_archive(job.removed_rows_file)


@contextmanager
def _open_package(job: TableWriteJob) -> Iterator[XlsxPackage]:
    """Open the source of `job`. Malformed numbers and references in its XML are reported as ContentError."""
    with open_seekable_source(job.source_path) as file:
        try:
            with ZipFile(file) as archive:
                yield XlsxPackage(archive)
        except (BadZipFile, zlib.error, ValueError, TypeError, LookupError, TokenizerError, TranslatorError) as error:
            raise ContentError("damaged", f"the workbook is malformed ({error}); save it again as .xlsx") from error


def _read_sheet_tables(job: TableWriteJob) -> dict[str, _SheetTable]:
    """Return the table of each sheet that has one, by sheet name."""
    tables_by_sheet = {}
    sheet_offsets = []
    with open_source_chunks(job.source_path) as (head, chunks):
        for sheet in iter_workbook_sheets(head, chunks):
            sheet_offsets.append(_SheetOffset(sheet.row_offset, sheet.name))
            rows = list(sheet.rows)
            try:
                table = parse_table(rows, job.fields)
            except ContentError:
                continue
            decisions = {number: job.get_duplicate(sheet.row_offset + number) for number, _ in table.rows}
            first_record_row = min(decisions, default=0)
            tables_by_sheet[sheet.name] = _SheetTable(
                table.column_names,
                header_row=max((number for number, _ in rows if number < first_record_row), default=None),
                retained_rows=[number for number, duplicate in decisions.items() if not duplicate],
                duplicates_by_row={number: duplicate for number, duplicate in decisions.items() if duplicate},
            )

    # A representative without an id is identified by the row number that Excel shows for it.
    for sheet_name, sheet_table in tables_by_sheet.items():
        for row_number, duplicate in sheet_table.duplicates_by_row.items():
            if duplicate.is_number and isinstance(duplicate.duplicate_of, int):
                reference = _format_row_reference(duplicate.duplicate_of, sheet_name, sheet_offsets)
                sheet_table.duplicates_by_row[row_number] = replace(duplicate, duplicate_of=reference)
    return tables_by_sheet


def _format_row_reference(
    workbook_row_number: int, current_sheet_name: str, sheet_offsets: Sequence[_SheetOffset]
) -> int | str:
    """Convert `workbook_row_number` to a row number in `current_sheet_name`, or to "SHEET:ROW" in another sheet."""
    next_sheet_index = bisect_left(sheet_offsets, workbook_row_number, key=lambda sheet: sheet.row_offset)
    sheet = sheet_offsets[next_sheet_index - 1]
    row_number = workbook_row_number - sheet.row_offset
    return row_number if sheet.name == current_sheet_name else f"{sheet.name}:{row_number}"


def _delete_rows(package: XlsxPackage, row_numbers_by_sheet: Mapping[str, Sequence[int]]) -> list[BrokenFormula]:
    """Delete `row_numbers_by_sheet` from `package`, and return the formulas that depended on those rows."""
    parts_by_sheet = package.list_sheet_parts()
    shifts_by_sheet = {name: RowShift(row_numbers_by_sheet.get(name, ())) for name in parts_by_sheet}
    broken_formulas = []
    used_string_indexes: set[int] = set()
    for sheet_name, sheet_part in parts_by_sheet.items():
        cells = WorksheetCells(sheet_name, package.load_part(sheet_part))
        broken_formulas += cells.delete_rows(shifts_by_sheet)
        used_string_indexes.update(cells.iter_shared_string_indexes())
        shift_sheet_objects(package, sheet_name, sheet_part, shifts_by_sheet)
    shift_workbook_objects(package, shifts_by_sheet)
    for strings_part in package.list_related_parts(package.workbook_part, "sharedStrings"):
        _clear_unused_strings(package.load_part(strings_part), used_string_indexes)
    return broken_formulas


def _clear_unused_strings(shared_strings: Any, used_indexes: set[int]) -> None:
    """Empty the `shared_strings` that are not in `used_indexes`, so that the file has no text of a deleted row."""
    shared_strings.attrib.pop("count", None)
    for index, string in enumerate(shared_strings.findall("{*}si")):
        if index not in used_indexes:
            string.clear()
            append_child(string, "t")


def _report_broken_formulas(formulas: Sequence[BrokenFormula]) -> None:
    """Log the `formulas` that their stored results replace. Raise ContentError if one has no stored result."""
    if locations := [formula.location for formula in formulas if not formula.has_value]:
        reason = (
            f"the formulas in {_format_locations(locations)} refer to removed rows and have no stored result, so they "
            "cannot be kept; open and save the workbook in a spreadsheet program, which stores the results"
        )
        raise ContentError("usage", reason)
    if locations := [formula.location for formula in formulas]:
        logger.warning(
            "the formulas in %s refer to removed rows, and become their values", _format_locations(locations)
        )


def _format_locations(locations: Sequence[str]) -> str:
    omitted_count = len(locations) - _MAX_LISTED_CELL_COUNT
    return ", ".join(locations[:_MAX_LISTED_CELL_COUNT]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _append_duplicate_columns(package: XlsxPackage, tables_by_sheet: Mapping[str, _SheetTable]) -> None:
    """Append the duplicate cells to each removed row in `package`, and their column names to each header row."""
    parts_by_sheet = package.list_sheet_parts()
    for sheet_name, table in tables_by_sheet.items():
        values_by_row: dict[int, Sequence[str | float]] = {
            row_number: build_duplicate_cells(duplicate) for row_number, duplicate in table.duplicates_by_row.items()
        }
        if table.header_row:
            values_by_row[table.header_row] = build_duplicate_column_names(table.column_names)
        WorksheetCells(sheet_name, package.load_part(parts_by_sheet[sheet_name])).append_columns(values_by_row)
