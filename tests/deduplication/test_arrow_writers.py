"""Parquet and Arrow output, and the tables in memory that are backed by Arrow."""

from datetime import datetime

import datasets
import pandas
import polars
import pyarrow
import pytest
from pyarrow import feather, ipc, parquet

from simindex import UsageError, dedupe
from simindex.deduplication.writers import arrow
from tests.deduplication.helpers import RETAINED_INDEXES, ROW_TEXTS, select_retained_rows

COLUMNS = {"n": list(range(len(ROW_TEXTS))), "text": ROW_TEXTS}


@pytest.mark.parametrize(
    "index",
    [pandas.RangeIndex(6, name="id"), pandas.RangeIndex(100, 112, 2, name="key"), pandas.RangeIndex(1001, 1007)],
    ids=["named", "named-with-step", "unnamed"],
)
@pytest.mark.parametrize(("suffix", "read_frame"), [("parquet", pandas.read_parquet), ("arrow", pandas.read_feather)])
def test_output_preserves_range_index(tmp_path, monkeypatch, index, suffix, read_frame):
    monkeypatch.setattr(arrow, "_BATCH_ROW_COUNT", 4)
    frame = pandas.DataFrame(COLUMNS, index)
    frame.to_parquet(tmp_path / "in.parquet")
    frame.to_feather(tmp_path / "in.arrow", chunksize=4)

    dedupe(tmp_path / f"in.{suffix}", tmp_path / "out")

    pandas.testing.assert_frame_equal(
        read_frame(tmp_path / "out"), frame.iloc[RETAINED_INDEXES], check_index_type=False
    )


def test_default_range_index_adds_no_column(tmp_path):
    pandas.DataFrame(COLUMNS).to_parquet(tmp_path / "in.parquet")

    dedupe(tmp_path / "in.parquet", tmp_path / "out.parquet")

    assert parquet.read_schema(tmp_path / "out.parquet").names == list(COLUMNS)


def test_arrow_table_preserves_range_index():
    table = pyarrow.Table.from_pandas(pandas.DataFrame(COLUMNS, pandas.RangeIndex(6, name="id")))

    assert dedupe(table).to_pandas().index.tolist() == RETAINED_INDEXES


def test_parquet_output_preserves_view_types(tmp_path):
    view_type = pyarrow.string_view()
    schema = pyarrow.schema({"text": view_type, "tags": pyarrow.list_(view_type)})
    parquet.write_table(pyarrow.table([ROW_TEXTS, [[text] for text in ROW_TEXTS]], schema=schema), tmp_path / "in")

    dedupe(tmp_path / "in", tmp_path / "out", removed=tmp_path / "removed")

    assert parquet.read_table(tmp_path / "out") == parquet.read_table(tmp_path / "in").slice(1, 4)


@pytest.mark.parametrize(
    ("unit", "value"), [("us", datetime(9999, 12, 31)), ("ns", pandas.Timestamp("2024-03-01 00:00:00.123456789"))]
)
def test_parquet_output_preserves_int96_timestamps(tmp_path, unit, value):
    table = pyarrow.table({"text": ROW_TEXTS, "expiry": pyarrow.array([value] * 6, pyarrow.timestamp(unit))})
    parquet.write_table(table, tmp_path / "in", use_deprecated_int96_timestamps=True, store_schema=False)

    dedupe(tmp_path / "in", tmp_path / "out")

    assert parquet.read_table(tmp_path / "out", coerce_int96_timestamp_unit=unit) == table.take(RETAINED_INDEXES)


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("open_writer", [ipc.new_file, ipc.new_stream])
def test_arrow_output_preserves_format_and_codec(tmp_path, open_writer, codec):
    table = pyarrow.table(COLUMNS, metadata={"origin": "test"})
    for name, rows in {"in": table, "expected": table.take(RETAINED_INDEXES)}.items():
        with open_writer(tmp_path / name, table.schema, options=ipc.IpcWriteOptions(compression=codec)) as writer:
            writer.write_table(rows)

    dedupe(tmp_path / "in", tmp_path / "out")

    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()


def test_arrow_output_preserves_polars_types(tmp_path):
    frame = polars.DataFrame(COLUMNS).with_columns(kind=polars.col("n").cast(str).cast(polars.Categorical))
    frame.write_ipc(tmp_path / "in.arrow")

    dedupe(tmp_path / "in.arrow", tmp_path / "out.arrow", removed=tmp_path / "removed.arrow")

    assert polars.read_ipc(tmp_path / "out.arrow").equals(frame[RETAINED_INDEXES])
    assert feather.read_table(tmp_path / "removed.arrow")["duplicate_of"].to_pylist() == ["3", "5"]


@pytest.fixture
def dataset():
    features = datasets.Features({"n": datasets.ClassLabel(num_classes=6), "text": datasets.Value("string")})
    return datasets.Dataset.from_dict(COLUMNS, features)


def test_dedupe_returns_dataset_with_same_features(dataset):
    result = dedupe(dataset)

    assert result.features == dataset.features
    assert list(result["n"]) == RETAINED_INDEXES


def test_dedupe_follows_row_order_and_format_of_dataset(dataset):
    result = dedupe(dataset.select([5, 4, 1]).with_format("numpy"))

    assert result[:]["n"].tolist() == [5, 1]


def test_dedupe_rejects_dataset_dict(dataset):
    with pytest.raises(UsageError, match="splits: train"):
        dedupe(datasets.DatasetDict(train=dataset))


def test_saved_dataset_can_be_loaded_after_dedupe(dataset, tmp_path):
    dataset.save_to_disk(tmp_path / "in", num_shards=3)
    # This writes a cache file with the same rows beside the shards.
    datasets.load_from_disk(tmp_path / "in").map(lambda row: row)

    dedupe(tmp_path / "in", tmp_path / "out")

    assert list(datasets.load_from_disk(tmp_path / "out")["n"]) == RETAINED_INDEXES


def test_dedupe_returns_mapping_of_columns():
    assert dedupe(COLUMNS) == {"n": RETAINED_INDEXES, "text": select_retained_rows(ROW_TEXTS)}
