"""The writers for Parquet and Arrow IPC files. They preserve the schema, its metadata and the compression codec."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress
from typing import IO, Any

from simindex.deduplication.writers.base import TableWriteJob, build_duplicate_column_names, open_seekable_source
from simindex.formats.detection import ARROW_FILE_SIGNATURE
from simindex.formats.limits import MB
from simindex.models.matches import Duplicate

_BATCH_ROW_COUNT = 10_000
_UNNAMED_INDEX_COLUMN = "__index_level_0__"
"""The column in which pandas stores an index that has no name."""
_IPC_CODECS_BY_MAGIC = {b"\0\0\0\x04\x22\x4d\x18": "lz4", b"\0\0\0\x28\xb5\x2f\xfd": "zstd"}
"""How a compressed IPC buffer starts: the high bytes of its uncompressed length, then the magic number of its codec.
pyarrow's readers do not expose the codec."""


def write_parquet(job: TableWriteJob) -> None:
    """Write the retained and the removed rows of `job` as Parquet files, one record batch at a time."""
    from pyarrow import parquet

    with open_seekable_source(job.source_path) as file:
        source = parquet.ParquetFile(file, pre_buffer=False)
        int96_columns = [column.path for column in source.schema if column.physical_type == "INT96"]
        if int96_columns and _exceeds_nanosecond_range(file, int96_columns):
            source = parquet.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
        open_writer = partial(
            parquet.ParquetWriter,
            compression=_get_parquet_codec(source.metadata),
            use_deprecated_int96_timestamps=bool(int96_columns),
        )
        batches = source.iter_batches(_BATCH_ROW_COUNT)
        _write_batches(job, source.schema_arrow, batches, source.metadata.num_rows, open_writer)


def write_arrow(job: TableWriteJob) -> None:
    """Write the retained and the removed rows of `job` in the IPC format of its source: a file or a stream."""
    from pyarrow import ipc

    with open_seekable_source(job.source_path) as file:
        head = file.read(MB)
        file.seek(0)
        codec = next((codec for magic, codec in _IPC_CODECS_BY_MAGIC.items() if magic in head), None)
        options = ipc.IpcWriteOptions(compression=codec)
        if head.startswith(ARROW_FILE_SIGNATURE):
            reader = ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            _write_batches(job, reader.schema, batches, reader.count_rows(), partial(ipc.new_file, options=options))
        else:
            row_count = sum(map(len, ipc.open_stream(file)))
            file.seek(0)
            reader = ipc.open_stream(file)
            _write_batches(job, reader.schema, reader, row_count, partial(ipc.new_stream, options=options))


def filter_rows(table: Any, mask: Sequence[bool]) -> Any:
    """Return the rows of an Arrow Table or RecordBatch for which `mask` is true."""
    import pyarrow as pa

    arrow_mask = pa.array(mask, pa.bool_())
    columns = []
    for column in table.columns:
        try:
            columns.append(column.filter(arrow_mask))
        except pa.ArrowNotImplementedError:  # There is no kernel for types such as string_view.
            columns.append(pa.array(list(compress(column.to_pylist(), mask)), column.type))
    return type(table).from_arrays(columns, schema=table.schema)


def materialize_range_index(table: Any, row_count: int, start_index: int = 0, *, named_only: bool = False) -> Any:
    """Return `table` with its pandas RangeIndex as a column, because a range cannot describe the retained rows.

    The default index, which has no name and counts from 0, holds no data and is left as it is.

    Args:
        table: An Arrow Table or RecordBatch: all or part of the table that its pandas metadata describes.
        row_count: The number of rows in that entire table.
        start_index: The index there of the first row of `table`.
        named_only: Whether to ignore any unnamed index. Shards need this to keep one schema, as only the first of
            them may count from 0.
    """
    import pyarrow as pa

    metadata = table.schema.pandas_metadata
    match metadata:
        case {"index_columns": [{"name": name, "start": int(start), "stop": int(stop), "step": int(step)}]}:
            index = range(start, stop, step)
        case _:
            return table
    # The metadata is stale if rows were dropped after the conversion from pandas.
    if len(index) != row_count or (name is None and (named_only or index == range(row_count))):
        return table
    column_name = _UNNAMED_INDEX_COLUMN if name is None or name in table.schema.names else str(name)
    metadata["index_columns"] = [column_name]
    metadata["columns"].append(
        {"name": name, "field_name": column_name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    )
    table = table.append_column(column_name, pa.array(index[start_index : start_index + len(table)], pa.int64()))
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(metadata)})


