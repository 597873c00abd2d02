"""The output files of `dedupe` in each format, and the errors that leave no output."""

import csv
import errno
import gzip
import json
from compression import zstd
from datetime import datetime

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from simindex import PageError, SimindexError, UsageError, dedupe
from simindex.deduplication.writers import json_csv
from tests.deduplication.helpers import ARTICLE_TEXT, RETAINED_INDEXES, ROW_TEXTS, select_retained_rows
from tests.support.app_server import CHINESE_NEWS_TEXT
from tests.support.samples import generate_text, make_html, write_json_lines


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_json_lines_output_preserves_source_bytes(run_cli, tmp_path):
    source_path = tmp_path / "in.jsonl"
    output_path = tmp_path / "out.jsonl.gz"
    removed_path = tmp_path / "removed.jsonl"
    # Serializing these rows again would change their spacing, number format, line ending and encoding.
    lines = [
        f'{{"id": {index},  "text": {json.dumps(text, ensure_ascii=False)}, "n": 1.50, "big": {2**70}}}\r\n'
        for index, text in enumerate(ROW_TEXTS)
    ]
    lines.insert(2, "{not JSON\n")
    source_path.write_bytes("".join(lines).encode("gbk"))

    result = run_cli("dedupe", source_path, "--out", output_path, "--removed", removed_path, status=3)

    assert gzip.decompress(output_path.read_bytes()) == "".join(lines[1:-1]).encode("gbk")
    first_removed_row, _ = parse_json_lines(removed_path.read_text())
    source_fields = {"id": 0, "text": ROW_TEXTS[0], "n": 1.5, "big": 2**70}
    added_fields = {"duplicate_of": 2, "relation": "near-duplicate", "coverage": 1.0}
    assert first_removed_row == source_fields | added_fields
    assert result.stdout.splitlines()[:3] == [
        "7 rows: 5 kept, 2 removed (1 near-duplicate, 1 identical)",
        "Compared: text.",
        "Kept without comparing: 1 too short to judge, 1 unreadable.",
    ]
    assert "line 3" in result.stderr
    assert list(tmp_path.glob("*.db")) == []


def format_two_rows_per_line(rows):
    return "".join(json.dumps(row) + ("\n" if index % 2 else " ") for index, row in enumerate(rows))


@pytest.mark.parametrize(
    ("format_rows", "parse_output"),
    [
        pytest.param(lambda rows: json.dumps(rows, indent=2), json.loads, id="indented-array"),
        pytest.param(json.dumps, json.loads, id="single-line-array"),
        pytest.param(lambda rows: "\r".join(map(json.dumps, rows)), parse_json_lines, id="carriage-returns"),
        pytest.param(format_two_rows_per_line, parse_json_lines, id="two-rows-per-line"),
    ],
)
def test_json_output_has_retained_rows_for_each_layout(tmp_path, format_rows, parse_output):
    # The source has a "relation" field, so the field that `dedupe` adds must get a prefix.
    rows = [{"text": text, "relation": index} for index, text in enumerate(ROW_TEXTS)]
    (tmp_path / "in.json").write_text(format_rows(rows))

    dedupe(tmp_path / "in.json", tmp_path / "out.json", removed=tmp_path / "removed.json")

    assert parse_output((tmp_path / "out.json").read_text()) == select_retained_rows(rows)
    removed_rows = parse_json_lines((tmp_path / "removed.json").read_text())
    assert [row["relation"] for row in removed_rows] == [0, 5]
    assert [row["simindex_relation"] for row in removed_rows] == ["near-duplicate", "identical"]


def test_zstd_removed_file_is_valid_and_empty_if_no_row_is_removed(run_cli, tmp_path):
    source_path = write_json_lines(tmp_path / "in.jsonl", {"text": generate_text(1)}, {"text": generate_text(2)})
    removed_path = tmp_path / "removed.zst"

    run_cli("dedupe", source_path, "--out", tmp_path / "out.jsonl", "--removed", removed_path)

    # A valid file has at least one frame, so a file of zero bytes must not pass.
    decompressor = zstd.ZstdDecompressor()
    assert decompressor.decompress(removed_path.read_bytes()) == b""
    assert decompressor.eof
    assert decompressor.unused_data == b""


