"""Readers for tables with typed columns: pandas, Polars and Arrow objects, and Parquet and Arrow IPC files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from simindex.errors import ContentError
from simindex.formats.detection import ARROW_FILE_SIGNATURE
from simindex.formats.isolation import spill_to_temporary_file
from simindex.formats.limits import MAX_DOWNLOAD_BYTES, MAX_MARKUP_BYTES, MB, build_size_limit_error
from simindex.formats.streams import ByteChunks, is_compressed_file
from simindex.formats.tables import parse_table, read_table
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, SourceProvenance, build_read_failure

_ROW_BATCH_SIZE = 500
_PARTITION_DIRECTORY_PATTERN = re.compile(r"(?P<column>[\w%]+)=(?P<value>.*)")
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"

type _Rows = Iterator[Sequence[Any]]


def read_dataframe(frame: Any, provenance: SourceProvenance) -> Iterator[RawPage | ReadFailure]:
    """Yield a page or a ReadFailure for each row of a pandas, Polars or Arrow `frame`."""
    header, rows = _extract_header_and_rows(frame)
    try:
        yield from read_table(parse_table(enumerate(rows, 1), provenance.field_mapping, header), provenance)
    except ContentError as error:
        yield build_read_failure(provenance.display_name, error)


def read_parquet(
    chunks: ByteChunks, provenance: SourceProvenance, path: Path | None, *, is_upload: bool = False
) -> Iterator[RawPage | ReadFailure]:
    """Yield a page or a ReadFailure for each row of a Parquet file.

    Args:
        chunks: The content of the file, without any outer compression.
        provenance: The source of the file.
        path: The location of the file if it is on disk, which avoids a temporary copy.
        is_upload: Whether the file is an untrusted upload, to which stricter memory limits apply.

    Raises:
        ContentError: If pyarrow is not installed, or the file is corrupt, too large or has no text column.
    """
    _require_pyarrow("Parquet")
    from pyarrow import ArrowException, parquet

    with open_seekable_file(chunks, path) as file:
        try:
            parquet_file = parquet.ParquetFile(file, buffer_size=MB, pre_buffer=False)
            if is_upload and _compute_decompressed_size(parquet_file) > MAX_MARKUP_BYTES:
                raise build_size_limit_error(MAX_MARKUP_BYTES)
            # Dictionary encoding can repeat one long value in every row, so an upload is decoded one row at a time.
            batch_size = 1 if is_upload else _ROW_BATCH_SIZE
            rows = _iter_arrow_rows(parquet_file.iter_batches(batch_size, use_threads=False))
            header, rows = _append_range_index(parquet_file.schema_arrow, rows, parquet_file.metadata.num_rows)
            yield from _read_file_rows(header, rows, provenance, path)
        except (ArrowException, OverflowError) as error:
            raise ContentError("damaged", f"a damaged Parquet file: {error}") from None


def read_arrow(
    head: bytes, chunks: ByteChunks, provenance: SourceProvenance, path: Path | None, *, is_upload: bool = False
) -> Iterator[RawPage | ReadFailure]:
    """Yield a page or a ReadFailure for each row of an Arrow IPC stream or file (Feather) that starts with `head`.

    The other arguments and the errors are those of `read_parquet`.
    """
    if is_upload:
        # The format does not declare its decompressed size, so no memory limit can be checked before decoding.
        raise ContentError("not-a-page", "an Arrow table cannot be uploaded: save it as Parquet")
    _require_pyarrow("Arrow")
    from pyarrow import ArrowException, ipc

    with open_seekable_file(chunks, path) as file:
        try:
            if head.startswith(ARROW_FILE_SIGNATURE):
                reader = ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
                rows = _iter_arrow_rows(map(_validate_batch, batches))
                header, rows = _append_range_index(reader.schema, rows, reader.count_rows())
            else:
                reader = ipc.open_stream(file)
                header, rows = reader.schema.names, _iter_arrow_rows(map(_validate_batch, reader))
            yield from _read_file_rows(header, rows, provenance, path)
        except (ArrowException, OverflowError, OSError) as error:
            raise ContentError("damaged", f"a damaged Arrow file: {error}") from None


def _require_pyarrow(format_name: str) -> None:
    """Raise ContentError, naming `format_name`, if pyarrow is not installed."""
    if find_spec("pyarrow") is None:
        raise ContentError("unreadable-file", f"{format_name} needs the extra: pip install 'simindex[parquet]'")


def _validate_batch(batch: Any) -> Any:
    """Return `batch` after checking its offsets, which the IPC reader trusts. Invalid ones would crash the process."""
    batch.validate(full=True)
    return batch


def _read_file_rows(
    header: Sequence[str], rows: _Rows, provenance: SourceProvenance, path: Path | None
) -> Iterator[RawPage | ReadFailure]:
    """Return an iterator of the pages of `rows`, with a column for each Hive partition directory above `path`."""
    values_by_column = {}
    for directory in path.parents if path else ():
        match = _PARTITION_DIRECTORY_PATTERN.fullmatch(directory.name)
        if match is None:
            break
        if (column := unquote(match["column"])) not in header:
            values_by_column[column] = None if match["value"] == _NULL_PARTITION_VALUE else unquote(match["value"])
    if values_by_column:
        rows = ((*row, *values_by_column.values()) for row in rows)
    table = parse_table(enumerate(rows, 1), provenance.field_mapping, [*header, *values_by_column])
    return read_table(table, provenance)


def _append_range_index(schema: Any, rows: _Rows, row_count: int) -> tuple[Sequence[str], _Rows]:
    """Return the header and `rows`, with a named pandas RangeIndex, which only the metadata of `schema` stores."""
    match schema.pandas_metadata:
        case {"index_columns": [{"name": str(name), "start": int(start), "stop": int(stop), "step": int(step)}]}:
            index = range(start, stop, step)
            # The metadata is stale if rows were dropped after the conversion from pandas.
            if len(index) == row_count and name not in schema.names:
                return [*schema.names, name], ((*row, value) for row, value in zip(rows, index, strict=True))
    return schema.names, rows


def open_seekable_file(chunks: ByteChunks, path: Path | None) -> AbstractContextManager[IO[bytes]]:
    """Open `path` if it is an uncompressed file, otherwise a temporary copy of `chunks`."""
    if path is not None and path.is_file() and not is_compressed_file(path):
        return path.open("rb")
    return spill_to_temporary_file(chunks, MAX_DOWNLOAD_BYTES)


def _compute_decompressed_size(parquet_file: Any) -> int:
    """Return the declared size in bytes of all row groups of `parquet_file`."""
    row_groups = map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups))
    return sum(row_group.total_byte_size for row_group in row_groups)


def _extract_header_and_rows(frame: Any) -> tuple[Sequence[str], _Rows]:
    """Return the column names and rows of `frame`. Duck typing avoids importing any data frame library."""
    if hasattr(frame, "itertuples"):  # A pandas DataFrame.
        has_named_index = any(name is not None and name not in frame.columns for name in frame.index.names)
        if has_named_index:
            frame = frame.reset_index(allow_duplicates=True)
        return list(map(str, frame.columns)), _iter_pandas_rows(frame)
    if hasattr(frame, "collect_schema"):  # A Polars DataFrame or LazyFrame.
        frame = frame.lazy().collect()
        return frame.columns, frame.iter_rows()
    if hasattr(frame, "to_batches"):  # An Arrow Table.
        return _append_range_index(frame.schema, _iter_arrow_rows(frame.to_batches()), frame.num_rows)
    if hasattr(frame, "slice"):  # An Arrow RecordBatch.
        return _append_range_index(frame.schema, _iter_arrow_rows([frame]), frame.num_rows)
    return frame.schema.names, _iter_arrow_rows(frame)  # An Arrow RecordBatchReader.


def _iter_pandas_rows(frame: Any) -> _Rows:
    """Yield the rows of `frame` as tuples of Python objects, with None for every kind of missing value."""
    for start in range(0, len(frame), _ROW_BATCH_SIZE):
        batch = frame.iloc[start : start + _ROW_BATCH_SIZE].astype(object)
        yield from batch.where(batch.notna(), None).itertuples(index=False, name=None)


def _iter_arrow_rows(batches: Iterable[Any]) -> _Rows:
    """Yield the rows of Arrow record `batches` as tuples of Python objects."""
    for batch in batches:
        for start in range(0, batch.num_rows, _ROW_BATCH_SIZE):
            columns = batch.slice(start, _ROW_BATCH_SIZE).columns
            yield from zip(*map(_convert_arrow_column, columns), strict=True)


def _convert_arrow_column(column: Any) -> Any:
    """Return the values of `column` as a list. Nanoseconds are truncated, since `datetime` cannot represent them."""
    if "[ns" in str(column.type):
        column = column.cast(_replace_nanosecond_types(column.type), safe=False)
    return column.to_pylist()


def _replace_nanosecond_types(data_type: Any) -> Any:
    """Return the Arrow `data_type` with microseconds as the unit of every time in it."""
    import pyarrow as pa

    match data_type:
        case pa.TimestampType(unit="ns"):
            return pa.timestamp("us", data_type.tz)
        case pa.Time64Type(unit="ns"):
            return pa.time64("us")
        case pa.DurationType(unit="ns"):
            return pa.duration("us")
        case pa.StructType():
            return pa.struct([field.with_type(_replace_nanosecond_types(field.type)) for field in data_type])
        case pa.MapType():
            return pa.map_(*map(_replace_nanosecond_types, (data_type.key_type, data_type.item_type)))
        case pa.ListType() | pa.LargeListType() | pa.FixedSizeListType():
            return pa.large_list(_replace_nanosecond_types(data_type.value_type))
        case pa.DictionaryType():
            return _replace_nanosecond_types(data_type.value_type)
    return data_type