def _write_batches(
    job: TableWriteJob, schema: Any, batches: Iterable[Any], row_count: int, open_writer: Callable[..., Any]
) -> None:
    """Split `batches`, which have `schema` and `row_count` rows in total, between the output files of `job`.

    `open_writer` takes a file and a schema, and returns a record batch writer.
    """
    import pyarrow as pa

    add_index = partial(materialize_range_index, row_count=row_count, named_only=job.is_sharded)
    output_schema = add_index(pa.Table.from_batches([], schema)).schema
    removed_rows_schema = _build_removed_rows_schema(output_schema)
    with ExitStack() as stack:
        output_writer = stack.enter_context(open_writer(job.output_file, output_schema))
        removed_rows_writer = None
        if job.removed_rows_file:
            removed_rows_writer = stack.enter_context(open_writer(job.removed_rows_file, removed_rows_schema))

        start_index = 0
        for source_batch in batches:
            batch = add_index(source_batch.replace_schema_metadata(schema.metadata), start_index=start_index)
            duplicates = [job.get_duplicate(start_index + row_number) for row_number in range(1, len(batch) + 1)]
            start_index += len(batch)
            output_writer.write_batch(filter_rows(batch, [duplicate is None for duplicate in duplicates]))
            if removed_rows_writer and any(duplicates):
                removed_rows_writer.write_batch(_build_removed_rows_batch(batch, duplicates, removed_rows_schema))


def _exceeds_nanosecond_range(file: IO[bytes], column_paths: Sequence[str]) -> bool:
    """Return whether the INT96 timestamps in `column_paths` overflow as nanoseconds, as Spark's 9999-12-31 does."""
    from pyarrow import parquet

    nanosecond_table, microsecond_table = (
        parquet.ParquetFile(file, coerce_int96_timestamp_unit=unit).read(column_paths) for unit in ("ns", "us")
    )
    return not nanosecond_table.cast(microsecond_table.schema, safe=False).equals(microsecond_table)


def _get_parquet_codec(file_metadata: Any) -> str:
    """Return the codec of the first column chunk in `file_metadata`, under the name that ParquetWriter accepts."""
    codec: str = file_metadata.row_group(0).column(0).compression if file_metadata.num_row_groups else "NONE"
    return codec.replace("UNCOMPRESSED", "NONE").replace("_RAW", "")


def _build_removed_rows_schema(source_schema: Any) -> Any:
    """Return `source_schema` with the duplicate columns appended."""
    import pyarrow as pa

    # `duplicate_of` is a string, because it may be a numeric id in one row and a stored page's URL in the next.
    column_types = (pa.string(), pa.string(), pa.float64())
    added_schema = pa.schema(zip(build_duplicate_column_names(source_schema.names), column_types, strict=True))
    return pa.schema([*source_schema, *added_schema])


def _build_removed_rows_batch(batch: Any, duplicates: Sequence[Duplicate | None], schema: Any) -> Any:
    """Return the rows of `batch` whose entry in `duplicates` is not None, as a record batch with `schema`."""
    import pyarrow as pa

    removed_rows = filter_rows(batch, [duplicate is not None for duplicate in duplicates])
    removed_duplicates = [duplicate for duplicate in duplicates if duplicate is not None]
    added_columns = [
        [str(duplicate.duplicate_of) for duplicate in removed_duplicates],
        [duplicate.relation for duplicate in removed_duplicates],
        [duplicate.coverage for duplicate in removed_duplicates],
    ]
    return pa.record_batch([*removed_rows.columns, *added_columns], schema=schema)
