"""`dedupe` on several files, directories and pipes."""

import bz2
import gzip
import json
import lzma
import os
import threading
from compression import zstd

import pyarrow
import pytest
from pyarrow import parquet

from simindex import Duplicate, PageError, UsageError, dedupe, duplicates
from tests.support.samples import generate_text

FIRST, SECOND, THIRD = (generate_text(seed, 60) for seed in range(3))


def encode_lines(*texts):
    return b"".join(json.dumps({"text": text}).encode() + b"\n" for text in texts)


def write_files(directory, contents_by_name):
    for name, content in contents_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.fixture
def shard_directory(tmp_path):
    """Two shards that both have SECOND. In alphabetical order, part-10 would precede part-2."""
    shards = {"part-2.jsonl": encode_lines(FIRST, SECOND), "part-10.jsonl": encode_lines(SECOND, THIRD)}
    return write_files(tmp_path / "in", shards)


def test_dedupe_retains_row_of_earlier_shard(shard_directory, tmp_path):
    dedupe(shard_directory, tmp_path / "out")

    expected_files = {"part-2.jsonl": encode_lines(FIRST, SECOND), "part-10.jsonl": encode_lines(THIRD)}
    assert read_files(tmp_path / "out") == expected_files


def test_dedupe_takes_files_in_argument_order(run_cli, shard_directory, tmp_path):
    sources = [shard_directory / "part-10.jsonl", shard_directory / "part-2.jsonl"]

    result = run_cli("dedupe", *sources, "--out", tmp_path / "out")

    assert read_files(tmp_path / "out")["part-2.jsonl"] == encode_lines(FIRST)
    assert result.stdout.splitlines()[0] == "4 rows in 2 shards: 3 kept, 1 removed (1 identical)"


@pytest.mark.parametrize(("removed_name", "file_name"), [("gone", "gone/part-10.jsonl"), ("gone.jsonl", "gone.jsonl")])
def test_removed_row_refers_to_shard_and_row(shard_directory, tmp_path, removed_name, file_name):
    dedupe(shard_directory, tmp_path / "out", removed=tmp_path / removed_name)

    assert json.loads((tmp_path / file_name).read_text())["duplicate_of"] == "part-2.jsonl:2"


def test_duplicates_have_shard_and_its_row_number(shard_directory):
    expected = Duplicate(1, "part-2.jsonl:2", "identical", 1.0, is_number=True, shard="part-10.jsonl")

    assert duplicates(shard_directory) == [expected]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_shard_retains_compression(tmp_path, suffix, module):
    name = f"b.json.{suffix}"
    source = write_files(tmp_path / "in", {"a.jsonl": encode_lines(FIRST)})
    write_files(source, {name: module.compress(encode_lines(FIRST, SECOND))})

    dedupe(source, tmp_path / "out")

    assert module.decompress((tmp_path / "out" / name).read_bytes()) == encode_lines(SECOND)


def test_shards_may_be_empty_or_have_different_formats(tmp_path):
    contents = {"a.jsonl": b"", "b.csv": b"id,text\n", "c.jsonl": encode_lines(FIRST)}
    source = write_files(tmp_path / "in", contents)
    table = pyarrow.table({"text": [FIRST, SECOND]})
    parquet.write_table(table[:0], source / "d.parquet")
    parquet.write_table(table, source / "e.parquet")

    summary = dedupe(source, tmp_path / "out", removed=tmp_path / "removed")

    assert summary.rows == 3
    assert contents.items() < read_files(tmp_path / "out").items()
    assert parquet.read_table(tmp_path / "out" / "d.parquet") == table[:0]
    assert parquet.read_table(tmp_path / "out" / "e.parquet") == table[1:]


def test_unreadable_last_row_does_not_take_decision_of_next_shard(tmp_path):
    first_shard = encode_lines(FIRST) + b"{not JSON\n"
    source = write_files(tmp_path / "in", {"a.jsonl": first_shard, "b.jsonl": encode_lines(FIRST)})

    dedupe(source, tmp_path / "out")

    assert read_files(tmp_path / "out") == {"a.jsonl": first_shard, "b.jsonl": b""}


def test_files_with_same_name_retain_their_directories(tmp_path):
    write_files(tmp_path, {"in/a/0.jsonl": encode_lines(FIRST), "in/b/0.jsonl": encode_lines(SECOND)})

    dedupe([str(tmp_path / "in" / name / "0.jsonl") for name in "ab"], tmp_path / "out")

    assert read_files(tmp_path / "out") == read_files(tmp_path / "in")