@pytest.mark.parametrize(
    ("encoding", "delimiter", "newline"), [("gbk", ";", "\r\n"), ("utf-8-sig", ",", "\n"), ("utf-16", "\t", "\r")]
)
def test_csv_output_preserves_source_bytes(tmp_path, encoding, delimiter, newline):
    header = f"三月稿件{newline}{newline}编号{delimiter}正文{delimiter}备注{newline}"
    rows = [
        f'00{index}{delimiter}"{text}{newline}""quoted"""{delimiter}=1+1{newline}'
        for index, text in enumerate(ROW_TEXTS)
    ]
    (tmp_path / "in.csv").write_bytes((header + "".join(rows)).encode(encoding))

    summary = dedupe(tmp_path / "in.csv", tmp_path / "out.csv", removed=tmp_path / "removed.csv")

    assert summary.rows == 6
    assert summary.kept == 4
    assert (tmp_path / "out.csv").read_bytes() == (header + "".join(select_retained_rows(rows))).encode(encoding)
    with (tmp_path / "removed.csv").open(encoding="utf-8-sig", newline="") as file:
        removed_rows = [(row["编号"], row["备注"], row["duplicate_of"]) for row in csv.DictReader(file)]
    assert removed_rows == [("000", "=1+1", "002"), ("005", "=1+1", "004")]


def test_compressed_csv_output_preserves_byte_order_mark(tmp_path):
    content = f"id,text\n1,{ARTICLE_TEXT}\n".encode("utf-16")
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(content))

    dedupe(tmp_path / "in.csv.gz", tmp_path / "out.csv")

    assert (tmp_path / "out.csv").read_bytes() == content


