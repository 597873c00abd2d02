"""Mapping the fields of a record to a page, including the --field option."""

import json

import pytest

from simindex.models.options import ReadOptions
from simindex.models.pages import CacheValidators
from simindex.sources.reader import read_sources
from tests.formats.helpers import build_csv, get_page_fields
from tests.support.samples import generate_text


def read_record(**fields):
    """Return the page for a record with `fields` and a placeholder text."""
    [page] = read_sources([{"text": "x", **fields}], ReadOptions())
    return page


@pytest.mark.parametrize(
    ("raw_date", "expected_date"),
    [
        ("2024/3/25", "2024-03-25"),
        ("2024年3月25日", "2024-03-25"),
        (20240325, "2024-03-25"),
        ("25.03.2024", "2024-03-25"),
        ("3/25/2024", "2024-03-25"),
        ("25-Mar-2024", "2024-03-25"),
        ("March 25th, 2024", "2024-03-25"),
        ("2024-03-25 10:00", "2024-03-25T10:00:00"),
        ("2024年3月25日 10:00", "2024-03-25T10:00:00"),
        ("2024-03-25T10:00:00+08:00", "2024-03-25T10:00:00+08:00"),
        ("Mon, 25 Mar 2024 02:00:00 GMT", "2024-03-25T02:00:00Z"),
        (1711332000000, "2024-03-25T02:00:00Z"),
    ],
)
def test_record_date_is_normalized_to_iso_8601(raw_date, expected_date):
    page = read_record(date=raw_date)
    assert page.date == expected_date
    assert page.metadata == {}


@pytest.mark.parametrize("raw_date", ["01/02/2024", "2024-13-45"], ids=["ambiguous", "invalid"])
def test_record_unparseable_date_is_stored_in_metadata(raw_date):
    page = read_record(date=raw_date)
    assert page.date is None
    assert page.metadata == {"date_as_given": raw_date}


def test_record_from_export_restores_internal_fields():
    export_fields = {
        "captured": "2024-03-25T02:00:00Z",
        "aliases": ["http://a.example/"],
        "origin": "o",
        "fetched": True,
        "etag": "e",
        "stamp": "s",
        "gone": "1970-01-02",
    }

    page = read_record(url="https://town.example/", site=None, simindex=export_fields)

    assert page.site is None
    assert page.captured_at == "2024-03-25T02:00:00Z"
    assert page.aliases == ("http://a.example/",)
    assert page.origin == "o"
    assert page.is_fetched is True
    assert page.validators == CacheValidators("e", None, "s")
    assert page.export_data == {"gone": "1970-01-02"}
    assert page.metadata == {}


@pytest.mark.parametrize(("url", "expected_key_type"), [("file:///A", "file"), ("text:1f", "hash")])
def test_record_url_scheme_determines_key_type(url, expected_key_type):
    page = read_record(url=url)
    assert page.url == url
    assert page.key_type == expected_key_type


def test_record_from_untrusted_source_cannot_request_refetch():
    record = {"url": "http://10.0.0.1/", "text": "x", "simindex": {"fetched": True, "origin": "file:///a"}}
    [page] = read_sources([record], ReadOptions(untrusted=True))
    assert page.is_fetched is False
    assert page.origin == ""


@pytest.mark.parametrize(
    "header", ["doc_id,headline,content,published_at", "ID,Title,Body,Date", "文章编号,文章标题,内容（必填）,发布日期"]
)
def test_field_aliases_are_recognized_in_csv_and_json(read_items, header):
    row = ["a7", "The mill", generate_text(1), "2024-03-25"]
    record = dict(zip(header.split(","), row, strict=True))
    expected_fields = [("a7", "The mill", generate_text(1), "2024-03-25", {})]

    csv_pages = read_items(f"{header}\n{build_csv([row])}", "table.csv")
    json_pages = read_items(json.dumps(record), "a.jsonl")

    assert get_page_fields(csv_pages) == expected_fields
    assert get_page_fields(json_pages) == expected_fields


def test_field_option_applies_to_every_command_that_reads_records(run_cli, write_file):
    header = ["Nr", "text", "Story", "Desk"]
    labels = ["a", "b", "a", "b"]
    # Texts with the same label share their first 200 words.
    texts = [generate_text(index % 2) + generate_text(index + 2, 50) for index in range(len(labels))]
    rows = [[index, "short", texts[index], label] for index, label in enumerate(labels)]
    table_path = write_file(build_csv([header, *rows]), "a.csv")
    first_row_path = write_file(build_csv([header, rows[0]]), "b.csv")
    options = ["--field", "text=Story", "--field", "id=Nr", "--json"]

    outcomes = run_cli("add", table_path, "--id-prefix", "a:", *options).rows
    assert [outcome["url"] for outcome in outcomes] == ["a:0", "a:1", "a:2", "a:3"]

    assert run_cli("query", first_row_path, *options).rows[0]["hits"][0]["url"] == "a:0"
    assert run_cli("extract", first_row_path, *options).rows[0]["text"] == texts[0]
    assert run_cli("compare", first_row_path, "a:0", *options).rows[0]["relation"] == "identical"

    topics = run_cli("topics", "train", table_path, "--field", "label=Desk", *options).rows
    assert {topic["name"] for topic in topics} >= {"a", "b"}
    assert run_cli("topics", "classify", first_row_path, *options).rows[0]["topic"] == "a"


def test_field_option_rejects_unknown_field_name(run_cli, write_file):
    path = write_file(build_csv([["Nr", "Story"], [0, generate_text(0)]]), "a.csv")
    result = run_cli("add", path, "--field", "story=Story", status=2)
    assert "NAME is one of" in result.stderr


def test_unmapped_column_does_not_overwrite_field_in_export(run_cli, write_file, tmp_path):
    rows = [["Nr", "id", "text", "html", "Story"], [7, 8, "lead", "<p>", generate_text(1)]]
    csv_path = write_file(build_csv(rows), "a.csv")
    markdown_path = write_file(f"---\nurl: /b\ntext: lead\n---\n{generate_text(2)}", "b.md")
    copy_location = tmp_path / "copy.db"
    run_cli("add", csv_path, markdown_path, "--field", "text=Story", "--field", "id=Nr")

    run_cli("add", "-", "--db", copy_location, input=run_cli("export").stdout)

    pages = run_cli("show", "7", markdown_path, "--json", "--db", copy_location).rows
    assert [page["text"] for page in pages] == [generate_text(1), generate_text(2)]
    assert [page["metadata"]["text_as_given"] for page in pages] == ["lead", "lead"]