def test_sidecar_files_are_copied_and_derived_files_are_not(shard_directory, tmp_path):
    sidecar_files = {"README.md": b"# Rows", "info.json": b'{"text": "metadata"}', "images/1.png": b"\x89PNG"}
    write_files(shard_directory, sidecar_files | {".git/a.jsonl": encode_lines(FIRST), "_metadata": b"PAR1\x15"})

    summary = dedupe(shard_directory, tmp_path / "out")

    assert summary.copied_files == 3
    assert read_files(tmp_path / "out").keys() == {"part-2.jsonl", "part-10.jsonl", *sidecar_files}


def test_json_file_with_invalid_first_line_is_a_shard(tmp_path):
    source = write_files(tmp_path / "in", {"a.json": b"{not JSON\n" + encode_lines(FIRST, FIRST)})

    dedupe(source, tmp_path / "out")

    assert read_files(tmp_path / "out") == {"a.json": b"{not JSON\n" + encode_lines(FIRST)}


def test_dedupe_writes_into_existing_empty_directory(shard_directory, tmp_path):
    (tmp_path / "out").mkdir()

    dedupe(shard_directory, tmp_path / "out")

    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["part-10.jsonl", "part-2.jsonl"]


def test_dedupe_rejects_directory_that_is_not_empty(shard_directory):
    with pytest.raises(UsageError, match="not empty"):
        dedupe(shard_directory, shard_directory)


def test_dedupe_rejects_repeated_source(shard_directory, tmp_path):
    with pytest.raises(UsageError, match="twice"):
        dedupe([shard_directory, shard_directory / "part-2.jsonl"], tmp_path / "out")


def test_dedupe_rejects_single_file_for_parquet_shards(tmp_path):
    for name in "ab":
        parquet.write_table(pyarrow.table({"text": [FIRST]}), tmp_path / f"{name}.parquet")

    with pytest.raises(UsageError, match="name a directory"):
        dedupe([tmp_path / "a.parquet", tmp_path / "b.parquet"], tmp_path / "out.parquet")


def test_truncated_shard_leaves_no_output(shard_directory, tmp_path):
    write_files(shard_directory, {"part-11.jsonl.gz": gzip.compress(encode_lines(FIRST, THIRD))[:-20]})

    with pytest.raises(PageError, match=r"part-11\.jsonl\.gz: truncated"):
        dedupe(shard_directory, tmp_path / "out", removed=tmp_path / "removed")

    assert list(tmp_path.iterdir()) == [shard_directory]


def test_standard_streams_carry_only_rows(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    result = run_cli("dedupe", "-", "--out", "-", input=gzip.compress(encode_lines(FIRST, FIRST, SECOND)))

    assert result.stdout_bytes == encode_lines(FIRST, SECOND)
    assert result.stderr == "3 rows: 2 kept, 1 removed (1 identical)\nCompared: text.\n"
    assert list(tmp_path.iterdir()) == []


def test_error_in_standard_input_does_not_name_temporary_copy(run_cli):
    result = run_cli("dedupe", "-", "--out", "-", input=encode_lines(FIRST) + b"{not JSON\n", status=3)

    assert "standard input:2" in result.stderr


def test_compressed_parquet_can_be_piped(run_cli, tmp_path):
    table = pyarrow.table({"text": [FIRST, FIRST]})
    parquet.write_table(table, tmp_path / "in.parquet")

    result = run_cli("dedupe", "-", "--out", "-", input=gzip.compress((tmp_path / "in.parquet").read_bytes()))

    assert parquet.read_table(pyarrow.BufferReader(result.stdout_bytes)) == table[:1]


def test_concatenated_shards_have_one_row_per_line(run_cli, tmp_path):
    shards = {"a.jsonl": encode_lines(FIRST).rstrip(), "b.jsonl": b"\xef\xbb\xbf" + encode_lines(SECOND)}

    result = run_cli("dedupe", write_files(tmp_path, shards), "--out", "-")

    assert result.stdout_bytes == encode_lines(FIRST, SECOND)


def test_named_pipe_can_be_one_of_the_shards(shard_directory, tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    threading.Thread(target=pipe_path.write_bytes, args=[encode_lines(FIRST, THIRD)], daemon=True).start()

    dedupe([shard_directory / "part-2.jsonl", pipe_path], tmp_path / "out")

    assert read_files(tmp_path / "out")["pipe-2.jsonl"] == encode_lines(THIRD)


def test_progress_has_each_stage_in_order(shard_directory, tmp_path):
    reports = []

    dedupe(shard_directory, tmp_path / "out", on_progress=reports.append)

    rows_by_stage = {report.stage: report.rows for report in reports}
    assert list(rows_by_stage.items()) == [("reading", 4), ("comparing", 4), ("writing", 1)]
