"""The in-memory tables of `dedupe`. A table's library is recognized by its attributes, and is never imported."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import compress
from typing import Any

from simindex.deduplication.writers.arrow import filter_rows, materialize_range_index
from simindex.errors import UsageError
from simindex.formats.records import read_record
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure, SourceProvenance
from simindex.sources.reader import read_sources


def collect_table(table: Any) -> Any:
    """Return `table` in a form that can be read twice.

    A lazy or streamed table is materialized, and any other iterable of records becomes a list.

    Raises:
        UsageError: `table` is a mapping, but not of column names to columns of equal length.
    """
    if hasattr(table, "collect_schema"):  # A Polars DataFrame or LazyFrame.
        return table.lazy().collect()
    if hasattr(table, "read_all"):  # An Arrow RecordBatchReader.
        return table.read_all()
    if _is_pandas_frame(table) or _is_hugging_face_dataset(table) or hasattr(table, "schema"):
        return table
    if isinstance(table, Mapping):
        _validate_columns(table)
        return table
    return list(table)


def count_table_rows(table: Any) -> int:
    """Return the number of rows in a result of `collect_table`."""
    return len(next(iter(table.values()), ())) if isinstance(table, Mapping) else len(table)


def read_table_rows(table: Any, options: ReadOptions) -> Iterable[RawPage | ReadFailure]:
    """Return a page or a failure for each row in a result of `collect_table`."""
    if isinstance(table, Mapping):
        table = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    if isinstance(table, list):
        provenance = SourceProvenance.from_options(options)
        return (_read_list_item(item, row_number, provenance) for row_number, item in enumerate(table, start=1))
    if _is_hugging_face_dataset(table):
        # This applies a shuffle or a selection, and does not decode images or audio.
        table = table.with_format("arrow")[:]
    return (row for row in read_sources([table], options) if isinstance(row, RawPage | ReadFailure))


def filter_table_rows(table: Any, retained_mask: Sequence[bool]) -> Any:
    """Return a table of the same type as `table`, with the rows for which `retained_mask` is true."""
    if isinstance(table, list):
        return list(compress(table, retained_mask))
    if isinstance(table, Mapping):
        return {name: list(compress(column, retained_mask)) for name, column in table.items()}
    if _is_pandas_frame(table):
        return table.copy() if all(retained_mask) else table[retained_mask]
    if all(retained_mask):
        return table
    if _is_hugging_face_dataset(table):
        return table.select(list(compress(range(len(table)), retained_mask)))
    if hasattr(table, "collect_schema"):
        return table.filter(retained_mask)
    return filter_rows(materialize_range_index(table, len(table)), retained_mask)


def _is_pandas_frame(table: object) -> bool:
    return hasattr(type(table), "itertuples")


def _is_hugging_face_dataset(table: object) -> bool:
    """Return whether `table` is a `datasets.Dataset`, as opposed to a `DatasetDict` or an `IterableDataset`."""
    return hasattr(type(table), "with_format") and hasattr(type(table), "select")


def _validate_columns(table: Mapping[Any, Any]) -> None:
    """Raise UsageError unless the values of `table` are columns of equal length."""
    if any(map(_is_hugging_face_dataset, table.values())):
        raise UsageError("source", f"is a DatasetDict; pass one of its splits: {', '.join(table)}")
    has_only_columns = all(
        isinstance(column, Sized) and not isinstance(column, str | bytes | Mapping) for column in table.values()
    )
    if not has_only_columns or len(set(map(len, table.values()))) > 1:
        raise UsageError("source", "a mapping must have a list of the same length for each column name")


def _read_list_item(item: object, row_number: int, provenance: SourceProvenance) -> RawPage | ReadFailure:
    """Convert `item`, a record or a bare text, to the page of row `row_number`."""
    if not isinstance(item, Mapping | str):
        reason = f"a row must be a mapping or a string, not {type(item).__name__}"
        return ReadFailure(f"row {row_number}", "failed", "bad-record", reason)
    record = {"text": item} if isinstance(item, str) else item
    page = read_record(record, provenance)
    return replace(page, row_number=row_number) if isinstance(page, RawPage) else page
