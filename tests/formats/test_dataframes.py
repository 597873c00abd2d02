"""Reading pandas, Polars and Arrow tables, and Parquet and Arrow IPC files."""

import gzip
import io
import subprocess
import sys

import pandas
import polars
import pyarrow
import pytest
from pyarrow import feather, ipc, parquet

from simindex import Index
from simindex.models.options import ReadOptions
from simindex.models.pages import RawPage
from simindex.models.sources import ReadFailure
from simindex.sources.reader import read_sources
from tests.formats.helpers import TABLE_HEADER, TABLE_PAGE_FIELDS, TABLE_ROWS, get_page_fields

COLUMNS = {name: [row[index] for row in TABLE_ROWS] for index, name in enumerate(TABLE_HEADER)}
DATAFRAME_FACTORIES = {
    "pandas": lambda: pandas.DataFrame(COLUMNS),
    "pandas with index": lambda: pandas.DataFrame(COLUMNS).set_index("编号"),
    "pandas with datetimes": lambda: pandas.DataFrame(COLUMNS).astype({"发布时间": "datetime64[s]"}),
    "polars": lambda: polars.DataFrame(COLUMNS),
    "lazy polars": lambda: polars.LazyFrame(COLUMNS),
    "arrow": lambda: pyarrow.table(COLUMNS),
    "arrow stream": lambda: pyarrow.table(COLUMNS).to_reader(2),
}


@pytest.fixture(params=DATAFRAME_FACTORIES)
def dataframe(request):
    return DATAFRAME_FACTORIES[request.param]()


@pytest.fixture
def parquet_bytes():
    buffer = io.BytesIO()
    parquet.write_table(pyarrow.table(COLUMNS), buffer, row_group_size=2)
    return buffer.getvalue()


def test_dataframe_yields_page_for_each_row(dataframe):
    pages = read_sources([dataframe], ReadOptions())
    assert get_page_fields(pages) == TABLE_PAGE_FIELDS


def test_dataframe_is_accepted_by_index_add(dataframe, sqlite_location):
    with Index(sqlite_location) as index:
        assert [outcome.status for outcome in index.add(dataframe)] == ["added"] * len(TABLE_ROWS)


def test_dataframe_missing_values_are_treated_as_absent():
    dataframe = pandas.DataFrame({"id": [1, None, 3], "title": [None, "b", "c"], "text": ["x", "y", None]})
    page_without_title, page_without_id, failure = read_sources([dataframe], ReadOptions())
    assert page_without_title.url == "1"
    assert page_without_title.title is None
    assert page_without_id.key_type == "hash"
    assert failure.code == "empty"


@pytest.mark.parametrize(
    ("filename", "compress"), [("a.parquet", bytes), ("a.gz", gzip.compress)], ids=["uncompressed", "gzip"]
)
def test_parquet_yields_page_for_each_row(read_items, parquet_bytes, filename, compress):
    pages = read_items(compress(parquet_bytes), filename)
    assert get_page_fields(pages) == TABLE_PAGE_FIELDS


def test_parquet_fails_when_truncated(read_items, parquet_bytes):
    failure = read_items(parquet_bytes[:-30], "a.parquet")[0]
    assert failure.code == "damaged"


def build_arrow_ipc(open_writer):
    buffer = io.BytesIO()
    table = pyarrow.table(COLUMNS)
    with open_writer(buffer, table.schema, options=ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table, max_chunksize=2)
    return buffer.getvalue()


@pytest.mark.parametrize("open_writer", [ipc.new_stream, ipc.new_file])
def test_arrow_ipc_yields_page_for_each_row(read_items, open_writer):
    assert get_page_fields(read_items(build_arrow_ipc(open_writer))) == TABLE_PAGE_FIELDS


@pytest.mark.parametrize("open_writer", [ipc.new_stream, ipc.new_file])
def test_arrow_ipc_fails_when_truncated(read_items, open_writer):
    assert read_items(build_arrow_ipc(open_writer)[:-100])[-1].code == "damaged"


@pytest.mark.parametrize("write_table", [parquet.write_table, feather.write_feather])
@pytest.mark.parametrize(("row_count", "expected_ids"), [(3, [10, 12, 14]), (2, [None, None])], ids=["valid", "stale"])
def test_pandas_range_index_is_restored_from_metadata(tmp_path, write_table, row_count, expected_ids):
    frame = pandas.DataFrame({"text": list("abc")}, index=pandas.RangeIndex(10, 16, 2, name="id"))
    write_table(pyarrow.Table.from_pandas(frame).slice(0, row_count), tmp_path / "table")
    assert [page.record_id for page in read_sources([tmp_path / "table"], ReadOptions())] == expected_ids


def test_parquet_nanoseconds_are_read_without_pandas(tmp_path):
    times = pyarrow.array([1711362600_000000001], pyarrow.timestamp("ns", "UTC"))
    events = pyarrow.ListArray.from_arrays([0, 1], pyarrow.StructArray.from_arrays([times], ["at"]))
    columns = {"text": ["The mill turns."], "date": times, "events": events, "took": pyarrow.array([1], "duration[ns]")}
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = "import simindex; print(next(simindex.extract('a.parquet')).date)"

    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert output == "2024-03-25T10:30:00Z\n"


def test_parquet_dataset_restores_partition_columns_and_skips_metadata_files(tmp_path):
    table = pyarrow.table({"text": ["a", "b"], "date": ["2024-03-25", "2024-03-26"], "desk": ["本地/乡镇", None]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["date", "desk"])
    for name in "_metadata", "_common_metadata":
        parquet.write_metadata(table.schema, tmp_path / name)
    (tmp_path / "_SUCCESS").touch()

    items = list(read_sources([tmp_path], ReadOptions()))

    page_fields = [(item.date, item.metadata) for item in items if isinstance(item, RawPage)]
    assert page_fields == [("2024-03-25", {"desk": "本地/乡镇"}), ("2024-03-26", {})]
    assert not any(isinstance(item, ReadFailure) for item in items)