@pytest.mark.parametrize("record_id", ["=1+1", "+A1", "-A1", "@SUM(A1)"])
def test_removed_csv_has_no_formula_in_added_columns(tmp_path, record_id):
    (tmp_path / "in.csv").write_text(f"id,text\n{record_id},{ARTICLE_TEXT}\nb,{ARTICLE_TEXT}\n")

    dedupe(tmp_path / "in.csv", tmp_path / "out.csv", removed=tmp_path / "removed.csv")

    with (tmp_path / "removed.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["duplicate_of"] for row in csv.DictReader(file)] == [f"'{record_id}"]


def add_worksheet(workbook, name, texts):
    """Add a sheet with a merged caption in row 2, a header in row 3, and one formatted row for each of `texts`."""
    sheet = workbook.create_sheet(name)
    sheet.append([])
    sheet.append(["Stories of March"])
    sheet.merge_cells("A2:C2")
    sheet.append(["text", "when", "code"])
    for index, text in enumerate(texts):
        sheet.append([text, datetime(2024, 3, index + 1), f"00{index}"])
        sheet.cell(sheet.max_row, column=2).number_format = "yyyy/m/d"
        sheet.cell(sheet.max_row, column=3).hyperlink = f"https://a.example/{index}"


@pytest.fixture
def workbook_path(tmp_path):
    """A workbook with a sheet that has no table, a sheet of ROW_TEXTS, and a sheet that repeats one of them."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["A note"])
    add_worksheet(workbook, "News", ROW_TEXTS)
    add_worksheet(workbook, "More", [generate_text("more"), CHINESE_NEWS_TEXT])
    workbook.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def test_excel_output_preserves_sheets_types_formats_and_links(workbook_path, tmp_path):
    dedupe(workbook_path, tmp_path / "out.xlsx", removed=tmp_path / "removed.xlsx")

    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert workbook.sheetnames == ["Sheet", "News", "More"]
    assert workbook["Sheet"]["A1"].value == "A note"
    assert workbook["More"].max_row == 4
    assert str(workbook["News"].merged_cells) == "A2:C2"
    data_rows = workbook["News"].iter_rows(min_row=4)
    for index, (text_cell, date_cell, code_cell) in zip(RETAINED_INDEXES, data_rows, strict=True):
        assert text_cell.value == ROW_TEXTS[index]
        assert date_cell.value == datetime(2024, 3, index + 1)
        assert date_cell.number_format == "yyyy/m/d"
        assert code_cell.value == f"00{index}"
        assert code_cell.hyperlink.target == f"https://a.example/{index}"


def test_excel_removed_rows_refer_to_sheet_and_row_number(workbook_path, tmp_path):
    dedupe(workbook_path, tmp_path / "out.xlsx", removed=tmp_path / "removed.xlsx")

    workbook = openpyxl.load_workbook(tmp_path / "removed.xlsx")
    rows = [row for sheet in workbook for row in sheet.iter_rows(min_row=3, values_only=True)]
    assert [row[2:] for row in rows] == [
        ("code", "duplicate_of", "relation", "coverage"),
        ("000", 6, "near-duplicate", 1),
        ("005", 8, "identical", 1),
        ("code", "duplicate_of", "relation", "coverage"),
        ("001", "News:6", "identical", 1),
    ]


def test_parquet_output_preserves_schema(tmp_path):
    source_path = tmp_path / "in.parquet"
    table = pyarrow.table(
        {"id": pyarrow.array(range(6), "int16"), "text": ROW_TEXTS, "tags": [["a"], None, [], ["b"], ["b"], ["b"]]}
    )
    parquet.write_table(table, source_path, row_group_size=2, compression="zstd")

    dedupe(source_path, tmp_path / "out.parquet", removed=tmp_path / "removed.parquet")

    assert parquet.read_table(tmp_path / "out.parquet") == parquet.read_table(source_path).take(RETAINED_INDEXES)
    removed_rows = parquet.read_table(tmp_path / "removed.parquet").select(["id", "duplicate_of"]).to_pylist()
    assert removed_rows == [{"id": 0, "duplicate_of": "2"}, {"id": 5, "duplicate_of": "4"}]


@pytest.fixture
def source_path(tmp_path):
    """A JSON Lines file of ROW_TEXTS."""
    return write_json_lines(tmp_path / "in.jsonl", *({"text": text} for text in ROW_TEXTS))


@pytest.mark.parametrize(
    ("output_name", "expected_message"),
    [
        ("in.jsonl", "is the source file"),
        ("link.jsonl", "is the source file"),
        ("existing.jsonl", "exists"),
        ("a.csv", "format of the source"),
    ],
)
def test_dedupe_rejects_invalid_output_path(source_path, tmp_path, output_name, expected_message):
    (tmp_path / "link.jsonl").symlink_to(source_path)
    (tmp_path / "existing.jsonl").write_text("mine")
    initial_contents = read_directory_contents(tmp_path)

    with pytest.raises(UsageError, match=expected_message):
        dedupe(source_path, tmp_path / output_name)

    assert read_directory_contents(tmp_path) == initial_contents


def test_dedupe_rejects_same_path_for_both_outputs(source_path, tmp_path):
    initial_contents = read_directory_contents(tmp_path)

    with pytest.raises(UsageError, match="different files"):
        dedupe(source_path, tmp_path / "a.jsonl", removed=tmp_path / "a.jsonl")

    assert read_directory_contents(tmp_path) == initial_contents


@pytest.mark.parametrize(
    ("source_name", "expected_message"),
    [(".", "the directory has no"), ("page.html", "unsupported format"), ("missing.csv", "no such")],
)
def test_dedupe_rejects_invalid_source_path(tmp_path, source_name, expected_message):
    (tmp_path / "page.html").write_text(make_html("A page", ARTICLE_TEXT))
    initial_contents = read_directory_contents(tmp_path)

    with pytest.raises(PageError, match=expected_message):
        dedupe(tmp_path / source_name, tmp_path / "out")

    assert read_directory_contents(tmp_path) == initial_contents


@pytest.mark.parametrize("source_name", ["rows.jsonl", "rows.csv"])
def test_dedupe_rejects_empty_source(tmp_path, source_name):
    (tmp_path / source_name).touch()

    with pytest.raises(PageError, match="no rows"):
        dedupe(tmp_path / source_name, tmp_path / f"out-{source_name}")

    assert [path.name for path in tmp_path.iterdir()] == [source_name]


def test_dedupe_leaves_no_partial_output_if_disk_is_full(source_path, tmp_path, monkeypatch):
    def write_first_chunk_and_fail(job, chunks):
        job.output_file.write(next(iter(chunks)))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(json_csv, "_write_with_source_bom", write_first_chunk_and_fail)
    initial_contents = read_directory_contents(tmp_path)

    with pytest.raises(SimindexError, match="No space"):
        dedupe(source_path, tmp_path / "a.jsonl", removed=tmp_path / "b.jsonl")

    assert read_directory_contents(tmp_path) == initial_contents


def test_dedupe_writes_no_output_if_source_is_truncated(run_cli, tmp_path):
    source_path = tmp_path / "cut.jsonl.gz"
    lines = "".join(json.dumps({"text": generate_text(seed)}) + "\n" for seed in range(200))
    source_path.write_bytes(gzip.compress(lines.encode())[:-500])

    result = run_cli("dedupe", source_path, "--out", tmp_path / "out", status=1)

    assert "truncated" in result.stderr
    assert not (tmp_path / "out").exists()


def test_dedupe_compares_all_text_columns_if_none_has_usual_name(run_cli, tmp_path):
    source_path = tmp_path / "two.csv"
    output_path = tmp_path / "out"
    source_path.write_text(f"summary,story\n{generate_text(1, 50)},{generate_text(2)}\n")

    result = run_cli("dedupe", source_path, "--out", output_path, "--json")

    assert result.rows[0]["columns"] == ["summary", "story"]
