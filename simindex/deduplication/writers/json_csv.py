"""The writers for JSON and CSV files. They copy each retained row verbatim."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import IO

import orjson

from simindex.deduplication.writers.base import (
    TableWriteJob,
    build_duplicate_cells,
    build_duplicate_column_names,
    open_source_chunks,
)
from simindex.errors import ContentError
from simindex.formats.csv import iter_csv_rows
from simindex.formats.jsonlines import iter_json_records
from simindex.formats.streams import iter_file_chunks, open_chunk_reader, remove_compression
from simindex.formats.tables import parse_csv_table
from simindex.models.matches import Duplicate
from simindex.text.encoding import decode_text, restore_byte_order_mark

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def write_json(job: TableWriteJob) -> None:
    """Write the retained records of `job` as an array if the source is one, and otherwise as JSON Lines.

    The removed records are always written as JSON Lines in UTF-8.
    """
    with open_source_chunks(job.source_path) as (head, chunks):
        retained_records = _filter_json_records(job, head, chunks)
        if job.is_concatenated:
            lines = map(_encode_json_line, retained_records)
            job.output_file.writelines(line if line.endswith(b"\n") else line + b"\n" for line in lines)
        elif head.lstrip().startswith(b"["):
            _write_with_source_bom(job, _encode_json_array(retained_records))
        else:
            _write_with_source_bom(job, map(_encode_json_line, retained_records))


def write_csv(job: TableWriteJob) -> None:
    """Write the retained rows of `job` in the dialect and encoding of the source.

    The removed rows are written in the form that Excel reads: comma-separated, in UTF-8 with a byte order mark.
    """
    with open_source_chunks(job.source_path) as (head, chunks):
        try:
            column_names = parse_csv_table(head, chunks, job.fields).column_names
        except ContentError as error:
            if error.code != "empty":
                raise
            column_names = ()  # One shard of a corpus may have only a header.
    removed_rows_stream = io.TextIOWrapper(job.removed_rows_file or io.BytesIO(), "utf-8-sig", newline="")
    csv.writer(removed_rows_stream).writerow([*column_names, *build_duplicate_column_names(column_names)])
    _write_with_source_bom(job, _filter_csv_rows(job, removed_rows_stream, len(column_names)))
    # Flush the wrapper without closing the file, which belongs to the caller.
    removed_rows_stream.detach()


def _filter_json_records(job: TableWriteJob, head: bytes, chunks: Iterator[bytes]) -> Iterator[bytes | str]:
    """Yield the source text of each retained record, and write each removed record to `job.removed_rows_file`."""
    for row_number, line_number, record, raw_record in iter_json_records(head, chunks, job.fields):
        if line_number == 0:
            reason = "dedupe cannot write records wrapped in a JSON object; save them as an array or JSON Lines"
            raise ContentError("usage", reason)
        if raw_record is None:
            # The source text is unavailable, and `record` is the ContentError that gives the cause.
            raise ContentError(record.code, f"line {line_number}: {record}")
        duplicate = job.get_duplicate(row_number)
        if duplicate is None:
            yield raw_record
        elif job.removed_rows_file:
            job.removed_rows_file.write(_encode_removed_record(raw_record, record, duplicate))


def _encode_removed_record(raw_record: bytes | str, field_names: Collection[str], duplicate: Duplicate) -> bytes:
    """Return `raw_record`, a JSON object with `field_names`, as one line with the fields of `duplicate` appended."""
    added_fields = dict(zip(build_duplicate_column_names(field_names), build_duplicate_cells(duplicate), strict=True))
    added_members = orjson.dumps(added_fields).decode().removeprefix("{")
    lines = decode_text(raw_record).replace("\r", "\n").split("\n")
    single_line = " ".join(line.strip() for line in lines)
    unclosed_object = single_line[single_line.index("{") : single_line.rindex("}")]
    return f"{unclosed_object},{added_members}\n".encode(errors="replace")


def _encode_json_line(raw_record: bytes | str) -> bytes:
    """Return `raw_record` as a line of UTF-8. A record that is bytes already is a complete line of the source."""
    return raw_record if isinstance(raw_record, bytes) else f"{raw_record}\n".encode(errors="replace")


def _encode_json_array(raw_records: Iterable[bytes | str]) -> Iterator[bytes]:
    """Yield the chunks of a JSON array whose elements are `raw_records`."""
    yield b"["
    separator = b"\n  "
    for raw_record in raw_records:
        yield separator + _encode_json_line(raw_record).strip()
        separator = b",\n  "
    yield b"\n]\n"


def _filter_csv_rows(job: TableWriteJob, removed_rows_stream: IO[str], column_count: int) -> Iterator[bytes]:
    """Yield the source bytes of each retained or unparsable row, and write each removed row to `removed_rows_stream`.

    A removed row is padded or truncated to `column_count` cells before its duplicate cells are appended.
    """
    with (
        open_source_chunks(job.source_path) as (head, chunks),
        open_source_chunks(job.source_path) as (_, raw_chunks),
    ):
        # Latin-1 round-trips every byte, and the lines end at the same offsets as those of the CSV reader.
        raw_lines = io.TextIOWrapper(open_chunk_reader(raw_chunks), "latin-1", newline="")
        removed_rows_writer = csv.writer(removed_rows_stream)
        for row_number, (cells, line_count) in enumerate(iter_csv_rows(head, chunks, job.fields), start=1):
            raw_row = "".join(islice(raw_lines, line_count))
            duplicate = job.get_duplicate(row_number)
            if duplicate is None or isinstance(cells, ContentError):
                yield raw_row.encode("latin-1")
            elif job.removed_rows_file:
                padding = [""] * (column_count - len(cells))
                added_cells = map(_escape_formula, build_duplicate_cells(duplicate))
                removed_rows_writer.writerow([*cells[:column_count], *padding, *added_cells])


def _escape_formula(cell: str | float) -> str | float:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES) else cell


def _write_with_source_bom(job: TableWriteJob, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to `job.output_file`, with the byte order mark of the source and the encoding that it declares."""
    with job.source_path.open("rb") as file:
        source_head, _ = remove_compression(iter_file_chunks(file))
    for chunk in restore_byte_order_mark(source_head, chunks):
        job.output_file.write(chunk)
