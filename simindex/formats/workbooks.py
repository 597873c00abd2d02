"""Reader for Excel and OpenDocument workbooks, in which each sheet is a table."""

import mmap
import os
import re
import zlib
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import IO, Literal, NamedTuple
from zipfile import BadZipFile, ZipFile

from simindex.errors import ContentError
from simindex.formats.detection import COMPOUND_FILE_SIGNATURE
from simindex.formats.isolation import run_isolated_reader, spill_to_temporary_file
from simindex.formats.limits import (
    MAX_DECOMPRESSION_RATIO,
    MAX_DOCUMENT_BYTES,
    MAX_LISTING_BYTES,
    MAX_MARKUP_BYTES,
    MAX_WORKBOOK_BYTES,
    build_size_limit_error,
)
from simindex.formats.streams import ByteChunks, read_all_bytes
from simindex.formats.tables import NumberedRow, parse_table, read_table
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, SourceProvenance

_SHEET_ERROR_CODES = ("which-column", "not-a-page", "empty")
"""The codes of errors that affect only one sheet, from the most to the least informative."""
_ENCRYPTED_COMPOUND_FILE_PATTERN = re.compile(
    "EncryptedPackage".encode("utf-16-le")  # The stream that contains an encrypted .xlsx or .xlsb file.
    + rb"|\x09\x08\x10\0\0\x06\x05\0.{12}(?:\x86\0\0\0)?\x2f\0",  # In .xls: BOF, WriteProtect and FilePass.
    re.DOTALL,
)
_OPEN_DOCUMENT_MANIFEST_PART = "META-INF/manifest.xml"


class WorkbookSheet(NamedTuple):
    """One sheet of a workbook."""

    name: str
    row_offset: int
    """The row count of the preceding sheets. Adding it makes a row number unique within the workbook."""
    rows: Iterator[NumberedRow]
    """The non-empty rows, with their numbers within the sheet."""


class _SheetError(NamedTuple):
    """The reason why a sheet was not read as a table of texts."""

    sheet_name: str
    error: ContentError

    @property
    def reason(self) -> str:
        return f"sheet {self.sheet_name}: {self.error}"


def iter_workbook_sheets(head: bytes, chunks: ByteChunks) -> Iterator[WorkbookSheet]:
    """Yield the non-empty sheets of the workbook in `chunks`. A sheet's rows are valid until the next is requested.

    Raises:
        ContentError: If the workbook is corrupt, encrypted or too large.
    """
    if head.lstrip().startswith(b"<"):
        yield from _iter_markup_workbook_sheets(read_all_bytes(chunks, MAX_MARKUP_BYTES))
        return
    with spill_to_temporary_file(chunks, MAX_DOCUMENT_BYTES) as file:
        file_size = file.seek(0, os.SEEK_END)
        max_bytes = min(MAX_WORKBOOK_BYTES, max(MAX_LISTING_BYTES, MAX_DECOMPRESSION_RATIO * file_size))
        if head.startswith(b"PK") and _compute_decompressed_size(file) > max_bytes:
            raise ContentError("over-limit", f"the decompressed workbook is {build_size_limit_error(max_bytes)}")
        records = run_isolated_reader("workbook", file, max_bytes)
        try:
            for (sheet_name, row_offset), sheet_records in groupby(records, key=itemgetter(0, 1)):
                rows = ((row_number, cells) for _, _, row_number, cells in sheet_records)
                yield WorkbookSheet(sheet_name, row_offset, rows)
        except ContentError as error:
            # calamine reports an encrypted file as being of an unknown format, unless it is opened by its extension.
            if error.code == "damaged" and _is_encrypted(head, file):
                raise ContentError("encrypted", "the workbook needs a password; save a copy without one") from None
            raise


def read_workbook(head: bytes, chunks: ByteChunks, provenance: SourceProvenance) -> Iterator[RawPage | ReadFailure]:
    """Yield the pages of every sheet, then a ReadFailure for each sheet that is not a table of texts.

    Raises:
        ContentError: If the workbook cannot be read, or no sheet is a table of texts.
    """
    has_table = False
    sheet_errors: list[_SheetError] = []
    for sheet in iter_workbook_sheets(head, chunks):
        try:
            table = parse_table(sheet.rows, provenance.field_mapping)
        except ContentError as error:
            if error.code not in _SHEET_ERROR_CODES:
                raise
            sheet_errors.append(_SheetError(sheet.name, error))
        else:
            has_table = True
            yield from read_table(table, provenance, sheet.name, sheet.row_offset)
    if not has_table:
        raise _build_no_table_error(sheet_errors)
    for sheet_error in sheet_errors:
        yield _build_sheet_failure(sheet_error, provenance)


def _iter_markup_workbook_sheets(data: bytes) -> Iterator[WorkbookSheet]:
    """Yield the non-empty sheets of `data`, which is HTML or XML with the extension of a workbook."""
    from simindex.formats.markup_workbooks import iter_markup_sheets

    row_offset = 0
    for sheet_name, rows in iter_markup_sheets(data):
        if any(map(any, rows)):
            yield WorkbookSheet(sheet_name, row_offset, enumerate(rows, 1))
        row_offset += len(rows)


def _is_encrypted(head: bytes, file: IO[bytes]) -> bool:
    """Return whether the workbook `file`, which starts with `head`, needs a password."""
    if head.startswith(COMPOUND_FILE_SIGNATURE):
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _ENCRYPTED_COMPOUND_FILE_PATTERN.search(data) is not None
    try:
        with ZipFile(file) as package, package.open(_OPEN_DOCUMENT_MANIFEST_PART) as manifest:
            return b"encryption-data" in manifest.read(MAX_LISTING_BYTES)
    except BadZipFile, KeyError, RuntimeError, EOFError, zlib.error:
        return False


def _build_no_table_error(sheet_errors: list[_SheetError]) -> ContentError:
    """Return the most informative of `sheet_errors` as the error of the entire workbook."""
    if not sheet_errors:
        return ContentError("empty", "the workbook is empty")
    primary_error = min(sheet_errors, key=lambda sheet_error: _SHEET_ERROR_CODES.index(sheet_error.error.code))
    return ContentError(primary_error.error.code, primary_error.reason)


def _build_sheet_failure(sheet_error: _SheetError, provenance: SourceProvenance) -> ReadFailure:
    # Workbooks often have extra sheets of notes or numbers, so only an ambiguous text column counts as a failure.
    code = sheet_error.error.code
    is_ambiguous = code == "which-column" and not provenance.field_mapping
    status: Literal["failed", "skipped"] = "failed" if is_ambiguous else "skipped"
    location = f"{provenance.display_name}:{sheet_error.sheet_name}"
    return ReadFailure(location, status, code, sheet_error.reason, provenance.origin)


def _compute_decompressed_size(file: IO[bytes]) -> int:
    """Return the declared size in bytes of the data parts of the ZIP-based workbook `file`."""
    try:
        with ZipFile(file) as package:
            return sum(part.file_size for part in package.infolist() if part.filename.endswith((".xml", ".bin")))
    except BadZipFile, NotImplementedError:
        raise ContentError("damaged", "the workbook is damaged or truncated") from None
