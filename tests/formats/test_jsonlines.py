"""Reading JSON Lines and JSON arrays."""

import bz2
import gzip
import json
import lzma
import random
from compression import zstd

import orjson
import pytest

from simindex.formats import jsonlines
from simindex.models.pages import RawPage
from tests.formats.helpers import TABLE_HEADER, TABLE_PAGE_FIELDS, TABLE_ROWS, get_page_fields

RECORDS = [
    {
        "url": "https://town.example/a",
        "text": "河边那座空了二十年的粮仓，上个月改成了镇里的第一座图书馆。",
        "lang": "zh",
    },
    {"id": 7, "html": "<p>施工队保留了原来的木梁和青砖，只在朝南的墙上开了三扇大窗。</p>", "title": ""},
]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
COMPRESSORS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstd.compress}
JSON_VARIANTS = {
    "utf-8 with bom": JSON_LINES.encode("utf-8-sig"),
    "utf-16 with crlf": JSON_LINES.replace("\n", "\r\n").encode("utf-16"),
    "gbk": JSON_LINES.encode("gbk"),
    "blank lines": "\n" + JSON_LINES.replace("\n", "\n \n"),
    "cr line endings": JSON_LINES.replace("\n", "\r"),
    "trailing commas": JSON_LINES.replace("\n", ",\n"),
    "capitalized keys and float id": (
        JSON_LINES.replace('"url"', '"URL"').replace('"text"', '"Text"').replace(": 7", ": 7.0")
    ),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


def test_jsonlines_record_with_url_sets_site_and_metadata(read_items):
    page, _ = read_items(JSON_LINES)
    assert page.url == "https://town.example/a"
    assert page.site == "town.example"
    assert page.title is None
    assert page.metadata == {"lang": "zh"}


def test_jsonlines_record_with_id_has_no_site(read_items):
    _, page = read_items(JSON_LINES)
    assert page.url == "7"
    assert page.key_type == "id"
    assert page.content_kind == "html"
    assert page.site is None
    assert page.title == ""


def test_jsonlines_site_option_applies_to_every_record(read_items):
    pages = read_items(JSON_LINES, site="mine")
    assert {page.site for page in pages} == {"mine"}


@pytest.mark.parametrize("variant", JSON_VARIANTS)
def test_jsonlines_variants_yield_same_pages(read_items, variant):
    assert read_items(JSON_VARIANTS[variant]) == read_items(JSON_LINES)


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_jsonlines_concatenated_compressed_streams_yield_same_pages(read_items, codec):
    streams = [COMPRESSORS[codec](line.encode()) for line in JSON_LINES.splitlines(keepends=True)]
    assert read_items(b"".join(streams)) == read_items(JSON_LINES)


def test_jsonlines_invalid_lines_are_reported_by_number(read_items, tmp_path, monkeypatch):
    monkeypatch.setattr(jsonlines, "MAX_RECORD_BYTES", 10_000)
    invalid_lines = [
        '{"text": "cut',
        "[1]",
        '{"story": "x"}',
        '{"text": 5}',
        '{"url": "http://", "text": "x"}',
        "[" * 9000 + '{"a":' * 10,
        '{"a":' * 1900,
        "x" * 30_000,
    ]

    items = read_items(JSON_LINES + "\n".join(invalid_lines) + "\n" + JSON_LINES, "data")

    leading_pages, failures, trailing_pages = items[:2], items[2:-2], items[-2:]
    expected_locations = [f"{tmp_path}/data:{line_number}" for line_number in range(3, 11)]
    assert [failure.url for failure in failures] == expected_locations
    assert "the columns: story" in failures[2].reason
    assert trailing_pages == leading_pages


def test_jsonlines_is_detected_despite_invalid_first_line(read_items):
    failure, *pages = read_items("# exported today\n" + JSON_LINES)
    assert failure.reason.startswith("line 1: ")
    assert pages == read_items(JSON_LINES)


def test_empty_file_is_reported(read_items):
    [failure] = read_items("")
    assert failure.reason == "the file is empty"


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_jsonlines_truncated_stream_yields_complete_records_then_failure(read_items, codec):
    rng = random.Random(1)
    records = [{"id": record_id, "text": rng.randbytes(500).hex()} for record_id in range(1100)]
    json_lines = "".join(json.dumps(record) + "\n" for record in records)
    compressed_data = COMPRESSORS[codec](json_lines.encode())

    *pages, failure = read_items(compressed_data[:-5000])

    assert len(pages) > 500
    assert all(isinstance(page, RawPage) for page in pages)
    assert "truncated" in failure.reason


def test_jsonlines_surrogates_nul_nan_and_big_integers_become_serializable(read_items):
    pages = read_items(
        '{"id": "a\\ud800\\u0000", "text": "b\\udc00", "n": NaN, "\\ud801": ["\\ud802"]}\n'
        '{"id": "a\\ud801\\u0000", "text": "b"}\n'
        '{"id": 123456789012345678901234567890, "text": "b"}'
    )
    assert [page.url for page in pages] == ["a\\ud800\\x00", "a\\ud801\\x00", "123456789012345678901234567890"]
    # orjson raises on a lone surrogate.
    assert orjson.dumps([(page.content, page.metadata) for page in pages])


def test_json_array_is_parsed_across_chunk_boundaries(read_items):
    records = [{"id": record_id, "text": '粮"仓' * record_id} for record_id in range(1, 600)]
    records[8]["text"] = '粮"仓' * 50_000

    pages = read_items(json.dumps(records, ensure_ascii=False))

    assert [page.content for page in pages] == [record["text"] for record in records]


@pytest.mark.parametrize("template", ["// exported today\n{}", "```json\n{}\n```\n"], ids=["comment", "code fence"])
def test_json_array_ignores_comment_or_code_fence(read_items, template):
    records = [dict(zip(TABLE_HEADER, row, strict=True)) for row in TABLE_ROWS]
    pages = read_items(template.format(json.dumps(records, indent=1)), "a.json")
    assert get_page_fields(pages) == TABLE_PAGE_FIELDS


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "wrapper",
    [
        {"data": RECORDS},
        {"code": 0, "title": "March", "links": [{"rel": "next"}], "result": {"total": 2, "list": RECORDS}},
        {"content": RECORDS},
        {"train": RECORDS[:1], "test": RECORDS[1:]},
    ],
    ids=["one key", "nested", "key is a text alias", "several arrays"],
)
def test_json_wrapped_records_yield_same_pages(read_items, wrapper, indent):
    assert read_items(json.dumps(wrapper, indent=indent)) == read_items(JSON_LINES)


def test_json_wrapped_records_are_found_by_field_option(read_items):
    [page] = read_items('{"data": [{"story": "one"}]}', fields=(("text", "story"),))
    assert page.content == "one"


def test_json_wrapped_record_failure_names_record_number(read_items):
    _, failure = read_items('{"data": [{"text": "one"}, 5]}')
    assert failure.reason == "record 2: not a JSON object"


def test_json_record_with_text_is_not_unwrapped(read_items):
    [page] = read_items('{"text": "story", "comments": [{"text": "first"}]}')
    assert page.content == "story"


def test_jsonlines_conversations_are_not_unwrapped(read_items):
    pages = read_items('{"messages": [{"role": "user", "content": "hello"}, {"content": "hi"}]}\n')
    assert [page.content for page in pages] == ["hello\n\nhi"]
